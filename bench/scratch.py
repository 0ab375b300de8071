"""A Coterie with no worker, for timing one feature on a store that the script fills itself."""

import contextlib
import os
import statistics
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

from coterie.actions.core import Core
from coterie.app.application import load_settings, open_core

_CONFIG = "agents: {lead: {model: ollama/none}, ops: {model: ollama/none}}\n"


@contextlib.asynccontextmanager
async def scratch_core(database_env: str | None = None) -> AsyncIterator[Core]:
    """`database_env` names a variable with the URL of an empty PostgreSQL database."""
    database = f"database: {{url_env: {database_env}}}\n" if database_env else ""
    with tempfile.TemporaryDirectory() as home:
        Path(home, "config.yaml").write_text(_CONFIG + database)
        async with open_core(load_settings({**os.environ, "COTERIE_HOME": home})) as core:
            yield core


async def median_ms(work: Callable[[], Awaitable[object]], times: int = 30) -> float:
    taken = []
    for _ in range(times):
        start = time.perf_counter()
        await work()
        taken.append((time.perf_counter() - start) * 1000)
    return statistics.median(taken)
