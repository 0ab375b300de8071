"""Deletes what is older than `database.retention_days`, one small transaction at a time.

Requests go first. Sessions, messages and events go only once their tasks have, so whatever keeps
a task keeps them too.
"""

import logging
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

from coterie.actions.core import Core
from coterie.queries.search import WORDS
from coterie.queries.stored_files import unused_files
from coterie.store.database import Tx, marks
from coterie.tasks.sessions import latest_summary

_DAY = 86400
_PERIOD_SECONDS = 6 * 3600
_ROWS = 200  # Looked at in one transaction.
_TREES = 20

_Step = Callable[[Tx, float, Any], tuple[Any, int]]
"""From a cutoff and a place in its table: the next place, None at the end, and how many went."""

_STILL_NEEDED = """
    SELECT 1 FROM tasks t WHERE root_id = ? AND (settled_at IS NULL OR settled_at >= ?
        OR EXISTS (SELECT 1 FROM waits JOIN tasks w ON w.id = waiter
            WHERE target = t.id AND w.root_id <> t.root_id)
        OR EXISTS (SELECT 1 FROM card_history WHERE task_id = t.id AND at >= ?)
        OR EXISTS (SELECT 1 FROM messages m JOIN deliveries d ON d.message_id = m.id
            WHERE m.task_id = t.id AND m.kind IN ('reply', 'error') AND d.status = 'pending')
        OR EXISTS (SELECT 1 FROM a2a_webhooks WHERE task_id = t.id AND due_at IS NOT NULL)
        OR EXISTS (SELECT 1 FROM a2a_remote_tasks WHERE task_id = t.id AND due_at IS NOT NULL))
    LIMIT 1
"""
_BY_TASK = {
    "runs": "task_id",
    "waits": "waiter",
    "card_history": "task_id",
    "a2a_tasks": "id",
    "a2a_messages": "task_id",
    "a2a_webhooks": "task_id",
    "a2a_remote_tasks": "task_id",
}
_SESSION_IS_LIVE = """
    SELECT EXISTS (SELECT 1 FROM entries e WHERE session_id = ?
            AND (at >= ? OR EXISTS (SELECT 1 FROM tasks WHERE id = e.task_id)))
        OR EXISTS (SELECT 1 FROM mail JOIN tasks ON tasks.id = task_id WHERE mail.session_id = ?)
        OR EXISTS (SELECT 1 FROM tasks WHERE session_id = ? AND status = 'queued')
        OR EXISTS (SELECT 1 FROM tasks WHERE session_id = ? AND status = 'running')
"""
# SQLite would give the newest row's number to the next one, which every cursor would then miss.
_MESSAGE_CAN_GO = """
    seq < (SELECT max(seq) FROM messages)
    AND NOT EXISTS (SELECT 1 FROM tasks WHERE id = m.task_id)
    AND NOT EXISTS (SELECT 1 FROM post_tasks p JOIN tasks ON tasks.id = p.task_id
        WHERE message_id = m.id)
    AND NOT EXISTS (SELECT 1 FROM tasks WHERE thread_id = m.thread_id AND settled_at IS NULL)
    AND NOT EXISTS (SELECT 1 FROM deliveries WHERE message_id = m.id AND status = 'pending')
    AND id NOT IN (SELECT message_id FROM home_posts)
    AND NOT EXISTS (SELECT 1 FROM roles WHERE thread_id = m.thread_id AND heard_until < m.seq)
    AND NOT EXISTS (SELECT 1 FROM channel_threads c WHERE thread_id = m.thread_id
        AND last_post = m.seq AND EXISTS (SELECT 1 FROM messages other
            WHERE other.thread_id = m.thread_id AND other.seq < m.seq))
"""
# Each task has events in its thread, so one without events has no tasks.
_THREAD_CAN_GO = """
    connector IS NULL AND agent IS NULL
    AND NOT EXISTS (SELECT 1 FROM messages WHERE thread_id = threads.id)
    AND NOT EXISTS (SELECT 1 FROM events WHERE thread_id = threads.id)
    AND id NOT IN (SELECT thread_id FROM schedules)
"""


async def keep_pruning(core: Core) -> None:
    """A service. Any number of processes may run it at once."""
    while True:
        days = core.config.database.retention_days
        if days and (deleted := +await prune(core, days)):
            logging.getLogger(__name__).info("Deleted by retention: %s", dict(deleted))
        await core.clock.sleep(_PERIOD_SECONDS)


async def prune(core: Core, days: int) -> Counter[str]:
    """How many of each kind went. Stopping at any point leaves the records whole."""
    cutoff = core.clock.now() - days * _DAY
    steps: dict[str, tuple[_Step, object]] = {
        "tasks": (_requests, 0),
        "session entries": (_sessions, ""),
        "messages": (_messages, 0),
        "events": (_events, 0),
        "threads": (_threads, ""),
    }
    deleted: Counter[str] = Counter()
    for kind, (step, place) in steps.items():
        while place is not None:
            place, count = await core.db.write(partial(_take, step, cutoff, place))
            deleted[kind] += count
    unused = await core.db.scan(partial(unused_files, before=cutoff))
    for file_id in unused:  # One at a time, since each may be large.
        await core.db.write(partial(_delete, "files", "id", [file_id]))
    deleted["files"] = len(unused)
    return deleted


def _take(step: _Step, cutoff: float, place: object, tx: Tx) -> tuple[Any, int]:
    return step(tx, cutoff, place)


def _requests(tx: Tx, cutoff: float, after: int) -> tuple[int | None, int]:
    """A request goes with its whole tree, or not at all."""
    sql = "SELECT seq, id, parent_id, created_at FROM tasks WHERE seq > ? ORDER BY seq LIMIT ?"
    rows = tx.rows(sql, after, _TREES)
    deleted = 0
    for seq, root, parent, created_at in rows:
        after = seq
        if created_at >= cutoff:
            return None, deleted
        if parent or tx.row(_STILL_NEEDED, root, cutoff, cutoff):
            continue
        for table, column in _BY_TASK.items():
            tree = "SELECT id FROM tasks WHERE root_id = ?"
            tx.execute(f"DELETE FROM {table} WHERE {column} IN ({tree})", root)
        for table in ("usage", "rules"):
            tx.execute(f"DELETE FROM {table} WHERE root_id = ?", root)
        deleted += len(tx.rows("DELETE FROM tasks WHERE root_id = ? RETURNING 1", root))
        if deleted >= _ROWS:
            break
    return after if rows else None, deleted


def _sessions(tx: Tx, cutoff: float, after: str) -> tuple[str | None, int]:
    """A live session keeps all from its latest summary on, which is what its model reads."""
    deleted = 0
    for _ in range(_TREES):
        session = tx.value(
            "SELECT session_id FROM entries WHERE session_id > ? ORDER BY session_id LIMIT 1", after
        )
        if session is None:
            return None, deleted
        deleted += _summarised_entries(tx, session, cutoff)
        if deleted >= _ROWS:
            break  # The next transaction comes back to this session.
        if not tx.value(_SESSION_IS_LIVE, session, cutoff, session, session, session):
            deleted += len(tx.rows("DELETE FROM entries WHERE session_id = ? RETURNING 1", session))
            tx.execute("DELETE FROM mail WHERE session_id = ? AND task_id IS NOT NULL", session)
            tx.execute("DELETE FROM roles WHERE session_id = ?", session)
        after = session
    return after, deleted


def _summarised_entries(tx: Tx, session: str, cutoff: float) -> int:
    gone = tx.rows(
        "DELETE FROM entries WHERE session_id = ? AND seq IN (SELECT seq FROM entries e"
        " WHERE session_id = ? AND seq < ? AND at < ?"
        f" AND NOT EXISTS (SELECT 1 FROM tasks WHERE id = e.task_id) ORDER BY seq LIMIT {_ROWS})"
        " RETURNING 1",
        *(session, session, latest_summary(tx, session), cutoff),
    )
    return len(gone)


def _messages(tx: Tx, cutoff: float, after: int) -> tuple[int | None, int]:
    """In order, so that a channel's thread loses its latest message last, and goes with it."""
    old = _old_keys(tx, "messages", "seq", "created_at", cutoff, after, _TREES)
    deleted = 0
    for seq in old:
        sql = f"SELECT id, thread_id FROM messages m WHERE seq = ? AND {_MESSAGE_CAN_GO}"
        for message_id, thread_id in tx.rows(sql, seq):
            for table in ("deliveries", "post_tasks"):
                _delete(table, "message_id", [message_id], tx)
            _delete("messages", "seq", [seq], tx)
            WORDS.remove(tx, seq)
            tx.execute(
                "DELETE FROM channel_threads WHERE thread_id = ? AND last_post = ?", thread_id, seq
            )
            tx.execute(
                "UPDATE channel_threads SET posts = posts - 1 WHERE thread_id = ?", thread_id
            )
            deleted += 1
    return old[-1] if old else None, deleted


def _events(tx: Tx, cutoff: float, after: int) -> tuple[int | None, int]:
    if not (old := _old_keys(tx, "events", "id", "at", cutoff, after, _ROWS)):
        return None, 0
    gone = tx.rows(
        "DELETE FROM events WHERE id > ? AND id <= ? AND id < (SELECT max(id) FROM events)"
        " AND NOT EXISTS (SELECT 1 FROM tasks WHERE tasks.id = events.task_id) RETURNING 1",
        *(after, old[-1]),
    )
    return old[-1], len(gone)


def _threads(tx: Tx, cutoff: float, after: str) -> tuple[str | None, int]:
    ids = tx.column(f"SELECT id FROM threads WHERE id > ? ORDER BY id LIMIT {_ROWS}", after)
    if not ids:
        return None, 0
    gone = tx.column(
        f"DELETE FROM threads WHERE id > ? AND id <= ? AND created_at < ? AND {_THREAD_CAN_GO}"
        " RETURNING id",
        *(after, ids[-1], cutoff),
    )
    for table in ("read_marks", "roles") if gone else ():
        _delete(table, "thread_id", gone, tx)
    return ids[-1], len(gone)


def _old_keys(
    tx: Tx, table: str, key: str, time: str, cutoff: float, after: int, limit: int
) -> list[int]:
    """Rows are numbered in the order of time, so the first young one ends the walk."""
    sql = f"SELECT {key}, {time} FROM {table} WHERE {key} > ? ORDER BY {key} LIMIT {limit}"
    keys = []
    for found, at in tx.rows(sql, after):
        if at >= cutoff:
            break
        keys.append(found)
    return keys


def _delete(table: str, column: str, values: list[Any], tx: Tx) -> None:
    tx.execute(f"DELETE FROM {table} WHERE {column} IN ({marks(values)})", *values)
