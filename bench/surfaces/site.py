"""One running Coterie with every connector and wire, on fakes, and the ways to time it."""

import asyncio
import contextlib
import json
import subprocess
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from bench import memory
from bench.large_store import Sample, call, enlarge, seed
from bench.processes import Failure, Server
from bench.trial import ANSWER_SECONDS, Trial, open_trial
from coterie.app.application import load_settings, open_core
from coterie.config.home import find_home
from tests.fakes.chat import FakeChat
from tests.fakes.provider import FakeProvider
from tests.fakes.slack import FakeSlack
from tests.fakes.telegram import FakeTelegram
from tests.fakes.whatsapp import FakeWhatsApp

PLATFORMS = {"slack": FakeSlack, "telegram": FakeTelegram, "whatsapp": FakeWhatsApp}
WIRES = ("openai", "responses", "anthropic")


@dataclass
class Site:
    trial: Trial
    sample: Sample
    large: bool
    provider: FakeProvider  # Serves the agents that are named after its wires.
    chats: dict[str, FakeChat]
    server: Server | None = None
    ids: dict[str, str] = field(default_factory=dict)

    def named(self, template: str) -> str:
        return template.format(**vars(self.sample), **self.ids)

    async def start(self) -> None:
        self.server = await self.trial.start()

    async def get(self, path: str) -> str:
        return await self.trial.product.request("GET", path)

    async def command(self, *arguments: str) -> str:
        product = self.trial.product
        done = await asyncio.to_thread(
            subprocess.run,
            [product.venv / "bin/coterie", *arguments],
            cwd=product.workspace,
            env=product.env,
            input="",
            capture_output=True,
            text=True,
            timeout=ANSWER_SECONDS,
        )
        if done.returncode:
            raise Failure(f"exit {done.returncode}: {(done.stdout + done.stderr)[-300:]}")
        return done.stdout + done.stderr

    async def furnish(self) -> None:
        """What is as rare on a large store as on a small one."""
        made = await call(self.trial, "/api/schedules", when="0 3 1 1 *", text="Yearly report")
        kept = await call(self.trial, "/api/agents/lead/memories", text="The owner likes tea")
        self.ids |= {"schedule": made["id"], "memory": kept["id"]}


@dataclass(frozen=True)
class Surface:
    name: str
    measure: Callable[[Site], Awaitable[float]]  # Seconds, of a checked answer.
    times: int


async def timed(answer: Awaitable[str], holds: str) -> float:
    started = time.perf_counter()
    async with asyncio.timeout(ANSWER_SECONDS):
        text = await answer
    seconds = time.perf_counter() - started
    if holds not in text:
        raise Failure(f"the answer lacks {holds!r}: {text[:200]!r}")
    return seconds


@contextlib.asynccontextmanager
async def open_site(cache: Path, finished: int) -> AsyncIterator[Site]:
    """With no `finished` tasks to add, the store stays nearly empty."""
    async with open_trial("coterie", cache) as trial:
        sample = await seed(trial)
        if finished:
            await asyncio.to_thread(enlarge, trial, sample, finished)
            await _remember(trial, finished // 10)
        with contextlib.ExitStack() as fakes:
            provider = fakes.enter_context(FakeProvider())
            chats = {name: fakes.enter_context(fake()) for name, fake in PLATFORMS.items()}
            site = Site(trial, sample, bool(finished), provider, chats)
            _connect(site)
            fakes.callback(lambda: site.server and site.server.kill())
            await site.start()
            await site.furnish()
            yield site


async def _remember(trial: Trial, memories: int) -> None:
    texts, _ = memory.corpus(memories)
    async with open_core(load_settings(trial.product.env)) as core:
        await core.db.write(partial(memory.fill, core, texts, range(memories)))


def _connect(site: Site) -> None:
    product = site.trial.product
    path = find_home(product.env).config
    config = json.loads(path.read_text())
    for wire in WIRES:
        config["providers"][f"fake-{wire}"] = {"type": wire, "base_url": site.provider.url}
        config["agents"][wire] = {"model": f"fake-{wire}/m", "workspace": str(product.workspace)}
    config["channels"] = {
        name: chat.channel | {"allow_from": [chat.owner]} for name, chat in site.chats.items()
    }
    config["a2a"] = {"serve": True}
    for chat in site.chats.values():
        product.env |= chat.env
    path.write_text(json.dumps(config, indent=2))
