"""Who runs when. A shared machine's speed can halve within seconds, and that must hit all alike."""

import sys
from collections import defaultdict, deque
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, aclosing
from pathlib import Path

from bench.growth import growth
from bench.targets import COTERIE_ONLY, ROWS, Cell, Results
from bench.trial import FAILURES, open_trial
from bench.workloads import Sizes, Workload, fanout, step, turn

SIDE_BY_SIDE = (turn, step, fanout)
SAMPLES_AT_A_GO = 5  # Enough that most find the processor's caches warm.

Run = AsyncGenerator[None]


async def run_of(workload: Workload, name: str, sizes: Sizes, cache: Path, results: Results) -> Run:
    """One product's trial, which pauses after every few samples. If it fails, none counts."""
    samples = []
    try:
        async with open_trial(name, cache) as trial:
            async for sample in workload(trial, sizes):
                samples.append(sample)
                if len(samples) % SAMPLES_AT_A_GO == 0:
                    yield
    except FAILURES as error:
        for row in ROWS:
            if row.workload is workload:
                results[row.key, name].failures.append(str(error) or "no answer in time")
    else:
        for key, value in samples:
            results[key, name].samples.append(value)


async def take_turns(runs: list[Run]) -> None:
    async with AsyncExitStack() as cleanup:
        waiting = deque([await cleanup.enter_async_context(aclosing(run)) for run in runs])
        while waiting:
            run = waiting.popleft()
            if await anext(run, "ended") != "ended":
                waiting.append(run)


async def measure(
    workloads: list[Workload], names: list[str], sizes: Sizes, cache: Path
) -> Results:
    results: Results = defaultdict(Cell)
    for round_number in range(sizes.rounds):
        first = round_number % len(names)
        for workload in workloads:
            if workload is growth and round_number:
                continue  # it compares its own two servers in turn
            order = names[first:] + names[:first]
            order = [name for name in order if name == "coterie" or workload not in COTERIE_ONLY]
            for group in [order] if workload in SIDE_BY_SIDE else [[name] for name in order]:
                label = ", ".join([workload.__name__, *group])
                print(f"round {round_number + 1}: {label}", file=sys.stderr)
                await take_turns([run_of(workload, name, sizes, cache, results) for name in group])
    return results
