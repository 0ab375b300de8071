"""Coterie's times on a full store over its times on a nearly empty one.

The store is filled through the API, as use would fill it, which takes most of a full run.
"""

import asyncio
import json
import statistics
import time
from collections.abc import Awaitable, Callable

from bench.processes import Failure
from bench.script import Order
from bench.trial import ANSWER_SECONDS, Trial
from bench.workloads import Samples, Sizes, all_at_once, warm_server

READS = 4  # with its question and its answer, a task then stores ten messages
FINISHED_PER_WAITING = 10


async def post(trial: Trial, path: str, /, **body: str) -> dict:
    return json.loads(await trial.product.request("POST", path, json=body))


async def leave_waiting(trial: Trial) -> None:
    order = Order("ask")
    task = (await post(trial, "/api/chat", conversation=order.nonce, text=str(order)))["task"]
    async with asyncio.timeout(ANSWER_SECONDS):
        while True:
            status = json.loads(await trial.product.request("GET", f"/api/tasks/{task}"))["status"]
            if status == "waiting":
                return
            if status not in ("queued", "running"):
                raise Failure(f"a task that asked a question is {status}")
            await asyncio.sleep(0.05)


async def fill(trial: Trial, finished: int, lanes: int) -> None:
    numbers = iter(range(finished))

    async def lane() -> None:
        for number in numbers:
            await trial.turn(Order("read", READS))
            if number % FINISHED_PER_WAITING == 0:
                await leave_waiting(trial)

    await all_at_once(lane() for _ in range(lanes))


async def open_thread(trial: Trial, text: str) -> str:
    project = await post(trial, "/api/projects", name="bench", path=str(trial.product.workspace))
    channel = await post(trial, f"/api/projects/{project['id']}/channels", name="bench")
    return (await post(trial, f"/api/channels/{channel['id']}/threads", text=text))["thread"]


async def growth(trial: Trial, sizes: Sizes) -> Samples:
    def page(path: str, holds: str) -> Callable[[], Awaitable[float]]:
        async def load() -> float:
            started = time.perf_counter()
            if holds not in await trial.product.request("GET", path):
                raise Failure(f"{path} lacks {holds!r}")
            return time.perf_counter() - started

        return load

    async def medians() -> dict[str, float]:
        return {
            row: statistics.median([await probe() for _ in range(sizes.samples)])
            for row, probe in probes.items()
        }

    await warm_server(trial, sizes)
    await fill(trial, FINISHED_PER_WAITING, lanes=1)
    thread = await open_thread(trial, "A thread to read")
    probes = {
        "growth-turn": lambda: trial.turn(Order("say")),
        "growth-board": page("/board", "Board"),
        "growth-inbox": page("/api/inbox", "Go on with"),
        "growth-thread": page(f"/threads/{thread}", "A thread to read"),
    }
    empty = await medians()
    await fill(trial, sizes.finished_tasks, sizes.conversations)
    for row, seconds in (await medians()).items():
        yield row, seconds / empty[row]
