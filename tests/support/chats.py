"""A whole Coterie in this process, connected to fake chat platforms.

async with chatting(tmp_path, script, tg=(FakeTelegram, {"allow_from": ["42"]})) as team:
    team.chats["tg"].say("Hello")
"""

import asyncio
import contextlib
import time
from dataclasses import replace

from coterie.chats.service import run_chats
from coterie.queries.channels import health
from tests.fakes.provider import FakeProvider
from tests.support.team import Team, eventually, write_home


class FastClock:
    """Runs 100 times as fast, so that back-off and rate limits cost little."""

    def __init__(self):
        self._start = time.time()

    def now(self):
        return self._start + (time.time() - self._start) * 100

    async def sleep(self, seconds):
        await asyncio.sleep(seconds / 100)


class ChatTeam(Team):
    async def start(self):
        await super().start()
        service = asyncio.create_task(run_chats(replace(self.core, clock=self.chat_clock)))
        self._exits.push_async_callback(asyncio.gather, service, return_exceptions=True)
        self._exits.callback(service.cancel)

    async def health(self, name):
        found = await self.core.db.read(lambda db: health(db, self.core.config))
        return next(each for each in found if each.name == name)

    async def in_state(self, name, state):
        async def reached():
            return (found := await self.health(name)).state == state and found

        return await eventually(reached)

    async def deliveries(self):
        return await self.core.db.read(
            lambda db: db.column("SELECT status FROM deliveries ORDER BY seq")
        )

    async def quiet(self):
        """Wait until all that was said is stored, acted on and answered."""
        await eventually(lambda: not any(fake.unacknowledged for fake in self.chats.values()))
        await self.idle()

        async def delivered():
            return "pending" not in await self.deliveries()

        await eventually(delivered)


@contextlib.asynccontextmanager
async def chatting(folder, script=lambda seen: "ok", agents=None, config=None, **channels):
    """A channel is a fake's class and settings to add. Its `owner` is let in unless they say so."""
    clock, chats, entries, secrets = FastClock(), {}, {}, {}
    with contextlib.ExitStack() as fakes:
        for name, (platform, settings) in channels.items():
            fake = chats[name] = fakes.enter_context(platform(clock))
            entries[name] = fake.channel | {"allow_from": [fake.owner]} | settings
            secrets |= fake.env
        model = fakes.enter_context(FakeProvider(script))
        environ = write_home(folder, model, agents, channels=entries, **(config or {}))
        (folder / "home/.env").write_text("".join(f"{k}={v}\n" for k, v in secrets.items()))
        team = ChatTeam(folder, model, environ)
        team.chats, team.chat_clock = chats, clock
        try:
            await team.start()
            yield team
        finally:
            await team.stop()
