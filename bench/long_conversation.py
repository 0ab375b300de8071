"""Time per turn over one long conversation on a small model: `python bench/long_conversation.py`.

The model is the tests' strict fake, in this process, so its own time is included.
"""

import argparse
import asyncio
import statistics
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support.team import running

WINDOW = 32_000
PARTS = 5
MOST_GROWTH = 1.25


def script(seen):
    return "gist " * 400 if seen.system.startswith("Summarize") else seen.last_user[:400]


def is_flat(name: str, seconds: list[float]) -> bool:
    size = len(seconds) // PARTS
    medians = [statistics.median(seconds[part * size :][:size]) * 1000 for part in range(PARTS)]
    growth = medians[-1] / medians[0]
    print(f"{name} ms a turn, median of each {size:,}:", *(f"{median:.1f}" for median in medians))
    print(f"  last over first: {growth:.2f} (target: under {MOST_GROWTH})")
    return growth < MOST_GROWTH


async def measure(folder: Path, turns: int) -> bool:
    wall, cpu, summaries = [], [], 0
    async with running(folder, script, window=WINDOW, models={"m": {"window": WINDOW}}) as team:
        for turn in range(turns):
            text = f"Turn {turn}. " + "Some ordinary words. " * 20
            began, used = time.perf_counter(), time.process_time()
            task = await team.ask(text)
            wall.append(time.perf_counter() - began)
            cpu.append(time.process_time() - used)
            if task.outcome.text != text[:400]:
                sys.exit(f"Turn {turn} went wrong: {task.outcome}")
            summaries += len(team.fake.requests) > 1
            team.fake.requests.clear()
    print(f"{turns:,} turns, {summaries} summaries, {team.fake.overflows} overflows")
    return all([is_flat("wall", wall), is_flat("CPU", cpu), not team.fake.overflows])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=5000)
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not asyncio.run(measure(Path(folder), parser.parse_args().turns)))
