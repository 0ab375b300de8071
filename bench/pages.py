"""The workspace's pages, from real servers on loopback: `python -m bench.pages`.

A full store and a nearly empty one are asked in turn, so that other load slows both alike.
"""

import asyncio
import contextlib
import os
import statistics
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path

import aiohttp

from bench.processes import Failure, Server, free_port
from coterie.actions.board import NewCard, create_card
from coterie.actions.core import Core
from coterie.actions.posting import Posting, start_thread
from coterie.actions.projects import create_channel, create_project
from coterie.app.application import load_settings, open_core
from coterie.domain.tasks import OWNER, Ending, Outcome, Reason, Request, Status
from coterie.store.database import Tx
from coterie.tasks.opening import open_task
from coterie.tasks.rows import get_task, move
from coterie.tasks.settling import settle

LONG_THREAD = 10_000
MESSAGES, FINISHED, WAITING = 1_000_000, 100_000, 10_000
TARGET_MS, TARGET_GROWTH = 200, 1.5
_SAMPLES = 200
_TOKEN = "a-token-for-the-benchmark"
_TEXT = "The cause is in `cart.py`, and **one line** mends it:\n\n```python\nreturn a * b\n```\n\n"


def copy(tx: Tx, table: str, where: str, times: int, **changed: str) -> None:
    """Repeat one row. `changed` holds SQL, in which `n` counts the copies."""
    names = [row[1] for row in tx.rows(f"PRAGMA table_info({table})") if row[1] != "seq"]
    tx.execute(
        f"WITH RECURSIVE c (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < {times})"
        f" INSERT INTO {table} ({', '.join(names)})"
        f" SELECT {', '.join(changed.get(name, name) for name in names)}"
        f" FROM c, (SELECT * FROM {table} WHERE {where} LIMIT 1)"
    )


def leave(done: str, waiting: str, tx: Tx) -> str:
    """One finished card, and one that waits for an answer."""
    settle(tx, done, Outcome(Ending.ANSWERED, _TEXT))
    card = move(tx, get_task(tx, waiting), Status.WAITING, waiting_on=Reason.PERSON.value)
    return open_task(tx, "ask", Request(to=OWNER, brief="Go on?", kind="question"), "lead", card).id


def grow(short: str, long: str, done: str, waiting: str, question: str, tx: Tx) -> None:
    for task, times in ((done, FINISHED), (waiting, WAITING), (question, WAITING)):
        copy(tx, "tasks", f"id = '{task}'", times, id="id || n", root_id="id || n")
    others = MESSAGES // 10
    copy(tx, "threads", f"id = '{short}'", others, id="id || n")
    for thread, times, place in (
        (short, MESSAGES, f"thread_id || (n % {others} + 1)"),
        (long, LONG_THREAD, "thread_id"),
    ):
        copy(
            *(tx, "messages", f"thread_id = '{thread}'", times),
            id="id || n",
            thread_id=place,
            author="'lead'",
            text=f"'{_TEXT}' || n",
        )
    latest = f"(SELECT max(seq) FROM messages WHERE messages.thread_id = '{short}' || n)"
    where = f"thread_id = '{short}'"
    copy(tx, "channel_threads", where, others, thread_id="thread_id || n", last_post=latest)


async def fill(core: Core, folder: Path, full: bool) -> tuple[str, str]:
    project = await create_project(core, "bench", str(folder))
    channel = await create_channel(core, project.id, "general")
    threads = [(await start_thread(core, channel.id, Posting("To read"))).thread for _ in "ab"]
    cards = [(await create_card(core, NewCard(title="A card"))).id for _ in "ab"]
    question = await core.engine.write(partial(leave, *cards))
    if full:
        await core.db.write(partial(grow, *threads, *cards, question))
    return threads[0], threads[1]


class Workspace:
    def __init__(self, client: aiohttp.ClientSession, short: str, long: str) -> None:
        self._client = client
        self._pages = {
            "board": ("/board", "A card"),
            "inbox": ("/inbox", "Go on?"),
            "thread": (f"/threads/{short}", "To read"),
            "long thread": (f"/threads/{long}", f"<p>{LONG_THREAD}</p>"),
        }

    async def open(self, page: str) -> float:
        path, holds = self._pages[page]
        started = time.perf_counter()
        async with self._client.get(path) as response:
            if holds not in await response.text():
                raise Failure(f"{path} lacks {holds!r}")
        return (time.perf_counter() - started) * 1000


@contextlib.asynccontextmanager
async def workspace(full: bool) -> AsyncIterator[Workspace]:
    with tempfile.TemporaryDirectory() as scratch:
        home, folder = Path(scratch, "home"), Path(scratch, "project")
        home.mkdir()
        folder.mkdir()
        (home / "config.yaml").write_text("agents: {lead: {model: ollama/none}}\n")
        environ = {**os.environ, "COTERIE_HOME": str(home), "COTERIE_TOKEN": _TOKEN}
        async with open_core(load_settings(environ)) as core:
            threads = await fill(core, folder, full)
        listen = f"127.0.0.1:{free_port()}"
        command = [sys.executable, "-m", "coterie", "serve", "--listen", listen]
        server = Server(command, Path(scratch, "log"), env=environ)
        try:
            headers = {"Authorization": f"Bearer {_TOKEN}"}
            async with aiohttp.ClientSession(f"http://{listen}", headers=headers) as client:
                await server.wait_until(partial(client.get, "/healthz"))
                yield Workspace(client, *threads)
        finally:
            server.kill()


async def main() -> bool:
    async with workspace(full=True) as full, workspace(full=False) as empty:
        print(f"The first page after a start: {await full.open('inbox'):.0f} ms")
        first = await full.open("long thread")
        again = statistics.median([await full.open("long thread") for _ in range(_SAMPLES)])
        print(f"{LONG_THREAD:,} messages: {first:.0f} ms, then {again:.1f} (target {TARGET_MS})")
        met = first < TARGET_MS
        for page in ("board", "inbox", "thread"):
            pairs = [(await empty.open(page), await full.open(page)) for _ in range(_SAMPLES)]
            before, after = map(statistics.median, zip(*pairs, strict=True))
            growth = after / before
            print(f"{page}: {before:.2f} to {after:.2f} ms, {growth:.2f}x (target {TARGET_GROWTH})")
            met &= growth <= TARGET_GROWTH
    return met


if __name__ == "__main__":
    sys.exit(not asyncio.run(main()))
