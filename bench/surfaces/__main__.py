"""Time every surface on a nearly empty store and a very large one: `python -m bench.surfaces`."""

import argparse
import asyncio
import sys
from functools import partial
from pathlib import Path

from bench.growth import in_turn
from bench.surfaces import views
from bench.surfaces.agent_files import AGENT_FILES
from bench.surfaces.site import open_site
from bench.surfaces.traffic import RESTART, TRAFFIC
from bench.trial import FAILURES
from bench.workloads import Sizes

# Views come before the traffic that would add to the small store.
SURFACES = [
    *views.requests(views.PAGES | views.ROUTES, times=5),
    *views.commands(),
    RESTART,
    *TRAFFIC,
    AGENT_FILES,
    *views.requests(views.SEARCH, times=1),
]


async def measure(cache: Path, finished: int, only: list[str]) -> bool:
    """Prints each row as it is measured. False if any answer was wrong."""
    right = True
    async with open_site(cache, finished) as large, open_site(cache, 0) as small:
        print("| Surface | Small store, ms | Very large store, ms | Ratio |\n|---|--:|--:|--:|")
        for surface in SURFACES:
            if only and not any(word in surface.name for word in only):
                continue
            probes = [partial(surface.measure, site) for site in (small, large)]
            try:
                before, after = await in_turn(probes, surface.times)
                cells = f"{before * 1000:,.1f} | {after * 1000:,.1f} | {after / before:.2f}"
            except FAILURES as error:
                print(f"{surface.name}: {error!r}", file=sys.stderr)
                right, cells = False, "failed | failed | "
            print(f"| {surface.name} | {cells} |", flush=True)
    return right


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m bench.surfaces", description=__doc__)
    parser.add_argument("only", nargs="*", help="only the rows whose name holds one of these")
    parser.add_argument("--tasks", type=int, default=Sizes.finished_tasks, help="finished ones")
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache/coterie-bench")
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    sys.exit(not asyncio.run(measure(options.cache, options.tasks, options.only)))
