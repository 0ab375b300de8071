"""Shows on the platform that a message is being worked on."""

import asyncio
from contextlib import suppress
from functools import partial

from coterie.actions.core import Core
from coterie.chats.connector import Connector, Place, PlatformError
from coterie.domain.events import Event
from coterie.store.database import Reader
from coterie.store.feed import News
from coterie.tasks.rows import select_tasks
from coterie.threads.threads import get_thread

MESSAGE_LABEL = "chat_message"  # On a task: the platform's id of the message that asked for it.


class Progress:
    def __init__(self, core: Core, name: str, connector: Connector) -> None:
        self._core = core
        self._name = name
        self._connector = connector
        self._wanted: asyncio.Queue[str] = asyncio.Queue()
        self._watched: dict[str, asyncio.Event] = {}

    def watch(self, thread_id: str) -> None:
        """Follow a thread until nothing in it is unsettled."""
        self._wanted.put_nowait(thread_id)

    async def run(self) -> None:
        sql = (
            "SELECT DISTINCT thread_id FROM tasks WHERE settled_at IS NULL"
            " AND (SELECT connector FROM threads WHERE threads.id = tasks.thread_id) = ?"
        )
        for thread_id in await self._core.db.scan(lambda db: db.column(sql, self._name)):
            self.watch(thread_id)
        async with asyncio.TaskGroup() as group:
            while True:
                thread_id = await self._wanted.get()
                if thread_id not in self._watched:
                    self._watched[thread_id] = asyncio.Event()
                    group.create_task(self._follow(thread_id, group))
                self._watched[thread_id].set()

    async def _follow(self, thread_id: str, group: asyncio.TaskGroup) -> None:
        changed = self._watched[thread_id]

        def notice(news: News) -> None:
            if isinstance(news, Event) and news.type == "task":
                changed.set()

        thread = await self._core.db.read(lambda db: get_thread(db, thread_id))
        place = Place(*thread.address.split(":", 2)[1:])
        shown, showing, unsettled = None, None, True
        with self._core.feed.listening(thread_id, notice):
            while unsettled or changed.is_set():
                await changed.wait()
                changed.clear()
                unsettled, message_id = await self._core.db.read(partial(_work, thread=thread_id))
                if message_id != shown:
                    if showing:
                        showing.cancel()
                    shown = message_id
                    showing = group.create_task(self._show(place, shown)) if shown else None
        del self._watched[thread_id]

    async def _show(self, place: Place, message_id: str) -> None:
        while True:
            with suppress(PlatformError):
                return await self._connector.show_working(place, message_id)
            await self._core.clock.sleep(30)


def _work(db: Reader, thread: str) -> tuple[bool, str | None]:
    """Whether anything is unsettled, and which message is being worked on rather than waiting."""
    unsettled = "thread_id = ? AND settled_at IS NULL"
    active = db.value(
        f"SELECT root_id FROM tasks WHERE {unsettled} AND status != 'waiting' ORDER BY seq LIMIT 1",
        thread,
    )
    if active is None:
        return bool(db.value(f"SELECT 1 FROM tasks WHERE {unsettled} LIMIT 1", thread)), None
    asked = select_tasks(db, "id = ? AND settled_at IS NULL", active)
    return True, asked[0].spec.labels.get(MESSAGE_LABEL) if asked else None
