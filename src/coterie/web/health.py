"""`/healthz`: whether this process could accept work now."""

import asyncio
import logging
import shutil
import time

from fastapi import Response

from coterie.actions.core import Core
from coterie.domain.errors import Unavailable
from coterie.store.probe import probe_write
from coterie.web.errors import failure
from coterie.web.replies import reply

_FRESH_SECONDS = 1
_PATIENCE_SECONDS = 5
# A small write can still succeed on a full disk, in room that the database's log already has.
_LEAST_FREE_BYTES = 2**20


class Health:
    """Anyone may ask, so callers share one probe, and its answer names no path or host."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._probe: asyncio.Task[str | None] | None = None
        self._probed = 0.0

    async def answer(self) -> Response:
        stale = time.monotonic() - self._probed > _FRESH_SECONDS
        if self._probe is None or (stale and self._probe.done()):
            self._probe, self._probed = asyncio.create_task(self._problem()), time.monotonic()
        done, _ = await asyncio.wait([self._probe], timeout=_PATIENCE_SECONDS)
        problem = done.pop().result() if done else "The database does not answer."
        return failure(503, problem, {"Retry-After": "1"}) if problem else reply({"status": "ok"})

    async def _problem(self) -> str | None:
        if shutil.disk_usage(self._core.home.root).free < _LEAST_FREE_BYTES:
            return "The disk under Coterie's home is full. Free some space."
        try:
            await self._core.db.write(probe_write)
        except Unavailable as error:
            logging.getLogger(__name__).warning("%s", error)
            return "The database cannot be written. The log says why."
        return None
