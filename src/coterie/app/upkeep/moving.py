"""From a SQLite file into PostgreSQL."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import apsw

from coterie.actions.memory import reindex
from coterie.app.storage import open_postgres
from coterie.config.edit import Set, edit
from coterie.config.live import LiveSettings
from coterie.config.serving import sole_server
from coterie.domain.clock import SystemClock
from coterie.domain.errors import Conflict, CoterieError, NotFound
from coterie.domain.home import Home
from coterie.store.copying import Table, copy_rows, tables_of
from coterie.store.database import Database, Reader
from coterie.store.snapshots import held_alone, save_snapshot
from coterie.store.sqlite import SqliteDatabase
from coterie.system.files import try_lock
lazy from coterie.store.postgres.connections import Server


async def move_to_postgres(settings: LiveSettings, variable: str) -> int:
    """Returns how many rows were copied. The config changes last, and the file not at all."""
    home = settings.home
    if current := settings.config.database.url_env:
        raise Conflict(f"This home is on PostgreSQL already (database.url_env is {current}).")
    if not home.database.exists():
        raise NotFound(f"There is no {home.database} to move. Just set database.url_env.")
    with stopped(home) as held, TemporaryDirectory(dir=home.run) as folder:
        snapshot = Path(folder, "state.db")
        await asyncio.to_thread(save_snapshot, home.database, snapshot, held)
        async with opened(snapshot) as source, filling(settings, variable, source) as rows:
            await edit(settings, Set(("database", "url_env"), variable))
    return rows


@contextlib.contextmanager
def stopped(home: Home) -> Iterator[apsw.Connection | None]:
    """Refuses if anything runs on this home, and keeps it from starting."""
    if any(map(_is_locked, filter(Path.is_file, home.run.rglob("*")))):
        raise Conflict(f"A server or a worker is running on {home.root}. Stop it, then retry.")
    with sole_server(home), held_alone(home.database) as held:
        yield held


@contextlib.asynccontextmanager
async def opened(file: Path) -> AsyncIterator[Database]:
    """Migrated to this version, or refused if it is from a newer one."""
    db = SqliteDatabase(file, SystemClock())
    try:
        yield db
    finally:
        await db.close()


@contextlib.asynccontextmanager
async def filling(settings: LiveSettings, variable: str, source: Database) -> AsyncIterator[int]:
    """Copies `source` into an empty PostgreSQL database, and empties it if the block fails."""
    tables = await source.read(tables_of)
    _refuse_if_any(variable, await _foreign_tables(settings.secrets.get(variable), tables))
    target = await open_postgres(settings, variable)
    try:
        _refuse_if_any(variable, await target.read(lambda db: _in_use(db, tables)))
        try:
            rows = await copy_rows(source, target, tables)
            await target.write(reindex)
            yield rows
        except BaseException:
            names = ", ".join(table.name for table in tables)
            with contextlib.suppress(CoterieError):
                await target.write(lambda tx: tx.execute(f"TRUNCATE {names}"))
            raise
    finally:
        await target.close()


def _refuse_if_any(variable: str, names: Sequence[str]) -> None:
    if names:
        raise Conflict(
            f"The database in {variable} is not empty: it has {', '.join(names[:5])}. Nothing was "
            f"changed. Create a new database, and put its URL in {variable}."
        )


async def _foreign_tables(url: str | None, ours: Sequence[Table]) -> list[str]:
    """Opening another program's database would add tables to it, so this looks first."""
    names: list[str] = []
    with contextlib.suppress(Exception):  # `open_postgres` meets the same fault, and explains it.
        if url:
            connection = await Server(url, stall_seconds=0).connect()
            try:
                sql = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"
                names = sorted(row[0] for row in await connection.fetch(sql))
            finally:
                connection.terminate()
    return [] if all(table.name in names for table in ours) else names


def _in_use(db: Reader, tables: Sequence[Table]) -> list[str]:
    return [table.name for table in tables if db.row(f"SELECT 1 FROM {table.name} LIMIT 1")]


def _is_locked(path: Path) -> bool:
    with contextlib.suppress(FileNotFoundError), path.open() as file:
        return not try_lock(file, shared=True)
    return False
