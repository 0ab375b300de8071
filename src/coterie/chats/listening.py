"""Keeping a connector connected."""

import logging
from collections.abc import Awaitable, Callable
from typing import NoReturn

from coterie.chats.connector import Connector, Incoming, NotSent
from coterie.domain.clock import Clock
from coterie.domain.errors import CoterieError
from coterie.system.background import backoff

log = logging.getLogger(__name__)

_STEADY_SECONDS = 120


async def keep_listening(
    connector: Connector, clock: Clock, failed: Callable[[str], Awaitable[None]]
) -> NoReturn:
    """Listen until cancelled, telling `failed` of each failure."""
    failures = 0
    while True:
        began = clock.now()
        try:
            await connector.listen()
        except Exception as error:
            failures = 1 if clock.now() - began > _STEADY_SECONDS else failures + 1
            await failed(describe(error))
            asked = error.retry_after if isinstance(error, NotSent) else 0
            await clock.sleep(max(backoff(failures), asked))
        else:
            await clock.sleep(began + 1 - clock.now())


def read_or_skip[**P](
    read: Callable[P, Incoming | None], *args: P.args, **kwargs: P.kwargs
) -> Incoming | None:
    """A message of an unforeseen shape would otherwise be replayed for ever, ahead of the rest."""
    try:
        return read(*args, **kwargs)
    except LookupError, TypeError, AttributeError:
        log.exception("A chat message could not be read, and was skipped")
        return None


def describe(error: Exception) -> str:
    """What to show of a failure. One that nobody foresaw is logged in full."""
    if isinstance(error, CoterieError):
        return str(error)
    log.error("A chat connector failed", exc_info=error)
    return f"Unexpected {type(error).__name__}. The server's log has the details."
