import asyncio
from contextlib import AsyncExitStack

import msgspec
import pytest

from coterie.chats.connector import Part, Place, Pressed
from coterie.chats.listening import keep_listening
from coterie.chats.platforms import installed
from coterie.domain.errors import Unavailable
from coterie.domain.settings import ChannelSettings
from tests.fakes.chat import until
from tests.support.clock import FakeClock


class Bench:
    """A connector on its fake platform, with a host that only remembers."""

    def __init__(self, fake):
        self.fake = fake
        self.clock = fake.clock
        self.env = dict(fake.env)
        self.messages = []
        self.presses = []
        self.problems = []
        self.identity = None
        self.state = ""
        self.storage_works = True
        self.pressed = Pressed("Approved.", closed=True)
        self.connector = None

    def secret(self, variable):
        return self.env[variable]

    async def connected(self, identity):
        self.identity = identity

    async def receive(self, message):
        if not self.storage_works:
            raise Unavailable("The disk is full.")
        self.messages.append(message)

    async def press(self, message):
        self.presses.append(message)
        return self.pressed

    async def load(self):
        return self.state

    async def save(self, state):
        self.state = state

    async def _failed(self, problem):
        self.identity = None
        self.problems.append(problem)

    async def start(self):
        settings = msgspec.convert(self.fake.channel, ChannelSettings)
        self.connector = installed()[settings.type].load()(settings, self)
        self._task = asyncio.create_task(keep_listening(self.connector, self.clock, self._failed))

    async def stop(self):
        if self.connector:
            self._task.cancel()
            await asyncio.gather(self._task, return_exceptions=True)
            await self.connector.close()
            self.connector = self.identity = None

    async def heard(self, count=1):
        await until(lambda: len(self.messages) >= count)
        return self.messages[count - 1]

    async def greet(self):
        """Start, and have the owner write first, as WhatsApp and Telegram require."""
        await self.start()
        self.fake.say("hello")
        return await self.heard()

    def part(self, text="", place=None, key="k", **more):
        return Part(key=key, place=place or Place(self.fake.direct), text=text, **more)

    async def send(self, markdown="", *arguments, **more):
        for piece in self.connector.split(markdown) if markdown else [""]:
            part = self.part(piece, *arguments, **more)
            await self.connector.pace(part)
            await self.connector.send(part)


@pytest.fixture
async def bench_for():
    async with AsyncExitStack() as stack:

        def make(platform):
            bench = Bench(stack.enter_context(platform(FakeClock(auto=True))))
            stack.push_async_callback(bench.stop)
            return bench

        yield make
