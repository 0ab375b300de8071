"""What was said while nobody listened. Slack gives up on an event after a few minutes."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec

from coterie.chats.connector import Host, PlatformError, Refused
from coterie.chats.http import Json
from coterie.chats.slack.api import Api, Workspace
from coterie.domain.errors import Unavailable
from coterie.system.background import backoff

log = logging.getLogger(__name__)

_CATCH_UP_SECONDS = 7 * 86400
_TRIES = 10  # About four minutes. The next connection starts again.


class _Sweep(NamedTuple):
    """One pass over the bot's conversations. Each keeps its own mark of how far it has come."""

    suffix: str  # Follows the team's id in the name of the mark.
    older: int  # A reply shows only under its thread, so this many earlier messages are checked.
    pause: float  # Seconds between pages.


# New messages must not wait for the long search, which a restart begins again. Its pause leaves
# most of Slack's 50 history calls a minute to them, and to the checks of sends in doubt.
_NEW = _Sweep("", older=5, pause=0)
_OLD_THREADS = _Sweep("/threads", older=200, pause=4)


class CatchUp:
    """Keeps a mark for each team and sweep: the time of the latest message handed over."""

    def __init__(self, host: Host, hear: Callable[[Workspace, Json], Awaitable[None]]) -> None:
        self._host = host
        self._hear = hear
        self._behind: set[str] = set()  # Marks with missed messages still to hand over.
        self._marking = asyncio.Lock()

    async def heard(self, workspace: Workspace, time: float) -> None:
        # A mark past what is still to be fetched would lose that for good.
        await self._mark(_mark_names(workspace) - self._behind, time)

    def start(self, workspaces: Sequence[Workspace], swept: asyncio.Event) -> asyncio.Task[None]:
        """`swept` is set once only the search of old threads, and any retry, is left."""
        self._behind = {name for each in workspaces for name in _mark_names(each)}
        return asyncio.create_task(self._run(workspaces, swept))

    async def _run(self, workspaces: Sequence[Workspace], swept: asyncio.Event) -> None:
        for tries in range(1, _TRIES + 1):
            try:
                for workspace in workspaces:
                    await self._sweep(workspace, _NEW)
            finally:
                swept.set()
            for workspace in workspaces:
                if workspace.team + _NEW.suffix not in self._behind:
                    await self._sweep(workspace, _OLD_THREADS)
            if not self._behind:
                return
            await self._host.clock.sleep(backoff(tries))

    async def _sweep(self, workspace: Workspace, sweep: _Sweep) -> None:
        name, now = workspace.team + sweep.suffix, self._host.clock.now()
        try:
            marks = await self._marks()
            if unmarked := _mark_names(workspace) - marks.keys():
                await self._mark(unmarked, now)
                self._behind -= unmarked  # Nothing was missed before the first connection.
            if name not in self._behind:
                return
            oldest = max(marks[name], now - _CATCH_UP_SECONDS)
            events = await missed_events(workspace.api, oldest, sweep)
            for event in events:
                if sweep is _NEW or "thread_ts" in event:
                    await self._hear(workspace, event)
            heard = (float(event["ts"]) for event in events if float(event["ts"]) < now)
            await self._mark({name}, max(heard, default=0))
            self._behind.discard(name)
        except (PlatformError, Unavailable) as error:
            log.warning("Cannot fetch what %s said meanwhile. %s", workspace.name, error)

    async def _marks(self) -> dict[str, float]:
        return msgspec.json.decode(await self._host.load() or "{}", type=dict[str, float])

    async def _mark(self, names: set[str], time: float) -> None:
        async with self._marking:
            marks = await self._marks()
            if moved := {name: time for name in names if time > marks.get(name, 0)}:
                await self._host.save(msgspec.json.encode(marks | moved).decode())


def _mark_names(workspace: Workspace) -> set[str]:
    return {workspace.team + sweep.suffix for sweep in (_NEW, _OLD_THREADS)}


async def missed_events(api: Api, since: float, sweep: _Sweep) -> list[Json]:
    """Messages after `since` in the bot's conversations, oldest first, in the form of events."""
    events: dict[tuple[float, str], Json] = {}
    kinds = "public_channel,private_channel,mpim,im"
    async for chat in api.paged("users_conversations", "channels", types=kinds):
        where = {"channel": chat["id"], "channel_type": "im" if chat.get("is_im") else "channel"}
        with suppress(Refused):  # Such as a conversation that the bot has just left.
            async for message in _recent(api, chat["id"], since, sweep):
                if float(message["ts"]) > since:
                    events[float(message["ts"]), chat["id"]] = message | where
    return [events[key] for key in sorted(events)]


async def _recent(api: Api, channel: str, since: float, sweep: _Sweep) -> AsyncIterator[Json]:
    older = 0
    async for message in api.paged("conversations_history", pause=sweep.pause, channel=channel):
        # History gives a thread's first message a `thread_ts`, which its event did not have.
        is_first = message.get("thread_ts") == message["ts"]
        yield {key: value for key, value in message.items() if key != "thread_ts" or not is_first}
        if float(message.get("latest_reply", 0)) > since:
            thread = {"channel": channel, "ts": message["ts"], "oldest": f"{since:.6f}"}
            async for reply in api.paged("conversations_replies", **thread):
                if reply["ts"] != message["ts"]:
                    yield reply
        older += float(message["ts"]) <= since
        if older == sweep.older:
            return
