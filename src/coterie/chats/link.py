"""One entry of `channels` while it runs: the host of its connector."""

import asyncio
import logging
import math
import socket
from contextlib import suppress

from coterie.actions.core import Core
from coterie.chats.connector import Connector, Incoming, Pressed
from coterie.chats.courier import Courier
from coterie.chats.gateway import Gateway
from coterie.chats.listening import describe, keep_listening
from coterie.chats.outbox import check_holder
from coterie.chats.platforms import installed
from coterie.chats.progress import Progress
from coterie.domain.errors import Invalid, LeaseLost, Unavailable
from coterie.domain.ids import random_id
from coterie.domain.settings import ChannelSettings
from coterie.queries.channels import State
from coterie.store.database import Tx
from coterie.store.events import emit

log = logging.getLogger(__name__)

LEASE_SECONDS = 30
_RENEW_SECONDS = 10


class Link:
    """Implements `Host`. Of the servers on one database, the holder of a lease runs it."""

    def __init__(self, core: Core, name: str, settings: ChannelSettings) -> None:
        self.clock = core.clock
        self._core = core
        self._name = name
        self._settings = settings
        # The same after a restart, which therefore need not wait for the lease to end.
        self._holder = f"{socket.gethostname()}:{core.home.root}"
        self._health: tuple[State, str] | None = None

    async def run(self) -> None:
        if cluster := self._core.cluster:
            # The cluster chooses who runs it, and the row only shuts out the one before.
            self._holder += f":{random_id('p')}"
            await cluster.alone(f"channel {self._name}", self._hold)
        else:
            await self._hold()

    async def _hold(self) -> None:
        try:
            while True:
                try:
                    if await self._core.db.write(self._claim):
                        await self._serve()
                except* LeaseLost:
                    log.warning("Another server has taken over the channel %s", self._name)
                except* Exception as errors:
                    await self._report("failing", describe(errors.exceptions[0]))
                await self.clock.sleep(_RENEW_SECONDS)
        finally:
            with suppress(Unavailable):
                await self._core.db.write(self._release)

    async def _serve(self) -> None:
        factory = await asyncio.to_thread(lambda: installed()[self._settings.type].load())
        connector = factory(self._settings, self)
        try:
            await self._operate(connector)
        finally:
            await connector.close()

    async def _operate(self, connector: Connector) -> None:
        core, name = self._core, self._name
        self._gateway = Gateway(core, name, connector)
        self._progress = Progress(core, name, connector)
        self._courier = Courier(name, self._holder, connector, core.db, self.clock)

        async def failed(problem: str) -> None:
            self._courier.online.clear()
            await self._report("failing", problem)

        with core.feed.listening(None, self._courier.notice):
            async with asyncio.TaskGroup() as parts:
                parts.create_task(keep_listening(connector, self.clock, failed))
                parts.create_task(self._courier.run())
                parts.create_task(self._progress.run())
                while True:
                    await self.clock.sleep(_RENEW_SECONDS)
                    with suppress(Unavailable):
                        await core.db.write(self._renew)

    def secret(self, variable: str | None) -> str:
        if value := (self._core.settings.secrets.get(variable or "") or "").strip():
            return value
        raise Invalid(f"{variable} is not set. Put it in {self._core.home.env}.")

    async def connected(self, identity: str) -> None:
        await self._report("connected", identity)
        self._courier.online.set()

    async def receive(self, message: Incoming) -> None:
        if thread_id := await self._gateway.receive(message):
            self._progress.watch(thread_id)

    async def press(self, message: Incoming) -> Pressed:
        return await self._gateway.press(message)

    async def load(self) -> str:
        sql = "SELECT state FROM connectors WHERE name = ?"
        return await self._core.db.read(lambda db: str(db.value(sql, self._name)))

    async def save(self, state: str) -> None:
        await self._core.db.write(lambda tx: self._set(tx, state=state))

    async def _report(self, status: State, detail: str) -> None:
        detail = self._core.settings.secrets.redact(detail)
        if self._health == (status, detail):
            return
        level = logging.WARNING if status == "failing" else logging.INFO
        log.log(level, "Channel %s is %s: %s", self._name, status, detail)

        def store(tx: Tx) -> None:
            self._set(tx, status=status, detail=detail, changed_at=tx.now)
            emit(tx, "channel", {"name": self._name, "state": status})

        with suppress(Unavailable):
            await self._core.db.write(store)
            self._health = status, detail

    def _claim(self, tx: Tx) -> bool:
        over_before = math.inf if self._core.cluster else tx.now
        if not tx.rows(
            "INSERT INTO connectors (name, holder, lease_until, status, detail, changed_at)"
            " VALUES (?, ?, ?, 'connecting', '', ?) ON CONFLICT (name) DO UPDATE"
            " SET holder = excluded.holder, lease_until = excluded.lease_until"
            " WHERE connectors.holder = excluded.holder OR connectors.lease_until < ? RETURNING 1",
            *(self._name, self._holder, tx.now + LEASE_SECONDS, tx.now, over_before),
        ):
            self._health = None
            return False
        if self._health is None:
            self._set(tx, status="connecting", detail="", changed_at=tx.now)
        return True

    def _renew(self, tx: Tx) -> None:
        check_holder(tx, self._name, self._holder)
        self._set(tx, lease_until=tx.now + LEASE_SECONDS)

    def _release(self, tx: Tx) -> None:
        self._set(tx, lease_until=0.0)

    def _set(self, tx: Tx, **columns: object) -> None:
        tx.execute(
            f"UPDATE connectors SET {' = ?, '.join(columns)} = ? WHERE name = ? AND holder = ?",
            *(*columns.values(), self._name, self._holder),
        )
