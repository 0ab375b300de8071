"""The background service that posts to webhooks."""

import asyncio
from functools import partial

from coterie.actions.core import Core
from coterie.protocols.a2a.errands import run_errands
from coterie.system.lazy import preload
lazy from coterie.protocols.a2a.webhooks import notify


async def run_webhooks(core: Core) -> None:
    changed = asyncio.Event()
    core.settings.on_change(changed.set)

    async def serving() -> None:
        while not core.config.a2a.serve:
            changed.clear()
            await changed.wait()

    await serving()
    await preload("coterie.protocols.a2a.server")  # Before the first caller has to wait for it.

    async def attempt(errand: str) -> None:
        await serving()
        await notify(core, errand)

    post = partial(run_errands, core, "a2a_webhooks", attempt)
    await (core.cluster.alone("a2a_webhooks", post) if core.cluster else post())
