"""`Database` on PostgreSQL, for any number of processes and machines."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from functools import partial
from typing import Any, Self

import asyncpg

from coterie.domain.clock import Clock
from coterie.domain.errors import Invalid
from coterie.store.database import Commit, Reader, Row, Tx
from coterie.store.migrate import migrate
from coterie.store.postgres import locks
from coterie.store.postgres.bridge import drive, fetch, wait
from coterie.store.postgres.clock import NOW, ServerClock
from coterie.store.postgres.connections import (
    RETRY_SECONDS,
    STATEMENT_SECONDS,
    Server,
    is_fault,
    unavailable,
)
from coterie.store.postgres.writer import EVENTS, LIVE, Writer
from coterie.system.background import stop_all

_READERS = 4
_SCANNERS = 2


class PostgresDatabase:
    """Made by `open`. Without a clock of the caller's, `clock` is the server's."""

    def __init__(
        self, server: Server, clock: Clock, readers: asyncpg.Pool, scanners: asyncpg.Pool
    ) -> None:
        self.server = server
        self.clock = clock
        self.writer = Writer(server, clock, self._tell_listeners)
        self.on_broadcast: Callable[[str], None] = lambda payload: None
        self._readers = readers
        self._scanners = scanners
        self._listeners: list[Callable[[], None]] = []
        self._reads: set[asyncio.Task[Any]] = set()
        self._hearing = asyncio.Event()
        self._listening = asyncio.create_task(self._listen())

    @classmethod
    async def open(cls, url: str, clock: Clock | None = None, stall_seconds: float = 8) -> Self:
        server = Server(url, stall_seconds)
        pool = partial(server.pool, idle_in_transaction_session_timeout=f"{5 * STATEMENT_SECONDS}s")
        db = cls(server, clock or ServerClock(), await pool(_READERS), await pool(_SCANNERS))
        try:
            await db._prepare()
        except BaseException:
            await db.close()
            raise
        return db

    def write[T](self, change: Callable[[Tx], T], commit: Commit = Commit.NOW) -> Awaitable[T]:
        """Always commits now: an open transaction would keep other processes waiting."""
        return self.writer.write(change)

    async def read[T](self, view: Callable[[Reader], T]) -> T:
        def look(connection: asyncpg.Connection) -> Awaitable[T]:
            return drive(view, self._reader(lambda *query: wait(fetch(connection, *query))))

        return await self._apart(_in_snapshot(self._readers, look))

    async def scan[T](self, view: Callable[[Reader], T]) -> T:
        loop = asyncio.get_running_loop()

        def look(connection: asyncpg.Connection) -> Awaitable[T]:
            def run(sql: str, arguments: Sequence[Any]) -> list[Row]:
                rows = asyncio.run_coroutine_threadsafe(fetch(connection, sql, arguments), loop)
                return rows.result(2 * STATEMENT_SECONDS)

            return asyncio.to_thread(view, self._reader(run))

        return await self._apart(_in_snapshot(self._scanners, look))

    def on_events(self, callback: Callable[[], None]) -> None:
        self._listeners.append(callback)

    async def close(self) -> None:
        await stop_all([self._listening])
        await self.writer.close()
        self._readers.terminate()
        self._scanners.terminate()

    async def _prepare(self) -> None:
        try:
            await self.write(migrate)
        except ValueError as error:  # Its text may quote a piece of the password.
            raise Invalid(
                "`database.url_env` does not hold a PostgreSQL URL. Write it as "
                "postgresql://USER:PASSWORD@HOST:PORT/DATABASE, and percent-encode the password."
            ) from error
        except asyncpg.InsufficientPrivilegeError as error:
            raise Invalid(
                f"PostgreSQL refused: {error.message}. Make this user the database's owner."
            ) from error
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self.server.stall_seconds):
                await self._hearing.wait()

    def _reader(self, run: Callable[[str, Sequence[Any]], list[Row]]) -> Reader:
        return Reader(run, "postgres", self.clock.now())

    async def _apart[T](self, reading: Coroutine[Any, Any, T]) -> T:
        """Read in a task of its own, so that a cancelled caller ends at once, and as cancelled.

        The clean-up waits for the server, which may not be answering. And Starlette would cancel
        it again at every await, which costs the connection.
        """
        task = asyncio.create_task(reading)
        self._reads.add(task)
        task.add_done_callback(self._reads.discard)
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            task.add_done_callback(lambda _: task.cancelled() or task.exception())
            task.cancel()
            raise

    async def _listen(self) -> None:
        while True:
            async with locks.session(self.server) as connection:
                await connection.add_listener(EVENTS, lambda *_: self._tell_listeners())
                await connection.add_listener(LIVE, lambda *notice: self.on_broadcast(notice[-1]))
                self._hearing.set()
                self._tell_listeners()  # Of whatever was committed while nobody listened.
                await locks.keep_alive(self.server, connection, partial(self._set_time, connection))
            await asyncio.sleep(RETRY_SECONDS)

    async def _set_time(self, connection: asyncpg.Connection) -> None:
        now = await connection.fetchval(f"SELECT {NOW}")
        if isinstance(self.clock, ServerClock):
            self.clock.set(now)

    def _tell_listeners(self) -> None:
        for listener in self._listeners:
            listener()


async def _in_snapshot[T](
    pool: asyncpg.Pool, look: Callable[[asyncpg.Connection], Awaitable[T]]
) -> T:
    try:
        async with pool.acquire(timeout=STATEMENT_SECONDS) as connection:
            try:
                await connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
                return await look(connection)
            finally:
                await _end_snapshot(connection)
    except Exception as error:
        if is_fault(error):
            raise unavailable(error) from error
        raise


async def _end_snapshot(connection: asyncpg.Connection) -> None:
    """What was read stands, and so does the view's own error, even if this fails."""
    try:
        await connection.execute("ROLLBACK")
    except BaseException as error:
        with contextlib.suppress(asyncpg.InterfaceError):
            connection.terminate()
        if not isinstance(error, Exception):
            raise
