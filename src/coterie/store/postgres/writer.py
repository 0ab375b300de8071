"""Group commit under one advisory lock.

The lock is held until the commit is visible. So transactions run one after another across all
processes, and event ids appear in order.
"""

import asyncio
import contextlib
import itertools
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

import asyncpg

from coterie.domain.clock import Clock
from coterie.domain.errors import Unavailable
from coterie.store.database import SHUTTING_DOWN, Row, Run, Tx
from coterie.store.postgres.bridge import drive, fetch, wait
from coterie.store.postgres.clock import NOW, ServerClock
from coterie.store.postgres.connections import Server, is_fault, unavailable
from coterie.store.postgres.statements import Statements

EVENTS = "coterie_events"
LIVE = "coterie_live"
WRITE_LOCK = 0x636F7465
_LOCK_WAIT_SECONDS = 30
# Each change is a subtransaction, and PostgreSQL slows down past 64 of those.
_BATCH = 48
_TURN_SECONDS = 0.1
_GATHER_SECONDS = 0.03
# The idle timeout does not see a client that froze between the messages of one statement.
_END_FROZEN_HOLDER = f"""
    SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND granted AND classid = 0 AND objid = {WRITE_LOCK}
    AND objsubid = 1 AND datname = current_database() AND wait_event_type = 'Client'
    AND state_change < clock_timestamp() - make_interval(secs => $1)
"""


@dataclass(slots=True)
class _Write:
    change: Callable[[Tx], Any]
    future: asyncio.Future[Any]
    tx: Tx | None = None
    result: Any = None

    def end(self, error: Exception | None = None) -> None:
        if self.tx:
            self.tx.finish(committed=error is None)
        if self.future.done():
            return
        if error:
            self.future.set_exception(error)
        else:
            self.future.set_result(self.result)


class _Tx(Tx):
    def __init__(self, run: Run, hold: Callable[[str, Sequence[Any]], None], now: float) -> None:
        super().__init__(run, "postgres", now)
        self._hold = hold

    def execute(self, sql: str, *arguments: Any) -> None:
        self._hold(sql, arguments)


class Writer:
    def __init__(self, server: Server, clock: Clock, on_events: Callable[[], None]) -> None:
        self.connection: asyncpg.Connection = None
        self._statements = Statements(None)
        self._server = server
        self._clock = clock
        self._on_events = on_events
        self._queue: deque[_Write] = deque()
        self._applied: list[_Write] = []
        self._live: list[Callable[[], Sequence[str]]] = []
        self._fault: Exception | None = None
        self._wake = asyncio.Event()
        self._closing = False
        self._writing = asyncio.create_task(self._write_batches())

    def write[T](self, change: Callable[[Tx], T]) -> asyncio.Future[T]:
        if self._closing:
            raise Unavailable(SHUTTING_DOWN)
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._queue.append(_Write(change, future))
        self._wake.set()
        return future

    def broadcast(self, payloads: Callable[[], Sequence[str]]) -> None:
        """Notify soon, and ahead of every later write, so that a reply precedes its end."""
        self._live.append(payloads)
        asyncio.get_running_loop().call_later(_GATHER_SECONDS, self._wake.set)

    async def close(self) -> None:
        self._closing = True
        self._wake.set()
        await self._writing
        self._disconnect()

    async def _write_batches(self) -> None:
        while self._queue or not self._closing:
            if not self._queue:
                await self._wake.wait()
            self._wake.clear()
            try:
                await self._write_batch()
            except Exception as error:
                self._abandon(unavailable(error) if is_fault(error) else error)

    async def _write_batch(self) -> None:
        waiting = len(self._queue)
        live, self._live = self._live, []
        payloads = [payload for take in live for payload in take()]
        if not (waiting or payloads):
            return
        if self.connection is None or self.connection.is_closed():
            self.connection = await self._server.connect(
                idle_in_transaction_session_timeout=self._server.stall,
                lock_timeout=f"{round(self._server.stall_seconds * 250)}ms",
                # Unlike an index scan, it never marks the many dead rows of `tasks` as dead.
                enable_bitmapscan="off",
            )
            self._statements = Statements(self.connection)
        if payloads:
            sql = f"SELECT pg_notify('{LIVE}', payload) FROM unnest($1::text[]) payload"
            await self.connection.execute(sql, payloads)
        if not waiting:
            return
        await self._begin()
        turn_ends = time.monotonic() + _TURN_SECONDS
        numbers = itertools.count(1)

        def goes_on() -> bool:
            taken = next(numbers)
            # One that came later must not overtake the live pieces that came before it.
            overtakes = taken >= waiting and self._live
            spent = taken >= _BATCH or time.monotonic() > turn_ends
            return bool(self._queue) and not (overtakes or spent)

        while await self._apply(self._queue.popleft(), goes_on):
            pass
        applied, self._applied = self._applied, []
        for write in applied:
            write.end()
        if _emitted(applied):
            self._on_events()

    async def _begin(self) -> None:
        deadline = time.monotonic() + _LOCK_WAIT_SECONDS
        while True:
            await self.connection.execute("BEGIN ISOLATION LEVEL READ COMMITTED")
            try:
                sql = f"SELECT {NOW} FROM pg_advisory_xact_lock({WRITE_LOCK})"
                now = await self.connection.fetchval(sql)
                break
            except asyncpg.LockNotAvailableError:
                if time.monotonic() > deadline:
                    raise
            await self.connection.execute("ROLLBACK")
            with contextlib.suppress(asyncpg.InsufficientPrivilegeError):
                await self.connection.execute(_END_FROZEN_HOLDER, self._server.stall_seconds)
        if isinstance(self._clock, ServerClock):
            self._clock.set(now)

    async def _apply(self, write: _Write, goes_on: Callable[[], bool]) -> bool:
        """False once the transaction is over.

        A change's last statements travel with the commit, or with the next change's savepoint.
        """
        self._applied.append(write)
        write.tx = _Tx(self._run, self._hold, self._clock.now())
        self._fault = None

        def change(tx: Tx) -> bool:
            write.result = write.change(tx)
            if self._fault:  # The change caught it, but PostgreSQL would not commit.
                raise self._fault
            more = goes_on()
            self._wait(self._statements.send("SAVEPOINT change" if more else self._commit()))
            return more

        try:
            return await drive(change, write.tx)
        except Exception as error:
            if self._fault and is_fault(self._fault):
                raise self._fault from None
            self._applied.pop().end(error)
        self._statements.discard()
        if not self._applied:
            await self._statements.send("ROLLBACK")
            return False
        await self._statements.send("ROLLBACK TO change", self._commit())
        return False

    def _commit(self) -> str:
        return f"NOTIFY {EVENTS}; COMMIT" if _emitted(self._applied) else "COMMIT"

    def _run(self, sql: str, arguments: Sequence[Any]) -> list[Row]:
        return self.wait(lambda connection: fetch(connection, sql, arguments))

    def _hold(self, sql: str, arguments: Sequence[Any]) -> None:
        self._wait(self._statements.execute(sql, arguments))

    def wait[T](self, work: Callable[[asyncpg.Connection], Awaitable[T]]) -> T:
        """From inside a change: await `work` on the connection of its transaction."""
        self._wait(self._statements.send())
        return self._wait(work(self.connection))

    def _wait[T](self, step: Awaitable[T]) -> T:
        try:
            return wait(step)
        except Exception as error:
            self._fault = self._fault or error
            raise

    def _abandon(self, error: Exception) -> None:
        """Those still in line fail too, or each would wait out its own attempt to connect."""
        self._disconnect()
        failed = [*self._applied, *self._queue]
        self._applied, self._queue = [], deque()
        for write in failed:
            write.end(error)

    def _disconnect(self) -> None:
        if self.connection:
            self.connection.terminate()


def _emitted(writes: Sequence[_Write]) -> bool:
    return any(write.tx and write.tx.emitted for write in writes)
