"""The workspace's own targets, on real servers: `python -m bench.pages`."""

import asyncio
import sys
import tempfile
from functools import partial
from pathlib import Path

from bench.growth import in_turn, page
from bench.large_store import LONG_THREAD, enlarge, seed
from bench.trial import open_trial
from bench.workloads import Sizes

TARGET_MS, TARGET_GROWTH = 200, 1.5
_SAMPLES = 200
_PAGES = {"/board": "A card", "/inbox": "Go on with", "/threads/{0.thread}": "A thread to read"}


async def main() -> bool:
    cache = Path(tempfile.gettempdir())
    async with open_trial("coterie", cache) as empty, open_trial("coterie", cache) as full:
        samples = [(empty, await seed(empty)), (full, large := await seed(full))]
        await asyncio.to_thread(enlarge, full, large, Sizes.finished_tasks)
        await empty.start()
        await full.start()
        print(f"The first page after a start: {await page(full, '/inbox', 'Go on') * 1000:.0f} ms")
        first = await page(full, f"/threads/{large.long_thread}", f"note{LONG_THREAD}") * 1000
        print(f"{LONG_THREAD:,} messages: {first:.0f} ms (target {TARGET_MS})")
        met = first < TARGET_MS
        for path, holds in _PAGES.items():
            probes = [partial(page, trial, path.format(sample), holds) for trial, sample in samples]
            before, after = await in_turn(probes, _SAMPLES)
            times = f"{before * 1000:.2f} to {after * 1000:.2f} ms"
            print(f"{path.split('/')[1]}: {times}, {after / before:.2f}x (target {TARGET_GROWTH})")
            met &= after / before <= TARGET_GROWTH
    return met


if __name__ == "__main__":
    sys.exit(not asyncio.run(main()))
