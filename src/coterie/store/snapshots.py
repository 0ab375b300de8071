"""A SQLite file as a whole: a consistent copy of it, and keeping others out of it."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import apsw

from coterie.domain.errors import Conflict, Unavailable

_LOCK_WAIT_MS = 30_000


def save_snapshot(database: Path, copy: Path, held: apsw.Connection | None = None) -> None:
    """Blocks, but holds up no writer. It neither migrates nor changes `database`."""
    try:
        with contextlib.ExitStack() as exits:
            connection = held or exits.enter_context(contextlib.closing(_connect(database)))
            connection.set_busy_timeout(_LOCK_WAIT_MS)
            connection.execute("VACUUM INTO ?", (str(copy),))
    except apsw.Error as error:
        raise Unavailable(
            f"Cannot copy {database}: {error}. "
            f"Check the free space under {copy.parent.parent}, and run `coterie doctor`."
        ) from error


def damage_in(database: Path) -> str | None:
    try:
        with contextlib.closing(_connect(database)) as connection:
            verdict = str(connection.execute("PRAGMA quick_check(1)").get)
    except apsw.Error as error:
        return str(error)
    return None if verdict == "ok" else verdict


@contextlib.contextmanager
def held_alone(database: Path) -> Iterator[apsw.Connection | None]:
    """Refuses while any process has it open. A file that is missing or unreadable gives None."""
    with contextlib.ExitStack() as exits:
        try:
            connection = exits.enter_context(contextlib.closing(_connect(database)))
            connection.execute(
                "PRAGMA locking_mode = exclusive; BEGIN EXCLUSIVE; COMMIT"
            ).fetchall()
        except apsw.BusyError:
            raise Conflict(
                f"Another process has {database} open. Stop every `coterie` command, then retry."
            ) from None
        except apsw.Error:
            connection = None
        yield connection


def _connect(database: Path) -> apsw.Connection:
    return apsw.Connection(str(database), flags=apsw.SQLITE_OPEN_READWRITE)
