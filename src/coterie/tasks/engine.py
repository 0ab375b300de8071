"""The way in for every transaction that may change a task."""

import asyncio
from collections.abc import Awaitable, Callable

from coterie.domain.events import Event
from coterie.domain.tasks import Task
from coterie.store.database import Database, T, Tx
from coterie.store.feed import Feed, News
from coterie.tasks.leases import next_in_line
from coterie.tasks.rows import get_task

Observer = Callable[[Tx, Task], None]
"""Sees each change of status, inside the transaction that makes it."""

Dispatcher = Callable[[Tx, str], object]
"""Gets the id of a task that may now be claimable, inside the transaction that made it so."""


class Engine:
    def __init__(self, db: Database, feed: Feed) -> None:
        self._db = db
        self._feed = feed
        self.observers: list[Observer] = []
        self.dispatcher: Dispatcher | None = None

    def write(self, change: Callable[[Tx], T], *, durable: bool = True) -> Awaitable[T]:
        def with_consequences(tx: Tx) -> T:
            result = change(tx)
            for task in tx.changed:  # Grows as observers and claims change more tasks.
                for observer in self.observers:
                    observer(tx, task)
                if self.dispatcher:
                    for task_id in next_in_line(tx, task):
                        self.dispatcher(tx, task_id)
            return result

        return self._db.write(with_consequences, durable=durable)

    async def settled(self, task_id: str) -> Task:
        """The task, once it has an outcome."""
        changed = asyncio.Event()

        def notice(news: News) -> None:
            if isinstance(news, Event) and news.task_id == task_id and settles(news):
                changed.set()

        with self._feed.listening(task_id, notice):
            while True:
                task = await self._db.read(lambda db: get_task(db, task_id))
                if task.status.settled:
                    return task
                await changed.wait()
                changed.clear()


def settles(event: Event) -> bool:
    return event.type == "task" and event.data["status"] in ("done", "failed", "cancelled")
