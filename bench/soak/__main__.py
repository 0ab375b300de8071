"""`python -m bench.soak`. It exits 1 if the checker finds anything."""

import argparse
import asyncio
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import msgspec

from bench.processes import until_stopped
from bench.soak import checker
from bench.soak.evidence import Evidence
from bench.soak.mayhem import kill_at_random, upset_platform
from bench.soak.people import People
from bench.soak.planted import FAULTS
from bench.soak.world import World

_STRAGGLER_SECONDS = 3


async def soak(folder: Path, options: argparse.Namespace) -> Evidence:
    world, seed, seconds = World(folder, options.seed, options.plant), options.seed, options.seconds
    people = People(world, seed)
    async with world.running(), asyncio.TaskGroup() as group:
        await people.set_up()
        helpers = [group.create_task(people.attend()), group.create_task(_watch(world))]
        await asyncio.gather(
            people.work(seconds, options.rate),
            kill_at_random(world, seed, seconds),
            *(upset_platform(world, name, seed, seconds) for name in world.chats),
        )
        world.model.failing = 0
        deadline = time.monotonic() + options.drain
        while time.monotonic() < deadline and await _something_is_owed(world, people):
            await asyncio.sleep(1)
        await asyncio.sleep(_STRAGGLER_SECONDS)
        await people.read_answers()
        world.collect()
        for helper in helpers:
            helper.cancel()
    return world.evidence


async def _something_is_owed(world: World, people: People) -> bool:
    await people.read_answers()
    found = checker.problems(world.evidence)
    return any(problem.startswith(("lost", "limit", "schedule")) for problem in found)


async def _watch(world: World) -> None:
    for second in range(1, sys.maxsize):
        await asyncio.sleep(1)
        world.sample()
        if second % 60 == 0:
            seen, memory = world.evidence, world.evidence.samples[-1].resident >> 20
            print(f"{second // 60} min: {len(seen.jobs)} jobs, {memory} MiB", flush=True)


def report(evidence: Evidence) -> list[str]:
    upsets = Counter(upset.what for upset in evidence.upsets)
    kills, exchanges = upsets.pop("kill", 0), evidence.exchanges
    results = {call: text for exchange in exchanges for call, text in exchange.results.items()}
    unknown = sum(text.startswith("Outcome unknown") for text in results.values())
    answers = [post.text for post in evidence.posts if post.text.startswith("finished=")]
    memory = [
        f"Memory over {seconds:.0f} s without a kill: {early.resident / 2**20:.1f} MiB in the"
        f" second quarter, {late.resident / 2**20:.1f} MiB in the last"
        for seconds, early, late in checker.growth(evidence)
    ]
    return [
        f"Jobs: {len(evidence.jobs)} {dict(Counter(job.way for job in evidence.jobs))}",
        f"Model calls: {len(exchanges)}, {sum(e.spoiled for e in exchanges)} of them spoiled",
        f"Kills: {kills}. Platform outages and failed sends: {upsets.total()}",
        f"Effects: {len(evidence.effects)}. Commands with an unknown outcome: {unknown}",
        f"Answers: {len(set(answers))}. Copies: {len(answers) - len(set(answers))}",
        f"Most spent by one request: ${max(checker.spent(evidence).values(), default=0):.2f}",
        *(memory or ["Memory: not judged, since no stretch without a kill was long enough"]),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.soak", description=__doc__)
    parser.add_argument("--seconds", type=float, default=1800)
    parser.add_argument("--rate", type=float, default=1, help="new jobs a second")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--drain", type=float, default=180, help="seconds to wait for answers")
    parser.add_argument("--plant", choices=FAULTS, help="run a server that has this fault")
    parser.add_argument("--keep", type=Path, help="a new folder for the home, log and evidence")
    options = parser.parse_args()
    folder = (options.keep or Path(tempfile.mkdtemp(prefix="coterie-soak-"))).resolve()
    evidence = asyncio.run(until_stopped(soak(folder, options)))
    (folder / "evidence.json").write_bytes(msgspec.json.encode(evidence))
    problems = checker.problems(evidence)
    verdict = f"FAILED: {len(problems)} problems. See {folder}" if problems else "PASSED"
    print(*report(evidence), *problems, verdict, sep="\n")
    if not (problems or options.keep):
        shutil.rmtree(folder)
    return int(bool(problems))


if __name__ == "__main__":
    sys.exit(main())
