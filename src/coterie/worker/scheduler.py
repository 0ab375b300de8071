"""The service that opens schedules' slots. It sleeps until one is due or a schedule changes."""

import asyncio
import math

from coterie.actions.core import Core
from coterie.actions.schedules import CHANGED, open_due
from coterie.domain.events import Event
from coterie.queries.schedules import next_due
from coterie.store.feed import News

# A sleep notices neither a suspended machine nor a corrected clock.
_LONGEST_SLEEP = 30


async def run_scheduler(core: Core) -> None:
    """Runs until cancelled. A slot opens once even if two processes overlap."""
    if core.cluster:
        await core.cluster.alone("scheduler", lambda: _schedule(core))
    else:
        await _schedule(core)


async def _schedule(core: Core) -> None:
    changed = asyncio.Event()

    def notice(news: News) -> None:
        if isinstance(news, Event) and news.type == CHANGED:
            changed.set()

    async def ring_at(moment: float) -> None:
        await core.clock.sleep(min(moment - core.clock.now(), _LONGEST_SLEEP))
        changed.set()

    with core.feed.listening(None, notice):
        while True:
            changed.clear()
            alarm = asyncio.create_task(ring_at(await _open_what_is_due(core)))
            try:
                await changed.wait()
            finally:
                alarm.cancel()


async def _open_what_is_due(core: Core) -> float:
    """Returns when the next slot is due."""
    while (due := await core.db.read(next_due)) is not None and due <= core.clock.now():
        await core.engine.write(lambda tx: open_due(tx, core.config))
    return math.inf if due is None else due
