"""Judges a soak from its evidence alone. It imports nothing of Coterie's."""

import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise

from bench.soak.evidence import Evidence, Exchange, Post, Sample

LIMIT_USD = 20  # The default of `limits.usd`.
MEMORY_SECONDS = 300  # A shorter life says nothing about growth.
MEMORY_GROWTH = 0.05
_NEAR_SECONDS = 3
_ANSWER = re.compile(r"finished=([\w.]+) take=(\d+)")
_UNSURE_PLATFORMS = ("telegram", "whatsapp")  # They cannot say whether a send arrived.


def problems(evidence: Evidence) -> list[str]:
    by_job: dict[str, list[Exchange]] = defaultdict(list)
    for exchange in evidence.exchanges:
        by_job[exchange.job].append(exchange)
    answers: dict[str, list[tuple[Post, str]]] = defaultdict(list)
    for post in evidence.posts:
        for job, take in _ANSWER.findall(post.text):
            answers[job].append((post, take))
    return [
        *evidence.complaints,
        *_answers(evidence, answers),
        *_ticks(evidence, answers["tick"]),
        *_steps(evidence, by_job),
        *_results(evidence, by_job),
        *_budgets(evidence),
        *_memory(evidence),
    ]


def _upset(evidence: Evidence, start: float, end: float, *kinds: str) -> int:
    return sum(u.what in kinds and u.start <= end and start <= u.end for u in evidence.upsets)


def _answers(evidence: Evidence, answers: dict[str, list[tuple[Post, str]]]) -> Iterator[str]:
    for job in evidence.jobs:
        owed = [] if job.kind == "runaway" else [job.id]
        owed += [f"{job.id}.0.report"] * (job.kind in ("background", "filing"))
        for name in owed:
            what = f"{name} ({job.kind} by {job.way})"
            if not (posted := answers[name]):
                yield f"lost: {what} has no answer"
            elif strays := {post.place for post, _ in posted} - {job.place}:
                yield f"misplaced: {what} was answered in {strays}, not in {job.place}"
            elif len({take for _, take in posted}) > 1:
                yield f"repeated: {what} has different answers"
            elif not _copies_are_excused(evidence, [post for post, _ in posted]):
                yield f"repeated: {what} was posted {len(posted)} times"


def _copies_are_excused(evidence: Evidence, posts: list[Post]) -> bool:
    """A copy may follow a send that was left in doubt."""
    platform = posts[0].place.partition(":")[0]
    return all(
        platform in _UNSURE_PLATFORMS
        and _upset(evidence, post.at - 1, post.at + 1, "kill", platform)
        for post in posts[:-1]
    )


def _ticks(evidence: Evidence, posted: list[tuple[Post, str]]) -> Iterator[str]:
    made, paused = evidence.ticking
    most, least = (int((paused - made + slack) // 60) for slack in (_NEAR_SECONDS, -_NEAR_SECONDS))
    if not max(least, 0) <= len(posted) <= most:
        yield f"schedule: {len(posted)} answers in {paused - made:.0f} s, at one a minute"


def _steps(evidence: Evidence, by_job: dict[str, list[Exchange]]) -> Iterator[str]:
    """A reply is asked for again only if the provider failed it, or a kill caught it in flight."""
    for job, exchanges in by_job.items():
        for before, after in pairwise(exchanges):
            if job == "tick" or after.step == before.step + 1:
                continue
            killed = _upset(evidence, before.at, min(after.at, before.at + _NEAR_SECONDS), "kill")
            if after.step != before.step or not (before.spoiled or killed):
                yield f"repeated: {job} went from step {before.step} to step {after.step}"


def _results(evidence: Evidence, by_job: dict[str, list[Exchange]]) -> Iterator[str]:
    """What the model was told of each call, against what happened."""
    done = Counter(evidence.effects)
    yield from (
        f"repeated: the effect {call} happened {n} times" for call, n in done.items() if n > 1
    )
    for job, exchanges in by_job.items():
        made = {call: (tool, e.at) for e in exchanges for call, tool in e.calls.items()}
        for exchange in exchanges:
            for call, result in exchange.results.items():
                tool, at = made[call]
                child = f"{job}.{call.rpartition('-')[2]}"
                if tool == "shell" and exchange.kind == "declined":
                    right = result.startswith("Declined") and not done[call]
                elif tool == "shell" and result.startswith("Outcome unknown"):
                    right = bool(_upset(evidence, at, exchange.at, "kill"))
                elif tool == "shell":
                    right = done[call] > 0
                elif exchange.kind in ("fanout", "handoff"):
                    right = f"finished={child} " in result
                elif tool == "ask":
                    right = result.strip() == f"Left for {job}"
                else:
                    right = not result.startswith(("Outcome unknown", "Still pending"))
                if not right:
                    yield f"wrong result: {tool} {call} ran {done[call]} times: {result[:200]!r}"


def spent(evidence: Evidence) -> dict[str, float]:
    """By request. A call that a kill caught in flight is made again, and counts once."""
    calls = {(e.job, e.step): e.usd for e in evidence.exchanges if not e.spoiled}
    totals: dict[str, float] = defaultdict(float)
    for (job, _), usd in calls.items():
        totals[job.partition(".")[0]] += usd
    return totals


def _budgets(evidence: Evidence) -> Iterator[str]:
    totals = spent(evidence)
    for job in evidence.jobs:
        if totals[job.id] > LIMIT_USD + 1e-6:
            yield f"over budget: {job.id} spent ${totals[job.id]:.2f} of ${LIMIT_USD}"
        if job.limited != (job.kind == "runaway"):
            yield f"limit: {job.id} ({job.kind}) asked for more {job.limited} times"


def growth(evidence: Evidence) -> list[tuple[float, Sample, Sample]]:
    """Each long life's length, and the medians of its second and last quarters."""
    lives: dict[int, list[Sample]] = defaultdict(list)
    for sample in evidence.samples:
        lives[sample.life].append(sample)

    def median(samples: list[Sample]) -> Sample:
        columns = zip(*((s.at, s.life, s.resident, s.descriptors) for s in samples), strict=True)
        return Sample(*map(statistics.median_low, columns))

    return [
        (seconds, median(life[len(life) // 4 : len(life) // 2]), median(life[-len(life) // 4 :]))
        for life in lives.values()
        if (seconds := life[-1].at - life[0].at) >= MEMORY_SECONDS
    ]


def _memory(evidence: Evidence) -> Iterator[str]:
    for _, early, late in growth(evidence):
        if late.resident > early.resident * (1 + MEMORY_GROWTH):
            yield f"memory: grew from {early.resident >> 20} to {late.resident >> 20} MiB"
        if late.descriptors > early.descriptors + 20:
            yield f"memory: open files grew from {early.descriptors} to {late.descriptors}"
