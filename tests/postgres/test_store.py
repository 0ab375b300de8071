"""What transitions assume of a `Database` holds on PostgreSQL, across processes and faults."""

import asyncio
import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import asyncpg
import pytest

from bench.postgres import Cluster
from coterie.app import storage
from coterie.app.application import load_settings, open_core
from coterie.domain.errors import Conflict, Invalid, Unavailable
from coterie.domain.events import Event
from coterie.store.events import emit
from coterie.store.feed import Feed
from coterie.store.postgres import locks
from coterie.store.postgres.database import PostgresDatabase
from tests.support.clock import FakeClock
from tests.support.postgres import need_postgres
from tests.support.server import wait_for
from tests.support.team import eventually

FREEZER = """
import asyncio, os, signal, sys
from coterie.store.postgres import locks
from coterie.store.postgres.database import PostgresDatabase

def freeze():
    print(flush=True)
    os.kill(os.getpid(), signal.SIGSTOP)

async def main(url, where):
    db = await PostgresDatabase.open(url, stall_seconds=2)
    def change(tx):
        tx.execute("INSERT INTO read_marks VALUES ('frozen', 1)")
        tx.value("SELECT 1")
        if where == "mid-statement":
            db.writer.wait(lambda connection: connection.prepare("SELECT 1"))
        freeze()
    async def duty():
        freeze()
        try:
            await asyncio.Event().wait()
        finally:
            print("let go", flush=True)
    await (locks.alone(db.server, "duty", duty) if where == "duty" else db.write(change))

asyncio.run(main(*sys.argv[1:]))
"""


@pytest.fixture
async def connect(postgres_url):
    async with contextlib.AsyncExitStack() as exits:

        async def connect(url=postgres_url, **options):
            db = await PostgresDatabase.open(url, **options)
            exits.push_async_callback(db.close)
            return db

        yield connect


@contextlib.contextmanager
def frozen(url, where):
    argv = [sys.executable, "-c", FREEZER, url, where]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "\n"
            yield process
        finally:
            process.kill()


def mark(name):
    return lambda tx: tx.execute("INSERT INTO read_marks VALUES (?, 0)", name)


def marked(db):
    return db.read(lambda db: db.column("SELECT thread_id FROM read_marks ORDER BY 1"))


async def test_writes_of_three_processes_run_one_after_another_and_events_arrive_in_order(connect):
    databases = await asyncio.gather(connect(), connect(), connect())  # They all migrate at once.
    await databases[0].write(mark("n"))
    feed, heard = Feed(await connect(), 0), []

    def count(tx):
        n = tx.value("SELECT seq FROM read_marks") + 1
        tx.execute("UPDATE read_marks SET seq = ?", n)
        emit(tx, "count", {"n": n})

    async def writer(db):
        for _ in range(20):
            await db.write(count)

    with feed.listening(None, lambda news: isinstance(news, Event) and heard.append(news.data)):
        await asyncio.gather(*map(writer, databases * 5))
        await eventually(lambda: len(heard) >= 300)
    feed.close()
    assert heard == [{"n": n} for n in range(1, 301)]


@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize("how", ["raises", "bad SQL", "bad SQL, caught", "bad SQL, then a read"])
async def test_a_change_that_fails_takes_no_other_with_it(connect, place, how):
    db, fates = await connect(), []

    def bad(tx):
        tx.after(fates.append)
        mark("bad")(tx)
        if how == "raises":
            raise Conflict("No.")
        with contextlib.suppress(*[Exception] * ("caught" in how)):
            mark("bad")(tx)
            if how != "bad SQL":
                tx.value("SELECT 1")

    changes = [mark("a"), mark("b")]
    changes.insert(place, bad)
    results = await asyncio.gather(*map(db.write, changes), return_exceptions=True)
    assert [result is not None for result in results] == [n == place for n in range(3)]
    assert not isinstance(results[place], Unavailable)
    assert (await marked(db), fates) == (["a", "b"], [False])


async def test_a_write_outlives_its_cancelled_caller_and_reads_survive_cancelling(connect):
    db = await connect()
    db.write(mark("kept")).cancel()
    for _ in range(6):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(db.read(lambda db: db.value("SELECT pg_sleep(60)")), 0.05)
    await db.write(mark("later"))
    assert await marked(db) == ["kept", "later"]


@pytest.mark.parametrize("method", ["read", "scan"])
async def test_a_cancelled_read_ends_though_the_server_does_not_answer(connect, method):
    """Or it would hold up shutdown."""
    db, begun = await connect(), []

    def view(db):
        backend = db.value("SELECT pg_backend_pid()")
        os.kill(backend, signal.SIGSTOP)
        begun.append(backend)
        db.value("SELECT 1")

    reading = asyncio.create_task(getattr(db, method)(view))
    (backend,) = await eventually(lambda: begun)
    try:
        reading.cancel()
        await asyncio.wait([reading], timeout=10)
        assert reading.cancelled()
    finally:
        os.kill(backend, signal.SIGCONT)
    assert [await getattr(db, method)(lambda db: db.value("SELECT 1")) for _ in "12345"] == [1] * 5


async def test_writes_in_a_row_share_the_commits_round_trip(connect, monkeypatch):
    db, trips = await connect(), []
    await db.write(mark("prepared"))
    for method in ("execute", "fetch", "fetchval"):

        def counted(connection, *arguments, real=getattr(asyncpg.Connection, method)):  # noqa: B008
            trips.append(connection is db.writer.connection)
            return real(connection, *arguments)

        monkeypatch.setattr(asyncpg.Connection, method, counted)
    await db.write(lambda tx: [mark(name)(tx) for name in "abc"])
    monkeypatch.undo()
    assert sum(trips) == 3  # With those that begin and take the lock.
    assert await marked(db) == ["a", "b", "c", "prepared"]


async def test_held_writes_keep_their_order_and_exact_values(connect):
    db = await connect()
    rows = [
        (n, real, text)
        for n in (0, -(2**63), 2**63 - 1, None)
        for real in (0.1 + 0.2, -1e-300, float("inf"), 3, None)
        for text in ("'); DROP TABLE t; --\\", "", "long" * 9000, None)
    ]

    def change(tx):
        tx.execute("CREATE TABLE t (seq SERIAL, n BIGINT, real DOUBLE PRECISION, text TEXT)")
        for row in [*rows, *[rows[0]] * 200]:
            tx.execute("INSERT INTO t (n, real, text) VALUES (?, ?, ?)", *row)
        tx.execute("DELETE FROM t WHERE seq > ?", len(rows))
        return tx.rows("SELECT n, real, text FROM t ORDER BY seq")

    assert await db.write(change) == rows


async def test_values_come_back_as_they_went_in(connect):
    db = await connect()
    texts = ["a\0b", "\uffff0", "\uffff\0\uffff1", "?; '$1' 한글 😀", ""]
    for text in texts:
        await db.write(mark(text))
    assert sorted(await marked(db)) == sorted(texts)
    sql = "SELECT sum(seq + 2), '?' FROM read_marks WHERE thread_id = ?"
    total, literal = await db.scan(lambda db: db.row(sql, "a\0b"))
    assert (total, type(total), literal) == (2, int, "?")


async def test_time_is_the_servers_unless_a_clock_is_given(connect, monkeypatch):
    real = time.time
    monkeypatch.setattr(time, "time", lambda: real() + 86_400)
    db = await connect()
    for now in (db.clock.now(), await db.write(lambda tx: tx.now), await db.read(lambda r: r.now)):
        assert abs(now - real()) < 600
    assert await (await connect(clock=FakeClock(5.0))).write(lambda tx: tx.now) == 5.0


@pytest.mark.parametrize("where", ["between statements", "mid-statement"])
async def test_a_process_frozen_in_a_transaction_loses_it(connect, postgres_url, where):
    db = await connect(stall_seconds=2)
    with frozen(postgres_url, where):
        await db.write(mark("mine"))
    assert await marked(db) == ["mine"]


async def test_a_duty_moves_from_a_frozen_holder_who_then_lets_go(connect, postgres_url):
    db = await connect(stall_seconds=2)
    with frozen(postgres_url, "duty") as process:

        async def duty():
            process.send_signal(signal.SIGCONT)
            said.append(await asyncio.to_thread(process.stdout.readline))

        said = []
        await locks.alone(db.server, "duty", duty)
    assert said == ["let go\n"]


async def test_a_duty_has_one_holder_at_a_time(connect):
    db, log = await connect(), []

    async def duty():
        log.append("begin")
        await asyncio.sleep(0.2)
        log.append("end")

    await asyncio.gather(*(locks.alone(db.server, "duty", duty) for _ in range(3)))
    assert log == ["begin", "end"] * 3


async def test_a_lost_server_is_unavailable_and_then_heals(connect):
    need_postgres()
    with Cluster() as cluster:
        db, other = await connect(cluster.url), await connect(cluster.url)
        await db.write(mark("before"))
        await marked(db)
        await asyncio.to_thread(cluster.stop, "immediate")
        for attempt in (db.write(mark("during")), marked(db), db.scan(lambda db: None)):
            with pytest.raises(Unavailable, match="Cannot use PostgreSQL"):
                await attempt
        await asyncio.to_thread(cluster.start)
        feed = Feed(db, 0)
        with feed.subscribe(None) as news:
            await other.write(lambda tx: emit(tx, "back", {}))
            assert (await news.get()).type == "back"
        feed.close()
        await db.write(mark("later"))
        assert await marked(db) == ["before", "later"]


def test_a_test_cluster_ends_with_a_process_that_is_killed():
    need_postgres()
    code = "from bench.postgres import *; print(Cluster().__enter__()._folder, flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], text=True, **pipes) as process:
        folder = Path(process.stdout.readline().strip())
        port = int((folder / "data/postmaster.pid").read_text().splitlines()[3])
        process.kill()
    wait_for(lambda: not folder.exists())
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))


@pytest.mark.parametrize(
    ("url", "error", "said"),
    [
        ("", Invalid, "DB is not set"),
        ("mysql://me:hunter2secret@127.0.0.1/x", Invalid, "does not hold a PostgreSQL URL"),
        ("postgresql://me:hunter2secret@127.0.0.1:x/x", Invalid, "does not hold a PostgreSQL URL"),
        ("{server}/nowhere", Unavailable, '"nowhere" does not exist'),
        ("{server}/no-extra", Invalid, r"coterie\[postgres\]"),
    ],
)
async def test_a_wrong_setup_says_what_to_do(tmp_path, monkeypatch, cluster, url, error, said):
    if "no-extra" in url:
        monkeypatch.setattr(storage, "find_spec", lambda name: None)
    (tmp_path / "config.yaml").write_text("database: {url_env: DB}")
    environ = {"COTERIE_HOME": str(tmp_path), "DB": url.format(server=cluster.server)}
    with pytest.raises(error, match=said) as caught:
        async with open_core(load_settings(environ)):
            pass
    assert "hunter2" not in str(caught.value)


def test_a_server_on_sqlite_imports_none_of_it():
    code = (
        "import asyncio, os, sys\n"
        "from coterie.app.server import *\n"
        "from coterie.app.application import load_settings\n"
        "async def main():\n"
        "    async with open_server(load_settings(os.environ), listen='127.0.0.1:0'):\n"
        "        print(*sys.modules)\n"
        "asyncio.run(main())"
    )
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "coterie.store.sqlite" in modules
    assert not {"asyncpg", "pgqueuer", "greenlet", "coterie.store.postgres"} & set(modules)
