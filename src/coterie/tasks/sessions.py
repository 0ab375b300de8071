"""Sessions: append-only entries, and the mail on its way into them."""

from collections.abc import Sequence

import msgspec

from coterie.domain.entries import Entry, User
from coterie.domain.tasks import Task
from coterie.store.database import Reader, Tx, to_json
from coterie.store.events import emit

_ENTRIES = "entries (session_id, seq, task_id, type, at, body)"
_MAIL = "mail (session_id, task_id, steering, body)"
_ROWS_AT_ONCE = 50
_ENTRY: msgspec.json.Decoder[Entry] = msgspec.json.Decoder(Entry)


def to_entry(body: str) -> Entry:
    return _ENTRY.decode(body)


def append(tx: Tx, session_id: str, seq: int, task_id: str | None, entry: Entry) -> None:
    tx.execute(
        f"INSERT INTO {_ENTRIES} VALUES (?, ?, ?, ?, ?, ?)",
        *(session_id, seq, task_id, entry.__struct_config__.tag, tx.now, to_json(entry)),
    )


def entries_from(db: Reader, session_id: str, seq: int) -> list[Entry]:
    bodies = db.column(
        "SELECT body FROM entries WHERE session_id = ? AND seq >= ? ORDER BY seq", session_id, seq
    )
    return list(map(_ENTRY.decode, bodies))


def latest_summary(db: Reader, session_id: str) -> int:
    """The first entry that a model still needs."""
    sql = "SELECT max(seq) FROM entries WHERE session_id = ? AND type = 'summary'"
    return db.value(sql, session_id) or 0


def entries_of(db: Reader, task: Task) -> list[tuple[float, Entry]]:
    """One task's part of its session, with the time of each entry."""
    rows = db.rows(
        "SELECT at, body FROM entries WHERE session_id = ? AND seq >= ? AND task_id = ?"
        " ORDER BY seq",
        *(task.session_id, task.first_entry or 0, task.id),
    )
    return [(at, to_entry(body)) for at, body in rows]


def leave_note(tx: Tx, session_id: str, entry: Entry, task_id: str | None = None) -> None:
    """Have `entry` appended when the session's next run starts. It starts no work."""
    _send(tx, session_id, task_id, entry, steering=False)


def leave_notes(tx: Tx, session_id: str, entries: Sequence[Entry]) -> None:
    _insert(tx, _MAIL, [(session_id, None, 0, to_json(entry)) for entry in entries])


def leave_steering(tx: Tx, task: Task, entry: User) -> None:
    """Have `entry` appended at this task's next step."""
    _send(tx, task.session_id, task.id, entry, steering=True)
    emit(tx, "steer", {}, task)


def steering_for(db: Reader, task: Task) -> list[tuple[int, Entry]]:
    rows = db.rows(
        "SELECT seq, body FROM mail WHERE session_id = ? AND task_id = ? AND steering = 1"
        " ORDER BY seq",
        *(task.session_id, task.id),
    )
    return [(seq, to_entry(body)) for seq, body in rows]


def deliver_notes(tx: Tx, session_id: str) -> int:
    """Append the session's notes, and return its length. No run may hold the session."""
    length: int = tx.value(
        "SELECT coalesce(max(seq) + 1, 0) FROM entries WHERE session_id = ?", session_id
    )
    notes = tx.rows(
        "SELECT task_id, body FROM mail WHERE session_id = ? AND steering = 0 ORDER BY seq",
        session_id,
    )
    if notes:
        rows = [
            (session_id, seq, task_id, to_entry(body).__struct_config__.tag, tx.now, body)
            for seq, (task_id, body) in enumerate(notes, length)
        ]
        _insert(tx, _ENTRIES, rows)
        tx.execute("DELETE FROM mail WHERE session_id = ? AND steering = 0", session_id)
    return length + len(notes)


def discard_mail(tx: Tx, seq: int) -> None:
    tx.execute("DELETE FROM mail WHERE seq = ?", seq)


def _insert(tx: Tx, into: str, rows: Sequence[Sequence[object]]) -> None:
    """An API client sends its whole history, and on PostgreSQL each statement is a round trip."""
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        batch = rows[start : start + _ROWS_AT_ONCE]
        marks = ", ".join([f"({', '.join('?' * len(batch[0]))})"] * len(batch))
        tx.execute(f"INSERT INTO {into} VALUES {marks}", *(value for row in batch for value in row))


def _send(
    tx: Tx, session_id: str | None, task_id: str | None, entry: Entry, steering: bool
) -> None:
    tx.execute(
        f"INSERT INTO {_MAIL} VALUES (?, ?, ?, ?)",
        *(session_id, task_id, int(steering), to_json(entry)),
    )
