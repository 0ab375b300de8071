"""Copies every row between the two kinds of database, whatever tables the migrations made."""

import asyncio
import hashlib
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate

import msgspec
from msgspec import Struct

from coterie.domain.errors import Unavailable
from coterie.store.database import Database, Reader, Row, Tx, marks

_PAGE_VALUES = 8000  # Both databases take about 32,000 in a statement.
_PAGE_BYTES = 8 * 2**20


class Table(Struct, frozen=True):
    name: str
    columns: list[str]
    key: list[str]
    large: list[str]  # The columns whose values have no fixed size.


class Sum(Struct):
    """The same for the same rows in any order, since the two sort text differently."""

    rows: int = 0
    digest: int = 0

    def add(self, page: Sequence[Row]) -> None:
        self.rows += len(page)
        for row in page:
            self.digest += int.from_bytes(hashlib.sha256(msgspec.msgpack.encode(row)).digest())


def tables_of(sqlite: Reader) -> list[Table]:
    """Search indexes are virtual tables, and are left to be built again."""
    tables = []
    for name in sqlite.column(
        "SELECT name FROM pragma_table_list WHERE schema = 'main' AND type = 'table'"
        " AND name NOT LIKE 'sqlite%' AND name <> 'migrations' ORDER BY name"
    ):
        sql = "SELECT name, type, pk FROM pragma_table_info(?) ORDER BY pk = 0, pk, cid"
        found = sqlite.rows(sql, name)
        columns = [(f'"{column}"', kind, in_key) for column, kind, in_key in found]
        key = [column for column, _, in_key in columns if in_key]
        large = [column for column, kind, _ in columns if kind in ("TEXT", "BLOB")]
        tables.append(Table(name, [column for column, _, _ in columns], key, large))
    return tables


def pages(db: Reader, table: Table) -> Iterator[list[Row]]:
    """In the order of the key, whose columns come first in each row."""
    key = ", ".join(table.key)
    size = " + ".join(["0", *(f"coalesce(octet_length({name}), 0)" for name in table.large)])
    most, after = _PAGE_VALUES // len(table.columns), tuple[object, ...]()
    while True:
        where = f"WHERE ({key}) > ({marks(after)})" if after else ""
        rest = f"FROM {table.name} {where} ORDER BY {key} LIMIT ?"
        if not (sizes := db.column(f"SELECT {size} {rest}", *after, most)):
            return
        count = max(1, sum(total <= _PAGE_BYTES for total in accumulate(sizes)))
        page = db.rows(f"SELECT {', '.join(table.columns)} {rest}", *after, count)
        yield page
        after = tuple(page[-1][: len(table.key)])


async def copy_rows(source: Database, target: Database, tables: Sequence[Table]) -> int:
    """Copy one snapshot into empty tables, read it all back to compare, and count the rows."""
    loop = asyncio.get_running_loop()
    abandoned = False

    async def insert(table: Table, page: list[Row]) -> None:
        if abandoned:  # The reading thread outlives a Ctrl-C.
            raise asyncio.CancelledError
        await target.write(partial(_insert, table, page))

    def add_up(db: Reader, copying: bool) -> dict[str, Sum]:
        sums = {table.name: Sum() for table in tables}
        for table in tables:
            for page in pages(db, table):
                sums[table.name].add(page)
                if copying:
                    asyncio.run_coroutine_threadsafe(insert(table, page), loop).result()
        return sums

    try:
        sent = await source.scan(partial(add_up, copying=True))
    finally:
        abandoned = True
    await target.write(_catch_up)
    stored = await target.scan(partial(add_up, copying=False))
    if wrong := [name for name in sent if sent[name] != stored[name]]:
        raise Unavailable(
            f"The copy of {', '.join(wrong)} differs from the original, which is unchanged. "
            "Check that nothing else writes to the new database, then try again."
        )
    return sum(found.rows for found in sent.values())


def _insert(table: Table, page: list[Row], tx: Tx) -> None:
    values = ", ".join([f"({marks(table.columns)})"] * len(page))
    tx.execute(
        f"INSERT INTO {table.name} ({', '.join(table.columns)}) VALUES {values}",
        *(value for row in page for value in row),
    )


def _catch_up(tx: Tx) -> None:
    """SQLite needs neither statistics nor sequences."""
    if tx.dialect == "sqlite":
        return
    tx.execute("ANALYZE;")
    for table, column in tx.rows(
        "SELECT CAST(table_name AS TEXT), CAST(column_name AS TEXT) FROM information_schema.columns"
        " WHERE table_schema = current_schema() AND is_identity = 'YES'"
    ):
        sql = f"SELECT setval(pg_get_serial_sequence(?, ?), max({column})) FROM {table}"
        tx.execute(sql, table, column)
