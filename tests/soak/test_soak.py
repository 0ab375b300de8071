"""A short soak, and its evidence doctored in each way that the checker must notice."""

import copy
import subprocess
import sys
from pathlib import Path

import msgspec
from msgspec.structs import replace

from bench.soak.checker import problems
from bench.soak.evidence import Evidence, Sample
from tests.support.outside import need_program


def answer(seen):
    return next(p for p in seen.posts if p.place.startswith("slack") and "finished=" in p.text)


def lose_an_answer(seen):
    seen.posts.remove(answer(seen))


def post_twice(seen):
    seen.posts.append(answer(seen))


def answer_elsewhere(seen):
    answer(seen).place = "slack:C999"


def repeat_an_effect(seen):
    seen.effects.append(seen.effects[0])


def run_what_was_declined(seen):
    seen.effects.append(next(f"{job.id}-0-0" for job in seen.jobs if job.kind == "declined"))


def lose_the_effects(seen):
    seen.effects.clear()


def redo_a_step(seen):
    seen.exchanges.append(next(e for e in seen.exchanges if e.kind == "effects"))


def overspend(seen):
    last = [e for e in seen.exchanges if e.kind == "spender" and e.usd][-1]
    seen.exchanges.append(replace(last, step=last.step + 1, results={}, usd=1))


def miss_a_slot(seen):
    seen.ticking = (seen.ticking[0] - 120, seen.ticking[1])


def leak(seen):
    seen.samples += [Sample(second, 0, 10**8 + second * 30_000, 20) for second in range(600)]


DOCTORED = {
    lose_an_answer: "lost",
    post_twice: "repeated",
    answer_elsewhere: "misplaced",
    repeat_an_effect: "repeated",
    run_what_was_declined: "wrong result",
    lose_the_effects: "wrong result",
    redo_a_step: "repeated",
    overspend: "over budget",
    miss_a_slot: "schedule",
    leak: "memory",
}


def test_a_short_soak_is_clean_and_the_checker_can_fail(tmp_path):
    need_program("bwrap")
    options = ["--seconds", "20", "--rate", "1.6", "--drain", "100", "--keep", tmp_path]
    done = subprocess.run(
        [sys.executable, "-m", "bench.soak", *options],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Traceback" not in (tmp_path / "server.log").read_text()
    evidence = msgspec.json.decode((tmp_path / "evidence.json").read_bytes(), type=Evidence)
    assert len(evidence.jobs) == 32
    assert {"kill", "slack", "telegram", "whatsapp"} == {upset.what for upset in evidence.upsets}

    for doctor, expected in DOCTORED.items():
        doctor(seen := copy.deepcopy(evidence))
        assert expected in {found.partition(":")[0] for found in problems(seen)}, doctor.__name__
