"""The way in for every transaction that may change a task."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from coterie.domain.events import Event
from coterie.domain.tasks import Task
from coterie.store.database import Commit, Database, Reader, Tx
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
        self._awaited: dict[str, list[asyncio.Event]] = {}  # By task.

    def write[T](self, change: Callable[[Tx], T], commit: Commit = Commit.NOW) -> Awaitable[T]:
        def with_consequences(tx: Tx) -> T:
            result = change(tx)
            observed = 0
            for task in tx.changed:  # Grows as observers and claims change more tasks.
                # Observers see every change first, since any task among them may be claimed.
                while observed < len(tx.changed):
                    for observer in self.observers:
                        observer(tx, tx.changed[observed])
                    observed += 1
                if task.outcome and task.id in self._awaited:
                    tx.after(partial(self._wake, task.id))  # Sooner than by way of the feed.
                if self.dispatcher:
                    for task_id in next_in_line(tx, task):
                        self.dispatcher(tx, task_id)
            return result

        return self._db.write(with_consequences, commit)

    async def settled(self, task_id: str) -> Task:
        """The task, once it has an outcome."""

        def view(db: Reader) -> Task | None:
            task = get_task(db, task_id)
            return task if task.outcome else None

        return await self.once_settled(task_id, view)

    async def once_settled[T](self, task_id: str, view: Callable[[Reader], T | None]) -> T:
        """What `view` finds, which is None for as long as the task has no outcome."""
        changed = asyncio.Event()

        def notice(news: News) -> None:
            if isinstance(news, Event) and news.task_id == task_id and settles(news):
                changed.set()

        self._awaited.setdefault(task_id, []).append(changed)
        try:
            with self._feed.listening(task_id, notice):
                while (found := await self._db.read(view)) is None:
                    await changed.wait()
                    changed.clear()
            return found
        finally:
            self._awaited[task_id].remove(changed)
            if not self._awaited[task_id]:
                del self._awaited[task_id]

    def _wake(self, task_id: str, committed: bool) -> None:
        for changed in self._awaited.get(task_id, ()):
            changed.set()


def settles(event: Event) -> bool:
    return event.type == "task" and event.data["status"] in ("done", "failed", "cancelled")
