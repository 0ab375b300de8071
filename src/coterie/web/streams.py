"""Server-sent events."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from sse_starlette import EventSourceResponse, ServerSentEvent

from coterie.actions.core import Core
from coterie.domain.callers import Caller
from coterie.queries.access import is_current
from coterie.store.database import to_json

_STALLED_SECONDS = 60  # A reader that takes nothing for so long is dropped, and can reconnect.


def event(name: str, data: object, cursor: int | None = None) -> ServerSentEvent:
    return ServerSentEvent(to_json(data), event=name, id=None if cursor is None else str(cursor))


def stream(
    core: Core, caller: Caller, events: AsyncGenerator[ServerSentEvent]
) -> EventSourceResponse:
    """It ends if the caller's token is revoked."""

    async def while_allowed() -> AsyncGenerator[ServerSentEvent]:
        async with aclosing(events):
            async for each in events:
                if not (caller.owner or await core.db.read(lambda db: is_current(db, caller))):
                    return
                yield each

    return EventSourceResponse(while_allowed(), sep="\n", send_timeout=_STALLED_SECONDS)
