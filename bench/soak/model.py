"""The scripted model. It keeps no state: each reply follows from the history that it is sent."""

import asyncio
import itertools
import json
import random
import re
import time

from bench.soak.evidence import Evidence, Exchange
from tests.fakes.provider import Call, HttpError, Reply

OUTPUT_USD = 100 / 1e6
FACTS = {"window": 1_000_000, "max_output": 16_000, "input_price": 0, "output_price": 100}
EFFECTS = "effects.log"

_CUE = re.compile(
    r"\[Report from [^\n]*?job=(?P<reported>[\w.]+)"
    r"|job=(?P<job>[\w.]+) kind=(?P<kind>\w+)"
    r"|\[Outcome of the pending \w+ call (?P<resumed>[\w-]+)\]"
)
_PENDING = "Still pending"


def brief(job: str, kind: str) -> str:
    return f"job={job} kind={kind}"


def plan(job: str, kind: str, step: int) -> list[tuple[str, dict]]:
    """The calls of one step. With none, the job answers."""

    def children(tool: str, *kinds: str, **arguments) -> list[tuple[str, dict]]:
        tasks = (brief(f"{job}.{number}", kind) for number, kind in enumerate(kinds))
        return [(tool, {"task": task, **arguments}) for task in tasks]

    command = f"echo {_call_id(job, step, 0)} >> {EFFECTS}; sleep 0.2"
    match kind, step:
        case ("effects", 0 | 2) | ("effect" | "approved" | "declined", 0):
            return [("shell", {"command": command})]
        case ("effects", 1) | ("spender", _):
            return [("glob", {"pattern": f"*.{step}"})]
        case "fanout", 0:
            return children("delegate", "effect", "plain", "plain", "effect")
        case "runaway", 0:
            return children("delegate", "spender", "spender", "spender")
        case "background", 0:
            return children("delegate", "effect", background=True)
        case "handoff", 0:
            return children("handoff", "effects", agent="helper")
        case "filing", 0:
            return [("board_create", {"title": brief(f"{job}.0", "effect"), "assignee": "helper"})]
        case "question", 0:
            return [("ask", {"question": f"Which way for {job}?"})]
    return []


class Model:
    def __init__(self, evidence: Evidence, seed: int, failing: float) -> None:
        self.failing = failing  # The share of requests that the provider spoils.
        self._evidence = evidence
        self._random = random.Random(f"{seed}/model")
        self._takes = itertools.count(1)
        self._spoiled_in_a_row: dict[str, int] = {}

    async def __call__(self, seen) -> Reply | HttpError:
        job, kind = _job_in_hand(seen)
        step, results = _progress(seen, job)
        take, planned = next(self._takes), plan(job, kind, step)
        calls = [
            Call(tool, json.dumps(arguments), _call_id(job, step, number))
            for number, (tool, arguments) in enumerate(planned)
        ]
        output = seen.max_tokens if kind == "spender" else 20
        text = "" if calls else f"finished={job} take={take}"
        reply = Reply(text, calls, usage=(seen.tokens, output))
        spoiled = self._spoil(job)
        made = {call.id: call.name for call in calls}
        usd = 0 if spoiled else output * OUTPUT_USD
        self._evidence.exchanges.append(
            Exchange(time.time(), job, kind, step, results, made, take, usd, bool(spoiled))
        )
        await asyncio.sleep(self._random.uniform(0, 0.4))
        return spoiled or reply

    def _spoil(self, job: str) -> Reply | HttpError | None:
        """Twice in a row at most: after five, failing the task would be right."""
        before = self._spoiled_in_a_row.pop(job, 0)
        if before == 2 or self._random.random() >= self.failing:
            return None
        self._spoiled_in_a_row[job] = before + 1
        return self._random.choice(
            [
                HttpError(500),
                HttpError(529),
                HttpError(429, headers={"retry-after": 1}),
                Reply("Half of a", cut=True),
                Reply("Half of a", error="The server had an error"),
            ]
        )


def _call_id(job: str, step: int, number: int) -> str:
    return f"{job.replace('.', '_')}-{step}-{number}"


def _job_in_hand(seen) -> tuple[str, str]:
    cues = [cue for text in seen.user_texts for cue in _CUE.finditer(text)]
    if reported := cues[-1]["reported"]:
        return f"{reported}.report", "plain"
    job = cues[-1]["job"] or cues[-1]["resumed"].split("-")[0].replace("_", ".")
    return job, next(cue["kind"] for cue in cues if cue["job"] == job)


def _progress(seen, job: str) -> tuple[int, dict[str, str]]:
    """How many steps it has taken, and the results of the last."""
    prefix = _call_id(job, 0, 0).removesuffix("0-0")
    steps = [
        turn.calls
        for turn in seen.messages
        if turn.calls and prefix == turn.calls[0][0][: len(prefix)]
    ]
    results = {call_id: _PENDING for call_id, _, _ in (steps[-1] if steps else ())}
    for turn in seen.messages:
        if turn.call_id in results:
            results[turn.call_id] = turn.text
        elif turn.role == "user":
            for late in turn.text.split("[Outcome of the pending ")[1:]:
                heading, _, text = late.partition("]\n")
                if (call_id := heading.split()[-1]) in results:
                    results[call_id] = text
    return len(steps), results
