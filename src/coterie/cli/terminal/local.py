"""The link when no server runs: this process does the work of the requests that it watches."""

import contextlib
import gc
from collections.abc import AsyncIterator, Mapping

from coterie.actions.core import Core
from coterie.actions.terminal import Terminal
from coterie.app.application import Application, load_settings, open_core, open_worker
from coterie.app.first_run import set_up_team
from coterie.cli.logs import start_logging
from coterie.cli.output import tell
from coterie.domain.terminal import Overview, Receipt, Typed, Update

_COLLECT_AFTER = 200_000  # Allocations.


class Local(Terminal):
    def __init__(self, core: Core, application: Application) -> None:
        super().__init__(core)
        self._application = application

    async def say(self, typed: Typed) -> Receipt:
        await self._ensure_team()
        return await super().say(typed)

    async def overview(self, session: str, folder: str, agent: str | None) -> Overview:
        await self._ensure_team()
        return await super().overview(session, folder, agent)

    async def watch(self, task_id: str) -> AsyncIterator[Update]:
        adopted = False
        async for update in super().watch(task_id):
            # Only now that it is watched, so that no step is missed.
            if not adopted:
                await self._application.worker.adopt(task_id)
                adopted = True
            yield update

    async def _ensure_team(self) -> None:
        if not self._core.config.agents:
            tell(await set_up_team(self._core.settings))


@contextlib.asynccontextmanager
async def open_local(environ: Mapping[str, str]) -> AsyncIterator[Local]:
    """On exit, unfinished work is handed back."""
    # A provider's SDK defines thousands of classes, which each collection would walk again.
    gc.set_threshold(_COLLECT_AFTER)
    settings = load_settings(environ)
    start_logging(settings, "warning")
    async with (
        open_core(settings) as core,
        open_worker(core, adopted_only=True) as application,
    ):
        yield Local(core, application)
    gc.freeze()  # Or the interpreter walks them once more as it exits.
