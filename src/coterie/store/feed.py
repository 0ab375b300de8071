"""Hands committed events, and live pieces of replies, to this process's watchers."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import contextmanager
from functools import partial

from coterie.domain.errors import Unavailable
from coterie.domain.events import Event, Live
from coterie.store.database import Database
from coterie.store.events import PAGE, events_after

News = Event | Live
Listener = Callable[[News], None]

_LIVE_BACKLOG = 10_000


class Feed:
    """A topic is the id of a task, a root task or a thread. None is everything."""

    def __init__(self, db: Database, cursor: int) -> None:
        self.cursor = cursor
        self.relay: Callable[[Live], None] | None = None  # To the feeds of other processes.
        self._db = db
        self._held: list[Live] = []
        self._listeners: dict[str | None, list[Listener]] = {}
        self._stale = asyncio.Event()
        db.on_events(self._stale.set)
        self._pumping = asyncio.create_task(self._pump())

    def close(self) -> None:
        self._pumping.cancel()

    def publish(self, piece: Live) -> None:
        if self.relay:
            self.relay(piece)
        self.receive(piece)

    def receive(self, piece: Live) -> None:
        """Events come the long way, through storage, so a piece waits for those before it."""
        if piece.after > self.cursor:
            self._held.append(piece)
        else:
            self._tell(piece)

    def _tell(self, news: News) -> None:
        for topic in {None, news.task_id, news.root_id, news.thread_id}:
            for listener in tuple(self._listeners.get(topic, ())):
                try:
                    listener(news)
                except Exception:
                    logging.getLogger(__name__).exception("A listener failed")

    @contextmanager
    def listening(self, topic: str | None, listener: Listener) -> Iterator[None]:
        self._listeners.setdefault(topic, []).append(listener)
        try:
            yield
        finally:
            self._listeners[topic].remove(listener)
            if not self._listeners[topic]:
                del self._listeners[topic]

    @contextmanager
    def subscribe(self, topic: str | None) -> Iterator[asyncio.Queue[News]]:
        """Everything from now on. A reader that falls far behind misses live pieces only."""
        queue: asyncio.Queue[News] = asyncio.Queue()

        def put(news: News) -> None:
            if isinstance(news, Event) or queue.qsize() < _LIVE_BACKLOG:
                queue.put_nowait(news)

        with self.listening(topic, put):
            yield queue

    async def follow(self, thread_id: str | None, cursor: int) -> AsyncGenerator[News]:
        """A thread's events after `cursor`, each once and in order, then its news as it comes."""
        with self.subscribe(thread_id) as queue:
            while page := await self._db.read(
                partial(events_after, cursor=cursor, thread_id=thread_id)
            ):
                cursor = page[-1].id
                for event in page:
                    yield event
            while True:
                news = await queue.get()
                if isinstance(news, Live) or news.id > cursor:
                    yield news

    async def _pump(self) -> None:
        while True:
            await self._stale.wait()
            self._stale.clear()
            try:
                page = await self._db.read(partial(events_after, cursor=self.cursor))
            except Unavailable:
                await asyncio.sleep(1)
                self._stale.set()
                continue
            for event in page:
                self.cursor = event.id
                self._tell(event)
                held, self._held = self._held, []
                for piece in held:
                    self.receive(piece)
            if len(page) == PAGE:
                self._stale.set()
                await asyncio.sleep(0)
