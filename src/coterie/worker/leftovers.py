"""Commits what a task left in its worktree when no run of its own was there to do it."""

import asyncio
import contextlib
import logging
from weakref import WeakValueDictionary

from coterie.actions.core import Core
from coterie.domain.events import Event
from coterie.domain.tasks import Task
from coterie.store.feed import News
from coterie.tasks.rows import find_task
from coterie.tools.worktrees import finish
from coterie.tools.worktrees.state import load


class Leftovers:
    """A stop, a limit or a parking settles a task from outside, so its run cannot wrap up."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def in_use(self, task: Task) -> contextlib.AbstractAsyncContextManager[None]:
        """Held by a run until its processes are gone."""
        return self._lock(task.id) if task.spec.worktree else contextlib.nullcontext()

    async def run(self) -> None:
        ended: asyncio.Queue[str] = asyncio.Queue()

        def notice(news: News) -> None:
            status = news.data["status"] if isinstance(news, Event) and news.type == "task" else ""
            if news.task_id and status in ("failed", "cancelled"):
                ended.put_nowait(news.task_id)

        with self._core.feed.listening(None, notice):
            for state in self._core.home.worktrees.glob("*.state"):
                ended.put_nowait(state.stem)
            while True:
                task_id = await ended.get()
                try:
                    await self._collect(task_id)
                except Exception as error:
                    logging.getLogger(__name__).warning("The worktree of %s: %s", task_id, error)

    async def _collect(self, task_id: str) -> None:
        folder = self._core.home.worktrees / task_id
        worktree = await load(folder)
        if worktree and not worktree.finished and await self._settled(task_id):
            async with self._lock(task_id):
                if await self._settled(task_id):
                    await finish(folder)

    async def _settled(self, task_id: str) -> bool:
        task = await self._core.db.read(lambda db: find_task(db, task_id))
        return bool(task and task.status.settled)

    def _lock(self, task_id: str) -> asyncio.Lock:
        return self._locks.setdefault(task_id, asyncio.Lock())
