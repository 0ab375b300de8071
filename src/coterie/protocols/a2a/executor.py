"""The executor of tasks that are given to a peer."""

import asyncio
import logging
from typing import Self

from coterie.actions.core import Core
from coterie.domain.execution import Job
from coterie.domain.tasks import Outcome, Wait
from coterie.protocols.a2a.errands import run_errands
from coterie.system.background import stop_all
from coterie.system.lazy import preload
lazy from coterie.protocols.a2a.remote import cancel_remote
lazy from coterie.protocols.a2a.visit import Visit

_RESTART_SECONDS = 5


class PeerExecutor:
    """While it is open, it also cancels the peers' tasks that are no longer wanted."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._background: set[asyncio.Task[object]] = set()

    async def __aenter__(self) -> Self:
        self._background.add(asyncio.create_task(self._cancel_for_ever()))
        return self

    async def __aexit__(self, *error: object) -> None:
        await stop_all(self._background)

    async def run(self, job: Job) -> Outcome | Wait:
        await preload("coterie.protocols.a2a.visit")
        return await Visit(self._core, job, self._background).run()

    async def _cancel_for_ever(self) -> None:
        while True:
            try:
                await run_errands(self._core, "a2a_remote_tasks", self._cancel)
            except Exception:
                logging.getLogger(__name__).exception("Cancelling the tasks of peers failed")
            await asyncio.sleep(_RESTART_SECONDS)

    async def _cancel(self, errand: str) -> None:
        await preload("coterie.protocols.a2a.remote")
        await cancel_remote(self._core, errand)
