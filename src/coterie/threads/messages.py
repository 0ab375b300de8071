"""Posting in a thread. A post never starts work."""

from collections.abc import Sequence

import msgspec

from coterie.domain.files import FileRef
from coterie.domain.ids import derived_id
from coterie.domain.threads import Post
from coterie.store.database import Reader, Row, Tx, page_end, to_json
from coterie.store.events import emit

POST_COLUMNS = "seq, id, thread_id, author, kind, text, task_id, files, tainted, created_at"


def post_id_for(key: str) -> str:
    return derived_id("m", key)


def post(
    tx: Tx,
    key: str,
    thread_id: str,
    author: str,
    text: str,
    *,
    kind: str = "message",
    task_id: str | None = None,
    files: Sequence[FileRef] = (),
    tainted: bool = False,
    deliver: bool = True,
) -> bool:
    """Add a message, and an outbox row if the thread is a connector's. False if `key` is known.

    Pass `deliver=False` for what came from the platform in the first place.
    """
    post_id = post_id_for(key)
    added = tx.row(
        "INSERT INTO messages (id, thread_id, author, kind, text, task_id, files, tainted,"
        " created_at) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO NOTHING RETURNING seq",
        *(post_id, thread_id, author, kind, text, task_id, to_json(files), int(tainted), tx.now),
    )
    if added is None:
        return False
    tx.execute(
        "UPDATE channel_threads SET posts = posts + 1, last_post = ? WHERE thread_id = ?",
        *(added[0], thread_id),
    )
    if deliver:
        tx.execute(
            "INSERT INTO deliveries (message_id, connector, address, created_at)"
            " SELECT ?, connector, address, ? FROM threads WHERE id = ? AND connector IS NOT NULL",
            *(post_id, tx.now, thread_id),
        )
    emit(tx, "message", {"id": post_id}, thread_id=thread_id)
    return True


def to_post(row: Row) -> Post:
    seq, post_id, thread_id, author, kind, text, task_id, files, tainted, created_at = row
    refs = msgspec.json.decode(files, type=tuple[FileRef, ...])
    return Post(
        seq, post_id, thread_id, author, kind, text, task_id, refs, bool(tainted), created_at
    )


def find_post(db: Reader, post_id: str) -> Post | None:
    row = db.row(f"SELECT {POST_COLUMNS} FROM messages WHERE id = ?", post_id)
    return to_post(row) if row else None


def latest_posts(db: Reader, thread_id: str, limit: int, before: int | None = None) -> list[Post]:
    """Oldest first. Pass the first one's `seq` as `before` for the page ahead of it."""
    rows = db.rows(
        f"SELECT {POST_COLUMNS} FROM messages WHERE thread_id = ? AND seq < ?"
        " ORDER BY seq DESC LIMIT ?",
        *(thread_id, page_end(before), limit),
    )
    return [to_post(row) for row in reversed(rows)]
