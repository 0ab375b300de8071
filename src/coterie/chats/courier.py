"""Carries one connector's outbox to its platform: in order at each address, however long it takes.

A part is marked before it is sent and again after. One that is found half-marked, after an
unclear answer or a crash, is looked for on the platform. Where that cannot be done, a reply is
sent once more and a home report is not, and the delivery ends as `unconfirmed`. A send that a
crash cut short may never have left, so it is not counted as one of a reply's two tries.
"""

import asyncio
import logging
from collections import Counter
from collections.abc import Coroutine
from functools import partial
from typing import Any

from msgspec.structs import replace

from coterie.actions.homes import HOME_KINDS
from coterie.chats import outbox
from coterie.chats.connector import Button, Connector, NotSent, Part, Place, Refused, Unconfirmed
from coterie.chats.listening import describe
from coterie.chats.outbox import Delivery
from coterie.chats.requests import present
from coterie.domain.clock import Clock
from coterie.domain.errors import LeaseLost, NotFound, Unavailable
from coterie.domain.events import Event
from coterie.domain.files import FileRef
from coterie.domain.threads import RUNTIME, Post
from coterie.store.database import Database, Reader
from coterie.store.feed import News
from coterie.store.files import load_file
from coterie.system.background import backoff
from coterie.threads.messages import find_post, post

log = logging.getLogger(__name__)

_LANDING_SECONDS = 2  # A request whose connection broke may still be on its way.
_GRACE_SECONDS = 5
_UNCLEAR_TRIES = 2


class Courier:
    def __init__(
        self, name: str, holder: str, connector: Connector, db: Database, clock: Clock
    ) -> None:
        self.online = asyncio.Event()  # Sending into an outage would only raise doubts.
        self._name = name
        self._holder = holder
        self._connector = connector
        self._db = db
        self._clock = clock
        self._news = asyncio.Event()
        self._posted_in: set[str] = set()  # Threads, which may be any connector's or none's.
        self._lanes: dict[str, asyncio.Event] = {}  # Set when more may have been queued there.
        self._in_flight: set[asyncio.Task[None]] = set()
        self._unclear: Counter[str] = Counter()  # By part: sends that got no clear answer.

    def notice(self, news: News) -> None:
        """Must hear the whole feed from before `run` is called."""
        if isinstance(news, Event) and news.type == "message" and news.thread_id:
            self._posted_in.add(news.thread_id)
            self._news.set()

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as lanes:
                await self._follow(lanes)
        finally:
            # A send that is cut short is in doubt, so a stop waits a little for its answer.
            if self._in_flight:
                await asyncio.wait(self._in_flight, timeout=_GRACE_SECONDS)
            for sending in self._in_flight:
                sending.cancel()

    async def _follow(self, lanes: asyncio.TaskGroup) -> None:
        # No cursor follows the outbox: SQLite gives a deleted row's number to the next one.
        view = partial(outbox.pending_addresses, connector=self._name)
        while True:
            for address in await self._db.read(view):
                if address not in self._lanes:
                    self._lanes[address] = asyncio.Event()
                    lanes.create_task(self._drain(address))
                self._lanes[address].set()
            await self._news.wait()
            self._news.clear()
            threads, self._posted_in = self._posted_in, set()
            view = partial(outbox.addresses_of, connector=self._name, thread_ids=threads)

    async def _drain(self, address: str) -> None:
        more, failures = self._lanes[address], 0
        while more.is_set():
            more.clear()
            try:
                while delivery := await self._db.read(partial(outbox.next_to, address=address)):
                    await self._deliver(delivery)
            except LeaseLost:
                raise
            except Exception as error:
                log.warning("Delivery to %s will be retried: %s", address, describe(error))
                failures += 1
                await self._clock.sleep(backoff(failures))
                more.set()
        del self._lanes[address]

    async def _deliver(self, delivery: Delivery) -> None:
        await self.online.wait()
        message, text, buttons = await self._db.read(partial(self._content, delivery=delivery))
        pieces = await asyncio.to_thread(self._connector.split, text)
        place = Place(*delivery.address.split(":", 2)[1:])
        contents: list[str | FileRef] = [*pieces, *message.files]
        for index, content in list(enumerate(contents))[delivery.parts_done :]:
            part = Part(key=f"{message.id}.{index}", place=place)
            try:
                if isinstance(content, str):
                    last = index == len(pieces) - 1
                    part = replace(part, text=content, buttons=buttons if last else ())
                else:
                    file = await self._db.scan(partial(load_file, file_id=content.id))
                    part = replace(part, file=file)
                await self._carry(delivery, part, resend=message.kind not in HOME_KINDS)
            except (Refused, NotFound) as error:
                log.warning("%s could not be sent to %s: %s", message.id, delivery.address, error)
                if isinstance(content, FileRef):
                    notice = f"{content.name} could not be sent. {error}"
                    await self._tell(message.thread_id, f"unsent/{part.key}", notice)
                delivery.parts_done += 1
                delivery.refusal = str(error)
                await self._save(delivery)
            del self._unclear[part.key]
        doubtful = "sent" if delivery.doubted_part is None else "unconfirmed"
        delivery.status, delivery.problem = "failed" if delivery.refusal else doubtful, ""
        await self._save(delivery)

    def _content(self, db: Reader, delivery: Delivery) -> tuple[Post, str, tuple[Button, ...]]:
        if (message := find_post(db, delivery.message_id)) is None:
            raise NotFound(f"Message {delivery.message_id} is no longer stored.")
        return message, *present(db, message, self._connector.has_buttons)

    async def _carry(self, delivery: Delivery, part: Part, resend: bool) -> None:
        """Return once the delivery is past this part."""
        index, failures = delivery.parts_done, 0
        while delivery.parts_done == index:
            await self.online.wait()
            try:
                if delivery.sending_since is not None:
                    await self._settle_doubt(delivery, part, delivery.sending_since, resend)
                else:
                    await self._connector.pace(part)
                    await self._protected(self._send(delivery, part))
            except (NotSent, Unconfirmed) as error:
                failures += 1
                if delivery.problem != str(error):
                    delivery.problem = str(error)
                    await self._save(delivery)
                asked = error.retry_after if isinstance(error, NotSent) else 0
                await self._clock.sleep(max(backoff(failures), asked))

    async def _send(self, delivery: Delivery, part: Part) -> None:
        delivery.sending_since = self._clock.now()
        await self._save(delivery)
        try:
            await self._connector.send(part)
        except NotSent, Refused:
            delivery.sending_since = None
            await self._save(delivery)
            raise
        except Exception:
            self._unclear[part.key] += 1
            raise
        delivery.sending_since = None
        delivery.parts_done += 1
        await self._save(delivery)

    async def _settle_doubt(
        self, delivery: Delivery, part: Part, since: float, resend: bool
    ) -> None:
        await self._clock.sleep(since + _LANDING_SECONDS - self._clock.now())
        done = await self._connector.find(part, since)
        if done is None:
            done = not resend or self._unclear[part.key] >= _UNCLEAR_TRIES
            delivery.doubted_part = delivery.parts_done
        delivery.parts_done += done
        delivery.sending_since = None
        await self._save(delivery)

    async def _protected(self, send: Coroutine[Any, Any, None]) -> None:
        sending = asyncio.create_task(send)
        self._in_flight.add(sending)
        sending.add_done_callback(self._in_flight.discard)
        await asyncio.shield(sending)

    async def _save(self, delivery: Delivery) -> None:
        # Forgetting a send because the disk was full for a while would repeat it.
        while True:
            try:
                return await self._db.write(
                    partial(outbox.save, delivery=replace(delivery), holder=self._holder)
                )
            except Unavailable:
                await self._clock.sleep(1)

    async def _tell(self, thread_id: str, key: str, text: str) -> None:
        await self._db.write(lambda tx: post(tx, key, thread_id, RUNTIME, text, kind="notice"))
