"""Several worker processes on one PostgreSQL server.

`python -m bench.cluster faults` runs fan-outs while workers are killed and frozen and the server
crashes, then checks the tables through `psql`. `python -m bench.cluster scale` counts turns a
second on a slow model, for one, two and four workers.
"""

import argparse
import asyncio
import contextlib
import json
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import uvloop
from aiohttp import web

from bench.model import Model
from bench.postgres import Cluster, psql
from bench.processes import Server, free_port
from bench.script import SLOW_SECONDS, Order
from coterie.actions.conversations import Utterance, say
from coterie.actions.core import Core
from coterie.app.application import load_settings, open_core
from coterie.domain.errors import Unavailable
from coterie.domain.events import Event

CHILDREN = 3
_WORKER = [sys.executable, "-c", "from coterie.cli.main import main; main()", "worker"]


@dataclass
class Rig:
    """Each worker has a home of its own, so only a lease tells the others of its death."""

    folder: Path
    cluster: Cluster
    config: dict
    core: Core = field(init=False)
    workers: dict[int, Server] = field(default_factory=dict)
    model_calls: int = 0

    def environ(self, name: str) -> dict[str, str]:
        home = self.folder / name
        home.mkdir(exist_ok=True)
        (home / "config.yaml").write_text(json.dumps(self.config))
        return {**os.environ, "COTERIE_HOME": str(home), "BENCH_DATABASE": self.cluster.url}

    async def start(self, number: int) -> None:
        log = self.folder / f"worker-{number}.log"
        log.touch()
        starts = log.read_text().count("is ready")
        worker = self.workers[number] = Server(_WORKER, log, env=self.environ(f"home-{number}"))
        while log.read_text().count("is ready") == starts:
            if worker.process.poll() is not None:
                raise RuntimeError(f"A worker did not start: {log.read_text()[-2000:]}")
            await asyncio.sleep(0.05)

    async def converse(self, address: str, *orders: Order) -> None:
        """Send them all without waiting, as a client would that retries, then await the last."""
        for order in orders:
            utterance = Utterance(address=address, text=str(order), key=order.nonce)
            said = await _patiently(partial(say, self.core, utterance))
        await _patiently(partial(self.core.engine.settled, said.task_id))

    def rows(self, sql: str) -> list[dict]:
        return json.loads(
            psql(self.cluster.url, f"SELECT json_agg(r) FROM ({sql}) r").strip() or "[]"
        )


async def _patiently(attempt: Callable[[], Awaitable]):
    while True:
        with contextlib.suppress(Unavailable):
            return await attempt()
        await asyncio.sleep(0.2)


@contextlib.asynccontextmanager
async def open_rig(workers: int, **worker_settings: float) -> AsyncIterator[Rig]:
    async with contextlib.AsyncExitStack() as exits:
        folder = Path(exits.enter_context(tempfile.TemporaryDirectory()))
        port, model = free_port(), Model("coterie")
        config = {
            "providers": {"local": {"type": "openai", "base_url": f"http://127.0.0.1:{port}/v1"}},
            "agents": {"lead": {"model": "local/m"}},
            "database": {"url_env": "BENCH_DATABASE"},
            "workers": worker_settings,
        }
        rig = Rig(folder, exits.enter_context(Cluster()), config)

        async def handle(request: web.BaseRequest) -> web.Response:
            rig.model_calls += 1
            try:
                return await model.handle(request)
            except ConnectionError:  # Its worker was killed.
                return web.Response(status=499)

        handler = web.Server(handle, access_log=None)
        exits.push_async_callback(handler.shutdown, 1)
        loop = asyncio.get_running_loop()
        exits.callback((await loop.create_server(handler, "127.0.0.1", port, backlog=2048)).close)
        rig.core = await exits.enter_async_context(open_core(load_settings(rig.environ("client"))))
        exits.callback(lambda: [worker.kill() for worker in rig.workers.values()])
        await asyncio.gather(*map(rig.start, range(workers)))
        yield rig


async def faults(fans: int, conversations: int, kills: int, lease: float, seed: int) -> dict:
    """`problems` is empty if nothing was lost, doubled or out of order."""
    chance = random.Random(seed)
    sent: dict[str, list[Order]] = defaultdict(list)
    harms = ["kill"] * kills + ["freeze", "crash"]
    chance.shuffle(harms)
    done, followed = 0, []

    async def talk(address: str, rounds: int) -> None:
        nonlocal done
        for _ in range(rounds):
            pair = Order("say"), Order("fan", CHILDREN)
            sent[address] += pair
            await rig.converse(address, *pair)
            done += 1

    async def strike(harm: str) -> None:
        if harm == "crash":
            await asyncio.to_thread(rig.cluster.stop, "immediate")
            await asyncio.sleep(1)
            await asyncio.to_thread(rig.cluster.start)
            return
        worker = rig.workers[number := chance.randrange(3)]
        if harm == "kill":
            worker.kill()
            await rig.start(number)
        else:
            worker.process.send_signal(signal.SIGSTOP)
            await asyncio.sleep(lease * 1.25)
            worker.process.send_signal(signal.SIGCONT)

    async def do_harm() -> None:
        for index, harm in enumerate(harms, 1):
            while done < fans * index / (len(harms) + 2):
                await asyncio.sleep(0.02)
            await strike(harm)

    def follow(news: object) -> None:
        if isinstance(news, Event):
            followed.append(news.id)

    async with open_rig(3, lease_seconds=lease) as rig:
        began = time.monotonic()
        with rig.core.feed.listening(None, follow):
            await asyncio.gather(
                do_harm(),
                *(
                    talk(f"web:{n}", len(range(n, fans, conversations)))
                    for n in range(conversations)
                ),
            )
            seconds = time.monotonic() - began
            events = [row["id"] for row in rig.rows("SELECT id FROM events ORDER BY id")]
            while rig.core.feed.cursor < events[-1]:
                await asyncio.sleep(0.05)
        problems = check(rig, sent)
        if followed[: len(events)] != events:
            problems.append("A watcher missed an event, or got one twice or out of order.")
        problems += [
            f"Worker {number} exited by itself."
            for number, worker in rig.workers.items()
            if worker.process.poll() is not None
        ]
        (lost,) = rig.rows(
            "SELECT count(*), max(ended_at - started_at) FROM runs WHERE ending = 'crashed'"
        )
        return {
            "fan-outs": done,
            "seconds": round(seconds, 1),
            "harms": dict(Counter(harms)),
            "runs taken over": lost["count"],
            "longest from a lost run's start to its takeover": round(lost["max"] or 0, 1),
            "model calls repeated": rig.model_calls - fans * (3 + CHILDREN),
            "events followed": len(followed),
            "problems": problems,
        }


def check(rig: Rig, sent: dict[str, list[Order]]) -> list[str]:
    """Each reply names the order before it and its children's facts, so any slip shows in it."""
    replies = defaultdict(list)
    for row in rig.rows(
        "SELECT address, text FROM messages JOIN threads ON threads.id = thread_id"
        " WHERE kind <> 'message' ORDER BY seq"
    ):
        replies[row["address"]].append(row["text"])
    problems = [
        f"{address} got {replies[address]}"
        for address, orders in sent.items()
        if replies[address] != list(map(Order.expected, orders, [None, *orders], strict=False))
    ]
    fans = sum(map(len, sent.values())) // 2
    counts = {
        "tasks": fans * (2 + CHILDREN),
        "tasks WHERE status <> 'done'": 0,
        "messages WHERE kind = 'message'": fans * 2,
        "entries WHERE type = 'assistant'": fans * (3 + CHILDREN),
        "runs WHERE ending = 'answered'": fans * (2 + CHILDREN),
        "runs WHERE ended_at IS NULL": 0,
        "(SELECT 1 FROM entries GROUP BY session_id HAVING max(seq) + 1 <> count(*)) gaps": 0,
        "(SELECT started_at < lag(ended_at) OVER (PARTITION BY session_id"
        " ORDER BY started_at, ended_at) AS early FROM runs JOIN tasks ON id = task_id) overlap"
        " WHERE early": 0,
    }
    for source, wanted in counts.items():
        if (found := rig.rows(f"SELECT count(*) FROM {source}")[0]["count"]) != wanted:
            problems.append(f"{found}, not {wanted}: {source}")
    return problems


async def scale(workers: int, slots: int, seconds: float) -> dict:
    """Twice as many conversations as slots keep every slot busy."""

    async def talk(address: str) -> None:
        while True:
            await rig.converse(address, Order("slow"))

    async with open_rig(workers, concurrency=slots) as rig:
        talking = [asyncio.create_task(talk(f"web:{n}")) for n in range(2 * workers * slots)]
        await asyncio.sleep(3)
        began = time.time()
        await asyncio.sleep(seconds)
        shares = rig.rows(
            f"SELECT count(*) FROM runs WHERE ending = 'answered' AND ended_at > {began}"
            f" AND ended_at <= {began + seconds} GROUP BY worker"
        )
        for task in talking:
            task.cancel()
        await asyncio.gather(*talking, return_exceptions=True)
    turns = [row["count"] for row in shares]
    return {
        "workers": workers,
        "slots": workers * slots,
        "turns a second": round(sum(turns) / seconds, 1),
        "most that the slots allow": workers * slots / SLOW_SECONDS,
        "turns by worker": turns,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["faults", "scale"])
    parser.add_argument("--fans", type=int, default=2000)
    parser.add_argument("--kills", type=int, default=10)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--slots", type=int, default=16, help="workers.concurrency, for scale")
    parser.add_argument("--seconds", type=float, default=10)
    given = parser.parse_args()
    if given.what == "scale":
        for workers in (1, 2, 4):
            print(json.dumps(uvloop.run(scale(workers, given.slots, given.seconds))), flush=True)
        return
    report = uvloop.run(faults(given.fans, 100, given.kills, 20, given.seed))
    print(json.dumps(report, indent=2))
    sys.exit(bool(report["problems"]))


if __name__ == "__main__":
    main()
