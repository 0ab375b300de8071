"""One SQLite file with group commit.

Statements run on the event loop, where they take microseconds and do not compete for the GIL.
What can block, taking the write lock and syncing a commit, runs on the writer thread. The one
exception is a commit in a lull, on a disk that syncs about as fast as a thread wakes and answers.
"""

import asyncio
import contextlib
import os
import time
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import apsw

from coterie.domain.clock import Clock
from coterie.domain.errors import Unavailable
from coterie.store.database import SHUTTING_DOWN, Commit, Reader, Row, Run, Tx
from coterie.store.migrate import migrate

_LOCK_WAIT_MS = 30_000
_LAZY_COMMIT_SECONDS = 0.01
_OTHER_PROCESS_POLL_SECONDS = 0.2  # Most of an idle server's CPU.
_BATCH = 128
_LOG_BYTES = 4_400_000  # A little over the 1,000 pages at which SQLite starts the log afresh.
_FEW_WRITES = 8
_QUICK_COMMIT_SECONDS = 0.0006
_STORAGE_FAULTS = (
    apsw.FullError,
    apsw.IOError,
    apsw.BusyError,
    apsw.ReadOnlyError,
    apsw.CantOpenError,
    apsw.CorruptError,
    apsw.NotADBError,
)


@dataclass(slots=True)
class _Write:
    change: Callable[[Tx], Any]
    future: asyncio.Future[Any]
    commit: Commit
    tx: Tx | None = None
    result: Any = None


class SqliteDatabase:
    def __init__(self, path: Path, clock: Clock, *, lasting: bool = False) -> None:
        """`lasting` spends a few milliseconds now to make a server's first commits quicker."""
        self._path = path
        self._clock = clock
        self._loop = asyncio.get_running_loop()
        path.touch(mode=0o600)
        try:
            self._writer = self._connect()
            self._writer.pragma("journal_mode", "wal")
            self._writer.pragma("synchronous", "full")
            self._writer.pragma("temp_store", "memory")  # Savepoints would spill to a file.
            self._prepare(lasting)
            self._writer.set_busy_timeout(0)
            self._reader = self._connect()
        except _STORAGE_FAULTS as error:
            raise self._unavailable(error) from error
        self._run, self._run_apart = _runner(self._writer), _runner(self._reader)
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="coterie-commit")
        self._queue: list[_Write] = []
        self._applied: list[_Write] = []
        self._wake = asyncio.Event()
        self._lazy_timer: asyncio.TimerHandle | None = None
        self._commit_due = False
        self._commits_are_quick = False
        self._closing = False
        self._busy = False  # A change is running, or the writer's thread may have work.
        self._listeners: list[Callable[[], None]] = []
        self._writing = asyncio.create_task(self._write_batches())
        self._watching = asyncio.create_task(self._watch_other_processes())

    def write[T](self, change: Callable[[Tx], T], commit: Commit = Commit.NOW) -> Awaitable[T]:
        if self._closing:
            raise Unavailable(SHUTTING_DOWN)
        future: asyncio.Future[T] = self._loop.create_future()
        write = _Write(change, future, commit)
        if not (commit is Commit.AFTERWARDS and self._apply_at_once(write)):
            self._queue.append(write)
            self._wake.set()
        return future

    async def read[T](self, view: Callable[[Reader], T]) -> T:
        # Each commit empties the other connection's page cache, but not the writer's own.
        if self._busy or self._applied:
            return self._view(self._reader, self._run_apart, view)
        return self._view(self._writer, self._run, view)

    async def scan[T](self, view: Callable[[Reader], T]) -> T:
        def on_own_connection() -> T:
            with contextlib.closing(self._connect()) as connection:
                return self._view(connection, _runner(connection), view)

        return await asyncio.to_thread(on_own_connection)

    def on_events(self, callback: Callable[[], None]) -> None:
        self._listeners.append(callback)

    async def close(self) -> None:
        self._closing = True
        self._watching.cancel()
        self._hurry()
        await self._writing
        self._thread.shutdown()
        self._reader.close()
        self._writer.close()

    def _connect(self) -> apsw.Connection:
        connection = apsw.Connection(str(self._path), statementcachesize=400)
        connection.set_busy_timeout(_LOCK_WAIT_MS)
        return connection

    def _prepare(self, lasting: bool) -> None:
        self._writer.execute("BEGIN IMMEDIATE")
        migrate(Tx(_runner(self._writer), "sqlite", self._clock.now()))
        if lasting:
            self._lay_out_log()
        self._writer.execute("COMMIT")

    def _lay_out_log(self) -> None:
        """A commit that makes the log file longer syncs its size too, which doubles the time.

        The write lock is held, and SQLite ignores what follows the log's last valid frame.
        """
        with contextlib.suppress(OSError), open(self._writer.filename_wal, "ab") as log:
            log.write(bytes(max(_LOG_BYTES - log.tell(), 0)))
            log.flush()
            os.fsync(log.fileno())

    def _view[T](self, connection: apsw.Connection, run: Run, view: Callable[[Reader], T]) -> T:
        try:
            run("BEGIN", ())
            return view(Reader(run, "sqlite", self._clock.now()))
        except _STORAGE_FAULTS as error:
            raise self._unavailable(error) from error
        finally:
            if connection.in_transaction:
                run("COMMIT", ())

    async def _write_batches(self) -> None:
        while self._queue or self._applied or not self._closing:
            if not self._queue and not self._closing:
                await self._wake.wait()
                await asyncio.sleep(0)  # Replies that have already come in share the commit.
            self._wake.clear()
            self._busy = True
            batch, self._queue = self._queue[:_BATCH], self._queue[_BATCH:]
            try:
                for write in batch:
                    if not self._begin():
                        await self._loop.run_in_executor(self._thread, self._wait_for_lock)
                    self._apply(write)
                if self._commit_due or self._closing:
                    await self._commit_applied(lull=len(batch) <= _FEW_WRITES)
            except apsw.Error as error:
                self._abandon(batch, error)
            self._busy = False

    def _apply_at_once(self, write: _Write) -> bool:
        """False if it has to queue. Otherwise its caller goes on without leaving the CPU."""
        if self._busy or self._queue:
            return False
        self._busy = True
        try:
            if not self._begin():
                return False
            self._apply(write)
        except apsw.Error as error:
            self._abandon([write], error)
        finally:
            self._busy = False
        return True

    def _begin(self) -> bool:
        """False if another process has the write lock."""
        try:
            if not self._writer.in_transaction:
                self._writer.execute("BEGIN IMMEDIATE")
        except apsw.BusyError:
            return False
        return True

    def _wait_for_lock(self) -> None:
        self._writer.set_busy_timeout(_LOCK_WAIT_MS)
        try:
            self._writer.execute("BEGIN IMMEDIATE")
        finally:
            self._writer.set_busy_timeout(0)

    def _apply(self, write: _Write) -> None:
        write.tx = Tx(self._run, "sqlite", self._clock.now())
        shared = bool(self._applied)
        if shared:
            self._writer.execute("SAVEPOINT change")
        try:
            write.result = write.change(write.tx)
        except _STORAGE_FAULTS:
            raise
        except Exception as error:
            self._writer.execute("ROLLBACK TO change; RELEASE change" if shared else "ROLLBACK")
            _fail(write, error)
            return
        if shared:
            self._writer.execute("RELEASE change")
        self._applied.append(write)
        if write.commit is Commit.NOW:
            self._commit_due = True
        elif self._lazy_timer is None:
            self._lazy_timer = self._loop.call_later(_LAZY_COMMIT_SECONDS, self._hurry)
        if write.commit is Commit.AFTERWARDS and not write.future.done():
            write.future.set_result(write.result)

    async def _commit_applied(self, lull: bool) -> None:
        self._forget_deadline()
        if not self._applied:
            return
        if lull and self._commits_are_quick:
            self._commit()
        else:
            await self._loop.run_in_executor(self._thread, self._commit)
        applied, self._applied = self._applied, []
        for write in applied:
            if write.tx:
                write.tx.finish(committed=True)
        # A pass later, so that the runs which just started get their model requests out first.
        self._loop.call_soon(self._report, applied)

    def _report(self, committed: list[_Write]) -> None:
        for write in committed:
            if not write.future.done():
                write.future.set_result(write.result)
        if any(write.tx and write.tx.emitted for write in committed):
            self._tell_listeners()

    def _commit(self) -> None:
        started = time.monotonic()
        self._writer.execute("COMMIT")
        self._commits_are_quick = time.monotonic() - started < _QUICK_COMMIT_SECONDS

    def _hurry(self) -> None:
        self._commit_due = True
        self._wake.set()

    def _forget_deadline(self) -> None:
        self._commit_due = False
        if self._lazy_timer:
            self._lazy_timer.cancel()
            self._lazy_timer = None

    def _abandon(self, batch: list[_Write], error: Exception) -> None:
        """A storage fault can undo the whole shared transaction, so all of it fails."""
        self._forget_deadline()
        if self._writer.in_transaction:
            with contextlib.suppress(apsw.Error):
                self._writer.execute("ROLLBACK")
        applied, self._applied = self._applied, []
        for write in (*applied, *batch):
            _fail(write, self._unavailable(error))

    def _unavailable(self, error: Exception) -> Unavailable:
        return Unavailable(
            f"Cannot use the database {self._path}: {error}. "
            "Check its disk's free space and permissions, or run `coterie doctor`, then try again."
        )

    def _tell_listeners(self) -> None:
        for listener in self._listeners:
            listener()

    async def _watch_other_processes(self) -> None:
        seen = None
        while True:
            await asyncio.sleep(_OTHER_PROCESS_POLL_SECONDS)
            with contextlib.suppress(*_STORAGE_FAULTS):
                version = self._reader.execute("PRAGMA data_version").get
                if version != seen:
                    seen = version
                    self._tell_listeners()


def _runner(connection: apsw.Connection) -> Run:
    execute = connection.cursor().execute

    def run(sql: str, arguments: Sequence[Any]) -> list[Row]:
        rows: list[Any] = execute(sql, arguments).fetchall()
        return rows

    return run


def _fail(write: _Write, error: Exception) -> None:
    if write.tx:
        write.tx.finish(committed=False)
        write.tx = None
    if not write.future.done():
        write.future.set_exception(error)
