"""Group commit on one SQLite file, as a second connection sees it."""

import asyncio
import contextlib
import shutil
import tempfile
import time
from functools import partial
from pathlib import Path

import apsw
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coterie.domain.clock import SystemClock
from coterie.domain.errors import Unavailable
from coterie.store.database import Commit
from coterie.store.sqlite import SqliteDatabase
from tests.support.team import eventually


@contextlib.asynccontextmanager
async def opened(folder, **options):
    db = SqliteDatabase(folder / "state.db", SystemClock(), **options)
    await db.write(lambda tx: tx.execute("CREATE TABLE IF NOT EXISTS numbers (n, padding)"))
    with contextlib.closing(apsw.Connection(str(folder / "state.db"))) as outsider:
        try:
            yield db, outsider
        finally:
            await db.close()


def add(number, tx, padding=""):
    tx.execute("INSERT INTO numbers VALUES (?, ?)", number, padding)
    return number


def stored(connection):
    return [n for (n,) in connection.execute("SELECT n FROM numbers ORDER BY rowid")]


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(st.sampled_from(Commit), st.booleans(), st.integers(0, 3)), max_size=20))
def test_any_mix_of_writes_is_stored_in_order_and_each_whole_or_not_at_all(writes):
    async def check(folder):
        heard = {}

        def change(number, fails, tx):
            tx.after(partial(heard.__setitem__, number))
            add(number, tx)
            if fails:
                raise ValueError(number)

        async def outcome(number, commit, result):
            await result
            assert commit is Commit.AFTERWARDS or number in stored(outsider)

        async with opened(folder) as (db, outsider):
            results = []
            for number, (commit, fails, passes) in enumerate(writes):
                result = db.write(partial(change, number, fails), commit)
                results.append(asyncio.create_task(outcome(number, commit, result)))
                for _ in range(passes):
                    await asyncio.sleep(0)
                seen = await db.read(lambda db: db.column("SELECT n FROM numbers ORDER BY rowid"))
                assert set(seen) <= set(stored(outsider)), "A read saw what was not committed."
            ends = await asyncio.gather(*results, return_exceptions=True)
        assert [type(end) for end in ends] == [ValueError if w[1] else type(None) for w in writes]
        assert heard == {number: not fails for number, (_, fails, _) in enumerate(writes)}
        async with opened(folder) as (_, outsider):
            assert stored(outsider) == [number for number, kept in sorted(heard.items()) if kept]

    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(check(Path(folder)))


@pytest.mark.parametrize("commit", Commit)
async def test_a_write_waits_off_the_loop_for_another_processes_lock(tmp_path, commit):
    async with opened(tmp_path) as (db, outsider):
        outsider.execute("BEGIN IMMEDIATE; INSERT INTO numbers (n) VALUES (1)")
        result = asyncio.ensure_future(db.write(partial(add, 2), commit))
        for _ in range(20):
            await asyncio.sleep(0)
        assert await db.read(lambda db: db.value("SELECT count(*) FROM numbers")) == 0
        assert not result.done()
        outsider.execute("COMMIT")
        assert await result == 2
        await db.write(partial(add, 3))
        assert stored(outsider) == [1, 2, 3]


@pytest.mark.parametrize("commit", Commit)
async def test_a_full_disk_fails_all_that_shared_the_transaction(tmp_path, commit):
    async with opened(tmp_path) as (db, outsider):
        await db.write(lambda tx: tx.execute("PRAGMA max_page_count = 1"))
        heard = []
        await db.write(lambda tx: (add(1, tx), tx.after(heard.append)), Commit.AFTERWARDS)
        with pytest.raises(Unavailable, match="free space"):
            await db.write(partial(add, 2, padding="x" * 100_000), commit)
        await db.write(partial(add, 3))
        assert (heard, stored(outsider)) == ([False], [3])


async def test_a_servers_log_is_laid_out_around_what_a_crash_left_in_it(tmp_path):
    first, second, third = folders = [tmp_path / name for name in "abc"]
    for folder in folders:
        folder.mkdir()

    def crash(source, copy):
        for name in ("state.db", "state.db-wal"):
            shutil.copy(source / name, copy)

    async with opened(first) as (db, _):
        await db.write(partial(add, 0))
        crash(first, second)
    async with opened(second, lasting=True) as (db, _):
        size = (second / "state.db-wal").stat().st_size
        for number in range(1, 50):
            await db.write(partial(add, number))
        assert (second / "state.db-wal").stat().st_size == size
        crash(second, third)
    async with opened(third) as (_, outsider):
        assert stored(outsider) == list(range(50))
        assert outsider.pragma("integrity_check") == "ok"


async def test_a_fault_as_a_lazy_commit_falls_due_leaves_no_transaction_open(tmp_path):
    async with opened(tmp_path) as (db, outsider):
        await db.write(lambda tx: tx.execute("PRAGMA max_page_count = 1"))
        await db.write(partial(add, 1), Commit.AFTERWARDS)
        await asyncio.sleep(0)
        too_much = db.write(partial(add, 2, padding="x" * 100_000))
        time.sleep(0.02)  # A busy loop: the first write's timer runs ahead of the writer.
        with pytest.raises(Unavailable):
            await too_much
        await db.write(partial(add, 3), Commit.AFTERWARDS)
        await eventually(lambda: stored(outsider) == [3], seconds=5)
