"""PostgreSQL for tests.

A test that uses the fixture `either_store` runs twice, and one that uses `on_postgres` once: each
home that `write_home` makes in it gets a database of its own. `COTERIE_TEST_STORE=postgres` does
that to every test. The fixture `postgres_url` is an empty database, and a test that stops the
server makes its own `Cluster`.
"""

import asyncio
import hashlib
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from bench.postgres import Cluster, binaries, psql

CLUSTER = "COTERIE_TEST_CLUSTER"
URL = "COTERIE_TEST_DATABASE"


def need_postgres():
    return binaries() or pytest.skip("missing program: postgres")


def database_for(folder):
    """The URL of the folder's database, if this test is on PostgreSQL."""
    if not (server := os.environ.get(CLUSTER)):
        return None
    name = "test_" + hashlib.sha256(bytes(folder)).hexdigest()[:16]
    create = (
        f"SELECT 'CREATE DATABASE {name}' WHERE '{name}' NOT IN (SELECT datname FROM pg_database)"
    )
    psql(f"{server}/postgres", create + r" \gexec")
    return f"{server}/{name}"


async def _prepare(url):
    """Copying the tables is quicker than making them for each test."""
    from coterie.store.postgres.database import PostgresDatabase
    from coterie.worker.cluster.queue import TaskQueue

    db = await PostgresDatabase.open(url)
    await db.write(TaskQueue(db, None).install)
    await db.close()


@pytest.fixture(scope="session")
def cluster():
    need_postgres()
    with Cluster(fsync="off", full_page_writes="off") as cluster:
        with ThreadPoolExecutor() as thread:  # A test's event loop may be running on this one.
            thread.submit(asyncio.run, _prepare(f"{cluster.server}/template1")).result()
        yield cluster


@pytest.fixture
def on_postgres(cluster):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(CLUSTER, cluster.server)
        yield
    psql(
        cluster.url,
        "SELECT 'DROP DATABASE ' || datname || ' (FORCE)' FROM pg_database"
        r" WHERE datname LIKE 'test%' \gexec",
    )


@pytest.fixture
def postgres_url(cluster):
    psql(
        cluster.url,
        "DROP DATABASE IF EXISTS empty (FORCE); CREATE DATABASE empty TEMPLATE template0;",
    )
    return f"{cluster.server}/empty"


@pytest.fixture
def on_sqlite(monkeypatch):
    """For what holds only there, such as that a home has one server."""
    monkeypatch.delenv(CLUSTER, raising=False)


@pytest.fixture(params=["sqlite", "postgres"])
def either_store(request):
    request.getfixturevalue(f"on_{request.param}")
    return request.param


@pytest.fixture(autouse=True)
def chosen_store(request):
    if os.environ.get("COTERIE_TEST_STORE") == "postgres":
        request.getfixturevalue("on_postgres")
