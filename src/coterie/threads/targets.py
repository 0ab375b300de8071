"""Places on chat platforms, written `CHANNEL:CONVERSATION[:THREAD]`."""

from msgspec import Struct
from msgspec.structs import replace

from coterie.domain.errors import Invalid
from coterie.domain.names import suggest
from coterie.domain.settings import Config
from coterie.domain.threads import Thread
from coterie.store.database import Reader, Tx
from coterie.threads.threads import ensure_thread


class Target(Struct, frozen=True):
    channel: str
    conversation: str
    thread: str | None = None

    def __str__(self) -> str:
        return ":".join(filter(None, (self.channel, self.conversation, self.thread)))

    def covers(self, other: Target) -> bool:
        """A target that names no thread stands for every thread of its conversation."""
        return self in (other, replace(other, thread=None))


def resolve_target(db: Reader, config: Config, text: str) -> Target:
    """What someone wrote, under the conversation's own id if they used another name for it."""
    parts = text.strip().split(":", 2)
    if len(parts) < 2 or not all(part.split() == [part] for part in parts):
        raise Invalid(f"'{text}' is not a target. Write CHANNEL:CONVERSATION[:THREAD].")
    target = Target(*parts)
    if target.channel not in config.channels:
        hint = suggest(target.channel, config.channels)
        raise Invalid(f"There is no channel '{target.channel}' in the config. {hint}")
    own_id = db.value(
        "SELECT conversation FROM chat_conversations WHERE connector = ? AND name = ?",
        *(target.channel, target.conversation),
    )
    return replace(target, conversation=own_id or target.conversation)


def target_of(thread: Thread | None) -> Target | None:
    """None for a thread that is not a connector's."""
    return Target(*thread.address.split(":", 2)) if thread and thread.connector else None


def thread_at(tx: Tx, target: Target) -> Thread:
    return ensure_thread(tx, str(target), target.channel)


def learn_conversation(tx: Tx, target: Target, team: str | None, alias: str | None) -> None:
    """Keep what routing needs, so that it gives the same answer with no message at hand."""
    for name in filter(None, (target.conversation, alias)):
        tx.execute(
            "INSERT INTO chat_conversations (connector, name, conversation, team)"
            " VALUES (?, ?, ?, ?) ON CONFLICT (connector, name)"
            " DO UPDATE SET conversation = excluded.conversation, team = excluded.team",
            *(target.channel, name, target.conversation, team),
        )
