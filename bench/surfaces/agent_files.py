"""Loading sub-agents' files. They are not in the store, so here their number is what grows."""

import tempfile
import time
from pathlib import Path

from bench.processes import Failure
from bench.surfaces.site import Site, Surface
from coterie.config.agent_files.discovery import AgentFiles
from coterie.domain.clock import SystemClock

FILES = (1000, 10_000)
_FILE = "---\nname: agent-{0}\ndescription: Reviews part {0}.\ntools: Read, Grep\n---\n{1}"


async def _load(site: Site) -> float:
    count = FILES[site.large]
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, ".claude/agents")).mkdir(parents=True)
        Path(scratch, ".git").mkdir()
        for n in range(count):
            (folder / f"agent-{n}.md").write_text(_FILE.format(n, "Read it with care.\n" * 100))
        started = time.perf_counter()
        roster = await AgentFiles(Path(scratch), SystemClock()).roster(Path(scratch))
        seconds = time.perf_counter() - started
    if sum(agent.name.startswith("agent-") for agent in roster) != count:
        raise Failure(f"not all {count} agents were loaded")
    return seconds


AGENT_FILES = Surface(f"loading {FILES[0]:,} agent files, and {FILES[1]:,}", _load, 1)
