"""What was said while nobody listened. Slack gives up on an event after a few minutes."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any, NamedTuple

from coterie.chats.connector import Refused
from coterie.chats.slack.api import Api


class Sweep(NamedTuple):
    """One pass over the bot's conversations. Each keeps its own mark of how far it has come."""

    suffix: str  # Follows the team's id in the name of the mark.
    older: int  # A reply shows only under its thread, so this many earlier messages are checked.
    pause: float  # Seconds between pages.


# New messages must not wait for the long search, which a restart begins again. Its pause leaves
# most of Slack's 50 history calls a minute to them, and to the checks of sends in doubt.
NEW = Sweep("", older=5, pause=0)
OLD_THREADS = Sweep("/threads", older=200, pause=4)


async def missed_events(api: Api, since: float, sweep: Sweep) -> list[dict[str, Any]]:
    """Messages after `since` in the bot's conversations, oldest first, in the form of events."""
    events: dict[tuple[float, str], dict[str, Any]] = {}
    kinds = "public_channel,private_channel,mpim,im"
    async for chat in api.paged("users_conversations", "channels", types=kinds):
        where = {"channel": chat["id"], "channel_type": "im" if chat.get("is_im") else "channel"}
        with suppress(Refused):  # Such as a conversation that the bot has just left.
            async for message in _recent(api, chat["id"], since, sweep):
                if float(message["ts"]) > since:
                    events[float(message["ts"]), chat["id"]] = message | where
    return [events[key] for key in sorted(events)]


async def _recent(
    api: Api, channel: str, since: float, sweep: Sweep
) -> AsyncIterator[dict[str, Any]]:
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
