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


async def measure(folder: Path, turns: int) -> bool:
    taken, summaries = [], 0
    async with running(folder, script, window=WINDOW, models={"m": {"window": WINDOW}}) as team:
        for turn in range(turns):
            text = f"Turn {turn}. " + "Some ordinary words. " * 20
            start = time.perf_counter()
            task = await team.ask(text)
            taken.append((time.perf_counter() - start) * 1000)
            if task.outcome.text != text[:400]:
                sys.exit(f"Turn {turn} went wrong: {task.outcome}")
            summaries += len(team.fake.requests) > 1
            team.fake.requests.clear()
    size = turns // PARTS
    medians = [statistics.median(taken[part * size :][:size]) for part in range(PARTS)]
    for part, median in enumerate(medians):
        print(f"turns {part * size + 1:,} to {(part + 1) * size:,}: median {median:.1f} ms")
    growth = medians[-1] / medians[0]
    print(f"{summaries} summaries, {team.fake.overflows} overflows")
    print(f"last part over first: {growth:.2f} (target: under {MOST_GROWTH})")
    return growth < MOST_GROWTH and not team.fake.overflows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=5000)
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not asyncio.run(measure(Path(folder), parser.parse_args().turns)))
