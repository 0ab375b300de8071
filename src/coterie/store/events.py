"""The event log: rows written with each change, read by following a cursor."""

from collections.abc import Mapping
from typing import Any

import msgspec

from coterie.domain.events import Event
from coterie.domain.tasks import Task
from coterie.store.database import Reader, Tx, to_json

PAGE = 1000


def emit(
    tx: Tx,
    event_type: str,
    data: Mapping[str, Any],
    task: Task | None = None,
    thread_id: str | None = None,
) -> None:
    about = (task.id, task.root_id, task.thread_id) if task else (None, None, thread_id)
    tx.execute(
        "INSERT INTO events (at, type, task_id, root_id, thread_id, data)"
        " VALUES (?, ?, ?, ?, ?, ?)",
        tx.now,
        event_type,
        *about,
        to_json(data),
    )
    tx.emitted = True


def latest_cursor(db: Reader) -> int:
    return db.value("SELECT max(id) FROM events") or 0


def events_after(db: Reader, cursor: int, thread_id: str | None = None) -> list[Event]:
    """The next page."""
    in_thread, arguments = ("AND thread_id = ?", [thread_id]) if thread_id else ("", [])
    rows = db.rows(
        "SELECT id, at, type, task_id, root_id, thread_id, data FROM events"
        f" WHERE id > ? {in_thread} ORDER BY id LIMIT {PAGE}",
        cursor,
        *arguments,
    )
    return [Event(r[0], r[1], r[2], r[3], r[4], r[5], msgspec.json.decode(r[6])) for r in rows]
