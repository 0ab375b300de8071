"""Carries out what is owed to other servers, and tries again until it is through."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from coterie.actions.a2a_errands import Table, record_attempt
from coterie.actions.core import Core
from coterie.domain.errors import CoterieError, Unavailable
from coterie.domain.events import Event
from coterie.store.database import Reader
from coterie.store.feed import News

_AT_ONCE = 32
_MAX_ATTEMPTS = 84  # About three days.
_MAX_PAUSE_SECONDS = 3600

log = logging.getLogger(__name__)


class Unreachable(CoterieError):
    """The same request may work later."""


async def run_errands(core: Core, table: Table, attempt: Callable[[str], Awaitable[None]]) -> None:
    """`attempt` gets a row's id. It is repeated unless its error is a refusal."""
    stirred = asyncio.Event()
    busy: set[str] = set()

    def notice(news: News) -> None:
        if isinstance(news, Event) and news.type == table:
            stirred.set()

    def upcoming(db: Reader) -> list[tuple[str, int, int, float]]:
        sql = f"SELECT id, owed, attempts, due_at FROM {table} WHERE due_at IS NOT NULL"
        rows = db.rows(f"{sql} ORDER BY due_at LIMIT {_AT_ONCE}")
        return [(row[0], row[1], row[2], row[3]) for row in rows]

    async def carry_out(errand: str, owed: int, attempts: int) -> None:
        again_in = None
        try:
            await attempt(errand)
        except Exception as error:
            if not (foreseen := isinstance(error, CoterieError)):
                log.exception("An A2A request failed")
            passing = isinstance(error, Unreachable | Unavailable) or not foreseen
            if passing and attempts < _MAX_ATTEMPTS:
                again_in = min(2**attempts, _MAX_PAUSE_SECONDS)
            else:
                log.warning("Gave up on an A2A request: %s", error)
        await core.db.write(lambda tx: record_attempt(tx, table, errand, owed, again_in))
        busy.remove(errand)
        stirred.set()

    async def alarm(seconds: float) -> None:
        await core.clock.sleep(seconds)
        stirred.set()

    with core.feed.listening(None, notice):
        async with asyncio.TaskGroup() as group:
            while True:
                stirred.clear()
                # One that ends during the read may be in its snapshot, so it counts as busy.
                taken, timer = set(busy), None
                for errand, owed, attempts, due_at in await core.db.read(upcoming):
                    if (seconds := due_at - core.clock.now()) > 0:
                        timer = group.create_task(alarm(seconds))
                        break
                    if errand not in taken and len(busy) < _AT_ONCE:
                        busy.add(errand)
                        group.create_task(carry_out(errand, owed, attempts))
                await stirred.wait()
                if timer:
                    timer.cancel()
