"""Coterie's times on a full store over its times on a nearly empty one.

Two servers are asked in turn, so that drift hits both alike.
"""

import asyncio
import statistics
import time
from collections.abc import Awaitable, Callable
from functools import partial

from bench.large_store import Sample, enlarge, seed
from bench.processes import Failure
from bench.script import Order
from bench.trial import Trial, open_trial
from bench.workloads import Samples, Sizes, warm_server

Probe = Callable[[], Awaitable[float]]
_SAMPLES_PER_SAMPLE = 5  # A ratio of two short times needs more than either does.


async def page(trial: Trial, path: str, holds: str) -> float:
    started = time.perf_counter()
    if holds not in await trial.product.request("GET", path):
        raise Failure(f"{path} lacks {holds!r}")
    return time.perf_counter() - started


async def in_turn(probes: list[Probe], times: int) -> list[float]:
    """The median of each."""
    rounds = [[await probe() for probe in probes] for _ in range(times)]
    return list(map(statistics.median, zip(*rounds, strict=True)))


def probes(trial: Trial, sample: Sample) -> dict[str, Probe]:
    return {
        "growth-turn": lambda: trial.turn(Order("say")),
        "growth-board": partial(page, trial, "/board", "A card"),
        "growth-inbox": partial(page, trial, "/api/inbox", "Go on with"),
        "growth-thread": partial(page, trial, f"/threads/{sample.thread}", "A thread to read"),
    }


async def growth(full: Trial, sizes: Sizes) -> Samples:
    async with open_trial("coterie", full.product.home.parent) as empty:
        small, large = await seed(empty), await seed(full)
        await asyncio.to_thread(enlarge, full, large, sizes.finished_tasks)
        for trial in (empty, full):
            await warm_server(trial, sizes)
        on_empty, on_full = probes(empty, small), probes(full, large)
        for row in on_empty:
            pair = [on_empty[row], on_full[row]]
            before, after = await in_turn(pair, sizes.samples * _SAMPLES_PER_SAMPLE)
            yield row, after / before
