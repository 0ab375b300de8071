"""A real server, and the fake provider and platforms around it."""

import asyncio
import contextlib
import json
import os
import secrets
import sys
import time
from collections.abc import AsyncIterator
from pathlib import Path

import aiohttp
import psutil

from bench.processes import START_SECONDS, Failure, Server, free_port
from bench.soak.evidence import Evidence, Post, Sample, Upset
from bench.soak.model import EFFECTS, FACTS, Model
from tests.fakes.provider import FakeProvider
from tests.fakes.slack import FakeSlack
from tests.fakes.telegram import FakeTelegram
from tests.fakes.whatsapp import FakeWhatsApp

# The first of each talks to the agent that needs approvals.
PEOPLE = {"slack": ["U41", "U42", "U43"], "telegram": ["41", "42", "43"], "whatsapp": ["creator"]}


class _Witnessed(list):
    """A platform's posts, each also entered in the evidence as it lands."""

    def __init__(self, platform: str, evidence: Evidence) -> None:
        self._platform, self._evidence = platform, evidence

    def append(self, post) -> None:
        super().append(post)
        place = f"{self._platform}:{post.conversation}"
        self._evidence.posts.append(Post(time.time(), place, post.text))


class World:
    def __init__(self, folder: Path, seed: int, planted: str | None) -> None:
        self.evidence = Evidence()
        self.model = Model(self.evidence, seed, failing=0.06)
        self.provider = FakeProvider(self.model)
        self.chats = {"slack": FakeSlack(), "telegram": FakeTelegram(), "whatsapp": FakeWhatsApp()}
        self.folder, self.workspace = folder, folder / "work"
        self.effects = self.workspace / EFFECTS
        self._listen, self._token = f"127.0.0.1:{free_port()}", secrets.token_hex(16)
        program = ["bench.soak.planted", planted] if planted else ["coterie"]
        self._command = [sys.executable, "-m", *program, "serve", "--listen", self._listen]
        self._life = 0

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with contextlib.AsyncExitStack() as exits:
            exits.callback(self.provider.start().stop)
            for name, chat in self.chats.items():
                chat.posts = _Witnessed(name, self.evidence)
                exits.enter_context(chat)
            self._write_home()
            headers = {"Authorization": f"Bearer {self._token}"}
            self._http = aiohttp.ClientSession(f"http://{self._listen}", headers=headers)
            await exits.enter_async_context(self._http)
            exits.callback(lambda: self._server.kill())
            await self._start()
            yield

    async def call(self, method: str, path: str, body: dict | None = None) -> dict:
        """As a client that repeats a request until it has an answer."""
        async with asyncio.timeout(START_SECONDS):
            while True:
                with contextlib.suppress(aiohttp.ClientError):
                    async with self._http.request(method, path, json=body) as response:
                        if response.status < 300:
                            return await response.json()
                        if response.status != 503:
                            raise Failure(f"{method} {path}: {await response.text()}")
                await asyncio.sleep(0.3)

    async def crash(self, down_seconds: float) -> None:
        """The server alone is killed, as by the kernel: its children are its own concern."""
        start = time.time()
        if self._server.process.poll() is not None:
            self.evidence.complaints.append("died: the server ended by itself")
        self._server.process.kill()
        self._server.process.wait()
        self.evidence.upsets.append(Upset(start - 0.1, time.time() + 0.5, "kill"))
        await asyncio.sleep(down_seconds)
        await self._start()

    def sample(self) -> None:
        self.provider.requests.clear()
        if self._server.process.poll() is None:
            with contextlib.suppress(psutil.Error):
                server = psutil.Process(self._server.process.pid)
                sizes = server.memory_info().rss, server.num_fds()
                self.evidence.samples.append(Sample(time.time(), self._life, *sizes))

    def collect(self) -> None:
        self.evidence.effects = self.effects.read_text().split()
        for fake in (self.provider, *self.chats.values()):
            while fake.rejections:
                self.evidence.complaints.append(f"malformed: {fake.rejections.pop()}")

    async def _start(self) -> None:
        self._life += 1
        environ = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
        environ |= {"HOME": str(self.folder / "user"), "COTERIE_TOKEN": self._token}
        environ |= {name: value for chat in self.chats.values() for name, value in chat.env.items()}
        root = Path(__file__).parents[2]
        self._server = Server(self._command, self.folder / "server.log", env=environ, cwd=root)

        async def probe() -> None:
            (await self._http.get("/healthz", raise_for_status=True)).release()

        await self._server.wait_until(probe)

    def _write_home(self) -> None:
        """It names the agents and the fakes, and leaves every limit and timing at its default."""
        (home := self.folder / "user/.coterie").mkdir(parents=True)
        self.workspace.mkdir()
        self.effects.touch()
        agent = {"model": "fake/m", "workspace": str(self.workspace)}
        agents = dict.fromkeys(("lead", "helper", "clerk"), agent)
        channels = {n: chat.channel | {"allow_from": PEOPLE[n]} for n, chat in self.chats.items()}
        channels["slack"]["routes"] = {"D41": "careful"}
        channels["telegram"]["routes"] = {"41": "careful"}
        provider = {"type": "openai", "base_url": self.provider.url, "models": {"m": FACTS}}
        config = {
            "providers": {"fake": provider},
            "agents": agents | {"careful": agent | {"permission": "ask"}},
            "channels": channels,
        }
        (home / "config.yaml").write_text(json.dumps(config, indent=2))
