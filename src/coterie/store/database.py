"""The small transaction interface that every transition and view is written against.

SQL is portable: `?` placeholders, integers for booleans, JSON as text. A function given to
`write` or `read` is synchronous, and acts outside the database only through `Tx.after`.
"""

import logging
from collections.abc import Awaitable, Callable, Mapping, Sequence
from enum import Enum, auto
from typing import Any, Protocol

import msgspec

from coterie.domain.tasks import Task

Row = Sequence[Any]
Run = Callable[[str, Sequence[Any]], list[Row]]
SHUTTING_DOWN = "Coterie is shutting down. Try again once it has restarted."


class Reader:
    def __init__(self, run: Run, dialect: str, now: float) -> None:
        self._run = run
        self.dialect = dialect  # `sqlite` or `postgres`.
        self.now = now

    def rows(self, sql: str, *arguments: Any) -> list[Row]:
        return self._run(sql, arguments)

    def row(self, sql: str, *arguments: Any) -> Row | None:
        rows = self._run(sql, arguments)
        return rows[0] if rows else None

    def column(self, sql: str, *arguments: Any) -> list[Any]:
        return [row[0] for row in self._run(sql, arguments)]

    def value(self, sql: str, *arguments: Any) -> Any:
        rows = self._run(sql, arguments)
        return rows[0][0] if rows else None


class Tx(Reader):
    """One transaction. Transactions behave as if they ran one after another."""

    def __init__(self, run: Run, dialect: str, now: float) -> None:
        super().__init__(run, dialect, now)
        self.changed: list[Task] = []  # Each task whose status it changed, as it then was.
        self.emitted = False
        self._callbacks: list[Callable[[bool], None]] = []

    def execute(self, sql: str, *arguments: Any) -> None:
        self._run(sql, arguments)

    def after(self, callback: Callable[[bool], None]) -> None:
        """Call back once it is over, with whether it committed."""
        self._callbacks.append(callback)

    def finish(self, committed: bool) -> None:
        # Callbacks refer back to it, and the cycle would keep their runs in memory.
        callbacks, self._callbacks = self._callbacks, []
        for callback in callbacks:
            try:
                callback(committed)
            except Exception:  # It must stop neither the writer nor the runs that start here.
                logging.getLogger(__name__).exception("A transaction's callback failed")


class Commit(Enum):
    """When a write is committed. One that can wait a few milliseconds shares another's commit."""

    NOW = auto()
    SOON = auto()
    AFTERWARDS = auto()  # As soon, but the result need not wait for it.


class Database(Protocol):
    def write[T](self, change: Callable[[Tx], T], commit: Commit = Commit.NOW) -> Awaitable[T]:
        """Apply `change` whole or not at all, even if the caller is cancelled meanwhile.

        Raises `Unavailable` when storage fails.
        """

    async def read[T](self, view: Callable[[Reader], T]) -> T:
        """A few indexed lookups in one snapshot."""

    async def scan[T](self, view: Callable[[Reader], T]) -> T:
        """Like `read`, for work that is too long for the event loop."""

    def on_events(self, callback: Callable[[], None]) -> None:
        """Call back when any process may have committed events."""

    async def close(self) -> None: ...


def to_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def marks(values: Sequence[object]) -> str:
    """The placeholders for `IN (...)`."""
    return ", ".join("?" * len(values))


def update_row(tx: Tx, table: str, row_id: str, columns: Mapping[str, object]) -> None:
    """The names of the table and the columns go into the SQL, so they must be the code's own."""
    assignments = " = ?, ".join(columns)
    tx.execute(f"UPDATE {table} SET {assignments} = ? WHERE id = ?", *columns.values(), row_id)


def page_end(before: int | None) -> int:
    """The bound for `seq < ?`. With no cursor, a page ends at the newest row."""
    return 2**62 if before is None else before
