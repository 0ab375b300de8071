"""Hands the ids of ready tasks to workers through PgQueuer.

A job is only a hint. The claim decides, in our own tables, so a stale job does nothing, and a
worker's sweep finds a task whose job went missing.
"""

import asyncio
import contextlib
import logging
import uuid
from collections.abc import Sequence
from datetime import timedelta
from functools import partial

import asyncpg
from pgqueuer.adapters.drivers.asyncpg import AsyncpgDriver
from pgqueuer.domain.models import Job
from pgqueuer.domain.types import QueueEntrypoint, QueueManagerId
from pgqueuer.ports.repository import EntrypointExecutionParameter
from pgqueuer.queries import Queries

from coterie.actions.cluster import Claimer
from coterie.domain.errors import Unavailable
from coterie.store.database import Tx
from coterie.store.postgres import locks
from coterie.store.postgres.connections import RETRY_SECONDS
from coterie.store.postgres.database import PostgresDatabase
from coterie.tasks import leases
from coterie.tasks.engine import Engine

# Small, so that a burst is spread over the workers.
_BATCH = 8
_LOG_SECONDS = 30
_TOP_PRIORITY = 2**29


class TaskQueue:
    def __init__(self, db: PostgresDatabase, engine: Engine) -> None:
        self._db = db
        self._engine = engine

    def install(self, tx: Tx) -> None:
        table = _queries(None).qbe.settings.queue_table
        if not tx.value("SELECT to_regclass(?) IS NOT NULL", table):
            self._db.writer.wait(lambda connection: _queries(connection).install())

    def offer(self, tx: Tx, task_id: str) -> None:
        """The engine's dispatcher. The job commits with the change that made the task ready."""
        sql = f"SELECT pin, priority, epoch, depth FROM tasks WHERE id = ? AND {leases.CLAIMABLE}"
        for pin, priority, epoch, depth in tx.rows(sql, task_id):
            # What is under way goes ahead of what is new.
            rank = 2 * max(-_TOP_PRIORITY, min(priority, _TOP_PRIORITY)) + bool(epoch or depth)
            self._db.writer.wait(partial(_enqueue, _entrypoint(pin), task_id, epoch, rank))

    async def feed(self, worker: Claimer, labels: Sequence[str]) -> None:
        """Until cancelled, and through restarts of the server."""
        while True:
            try:
                async with locks.session(self._db.server) as connection:
                    await self._feed(connection, worker, labels)
            except Unavailable:
                pass  # The worker's upkeep meets the same fault, and logs it.
            except Exception:
                logging.getLogger(__name__).exception("Taking tasks from the queue failed")
            await asyncio.sleep(RETRY_SECONDS)

    async def trim_log(self) -> None:
        """Until cancelled. PgQueuer logs each job, and `runs` already tells the same."""
        sql = f"DELETE FROM {_queries(None).qbe.settings.queue_table_log}"
        while True:
            await asyncio.sleep(_LOG_SECONDS)
            async with locks.session(self._db.server) as connection:
                await connection.execute(sql)

    async def _feed(
        self, connection: asyncpg.Connection, worker: Claimer, labels: Sequence[str]
    ) -> None:
        # Not `QueueManager`: its batches cannot follow the room that the worker has left.
        queries, stall = _queries(connection), self._db.server.stall_seconds
        await queries.upgrade()
        changed = asyncio.Event()
        await queries.driver.add_listener(queries.qbe.settings.channel, lambda _: changed.set())
        unlimited = EntrypointExecutionParameter(concurrency_limit=0)
        dequeue = partial(
            queries.dequeue,
            entrypoints={_entrypoint(pin): unlimited for pin in (None, *labels)},
            queue_manager_id=QueueManagerId(uuid.uuid4()),
            global_concurrency_limit=None,
            heartbeat_timeout=timedelta(seconds=stall),
        )
        while True:
            changed.clear()
            worker.freed.clear()
            if worker.room <= 0:
                await connection.execute("SELECT 1")
                awaited = worker.freed
            elif jobs := await dequeue(batch_size=min(worker.room, _BATCH)):
                await self._engine.write(partial(self._claim, worker, jobs))
                continue
            else:
                awaited = changed
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(stall / 4):
                    await awaited.wait()

    def _claim(self, worker: Claimer, jobs: Sequence[Job], tx: Tx) -> None:
        self._db.writer.wait(
            lambda connection: _queries(connection).log_jobs(
                [(job, "successful", None) for job in jobs]
            )
        )
        for job in jobs:
            if not worker.claim(tx, task_id := (job.payload or b"").decode()):
                self.offer(tx, task_id)


async def _enqueue(
    entrypoint: str, task_id: str, epoch: int, rank: int, connection: asyncpg.Connection
) -> None:
    await _queries(connection).enqueue(
        entrypoint, task_id.encode(), rank, dedupe_key=f"{task_id}/{epoch}", on_conflict="skip"
    )


def _queries(connection: asyncpg.Connection) -> Queries:
    return Queries(AsyncpgDriver(connection))


def _entrypoint(pin: str | None) -> QueueEntrypoint:
    return QueueEntrypoint(f"task@{pin}" if pin else "task")
