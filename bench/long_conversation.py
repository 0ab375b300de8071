"""Time per turn over one long conversation on a small model: `python bench/long_conversation.py`.

Its last fifth alternates with the first turns of a second, empty Coterie, so that other load on
the machine slows both alike. The model is the tests' strict fake, whose own time is included.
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
MOST_GROWTH = 1.25


def script(seen):
    return "gist " * 400 if seen.system.startswith("Summarize") else seen.last_user[:400]


def small_team(folder: Path):
    folder.mkdir()
    return running(folder, script, window=WINDOW, models={"m": {"window": WINDOW}})


async def turn_ms(team, turn: int) -> float:
    text = f"Turn {turn}. " + "Some ordinary words. " * 20
    start = time.perf_counter()
    task = await team.ask(text)
    taken = (time.perf_counter() - start) * 1000
    if task.outcome.text != text[:400] or team.fake.overflows:
        sys.exit(f"Turn {turn} went wrong or overflowed: {task.outcome}")
    team.fake.requests.clear()
    return taken


async def measure(folder: Path, turns: int) -> bool:
    compared = turns // 5
    async with small_team(folder / "old") as old, small_team(folder / "new") as new:
        for turn in range(turns - compared):
            await turn_ms(old, turn)
        pairs = [
            (await turn_ms(new, turn), await turn_ms(old, turns - compared + turn))
            for turn in range(compared)
        ]
        sql = "SELECT count(*) FROM entries WHERE type = 'summary'"
        summaries = await old.core.db.read(lambda db: db.value(sql))
    first, last = map(statistics.median, zip(*pairs, strict=True))
    print(f"{turns:,} turns, {summaries} summaries, no overflow")
    print(f"median turn: {first:.1f} ms in the first {compared:,}, {last:.1f} ms in the last")
    print(f"last over first: {last / first:.2f} (target: under {MOST_GROWTH})")
    return last / first < MOST_GROWTH


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=5000)
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not asyncio.run(measure(Path(folder), parser.parse_args().turns)))
