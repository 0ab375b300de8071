"""What a process does, beyond storing, to be one of several."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable

from coterie.actions.cluster import Claimer
from coterie.config.live import LiveSettings
from coterie.store.database import Tx
from coterie.store.feed import Feed
from coterie.store.postgres import locks
from coterie.store.postgres.database import PostgresDatabase
from coterie.store.postgres.live import LiveRelay
from coterie.system.background import in_background
from coterie.tasks.engine import Engine
from coterie.worker.cluster.pins import Pins
from coterie.worker.cluster.queue import TaskQueue


class Membership:
    """Implements `Cluster`."""

    def __init__(self, db: PostgresDatabase, engine: Engine, settings: LiveSettings) -> None:
        self._db = db
        self._engine = engine
        self._pins = Pins(settings)
        self._queue = TaskQueue(db, engine)
        self.labels = self._pins.labels

    async def alone(self, duty: str, work: Callable[[], Awaitable[None]]) -> None:
        await locks.alone(self._db.server, duty, work)

    @contextlib.asynccontextmanager
    async def joined(self, feed: Feed) -> AsyncIterator[None]:
        await self._db.write(self._queue.install)
        self._engine.observers.append(self._pins)
        self._engine.dispatcher = self._queue.offer
        feed.relay = LiveRelay(self._db, feed).send
        try:
            yield
        finally:
            feed.relay = None

    @contextlib.asynccontextmanager
    async def working(self, worker: Claimer) -> AsyncIterator[None]:
        parts = [locks.show_labels(self._db.server, self.labels), self._pins.watch(self._db)]
        if worker.adopted_only:

            def claim_or_offer(tx: Tx, task_id: str) -> None:
                if not worker.claim(tx, task_id):
                    self._queue.offer(tx, task_id)

            self._engine.dispatcher = claim_or_offer
        else:
            parts += [self._queue.feed(worker, self.labels), self._queue.trim_log()]
        async with in_background(parts):
            yield
