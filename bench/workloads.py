"""The workloads. Each yields (row, value) pairs for the rows in targets.py."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from dataclasses import dataclass

from bench.processes import Failure
from bench.script import FILES, Order
from bench.trial import FAILURES, Trial

Samples = AsyncIterator[tuple[str, float]]


@dataclass(frozen=True)
class Sizes:
    rounds: int = 3
    warm_up: int = 5
    samples: int = 30
    conversations: int = 32
    turns_each: int = 10
    long_conversation: int = 300
    burst: int = 200
    commands: int = 3
    idle_seconds: float = 30
    resume_seconds: float = 10
    finished_tasks: int = 100_000


QUICK = Sizes(
    rounds=1,
    warm_up=1,
    samples=3,
    conversations=4,
    turns_each=2,
    long_conversation=12,
    burst=8,
    commands=1,
    idle_seconds=1,
    resume_seconds=4,
    finished_tasks=50,
)


async def warm_server(trial: Trial, sizes: Sizes, *orders: tuple) -> None:
    await trial.start()
    for _ in range(sizes.warm_up):
        for order in [("say",), *orders]:
            await trial.turn(Order(*order))


async def all_at_once(jobs: Iterable[Awaitable[object]]) -> float:
    """Seconds until the last job ends. If any fails there is no time."""
    started = time.perf_counter()
    results = await asyncio.gather(*jobs, return_exceptions=True)
    seconds = time.perf_counter() - started
    errors = [result for result in results if isinstance(result, BaseException)]
    for error in errors:
        if not isinstance(error, FAILURES):
            raise error
    if errors:
        raise Failure(f"{len(errors)} of {len(results)} dropped or wrong, first: {errors[0]!r}")
    return seconds


async def turn(trial: Trial, sizes: Sizes) -> Samples:
    await warm_server(trial, sizes)
    for _ in range(sizes.samples):
        yield "turn", 1000 * await trial.turn(Order("say"))


async def step(trial: Trial, sizes: Sizes) -> Samples:
    """What each step adds to a plain turn."""
    await warm_server(trial, sizes, ("read", FILES))
    for _ in range(sizes.samples):
        plain = await trial.turn(Order("say"))
        yield "step", 1000 * (await trial.turn(Order("read", FILES)) - plain) / FILES


async def fanout(trial: Trial, sizes: Sizes) -> Samples:
    await warm_server(trial, sizes, ("fan", 5))
    for _ in range(sizes.samples):
        yield "fanout", 1000 * await trial.turn(Order("fan", 5))


async def throughput(trial: Trial, sizes: Sizes) -> Samples:
    async def talk() -> None:
        async with trial.conversation() as say:
            for _ in range(sizes.turns_each):
                await say(Order("say"))

    await warm_server(trial, sizes)
    seconds = await all_at_once(talk() for _ in range(sizes.conversations))
    yield "throughput", sizes.conversations * sizes.turns_each / seconds


async def long(trial: Trial, sizes: Sizes) -> Samples:
    """The ten turns that end a long conversation, since one alone is noisy."""
    await warm_server(trial, sizes)
    async with trial.conversation() as say:
        times = [await say(Order("say")) for _ in range(sizes.long_conversation)]
    for seconds in times[-10:]:
        yield "long", 1000 * seconds


async def burst(trial: Trial, sizes: Sizes) -> Samples:
    await warm_server(trial, sizes)
    yield "burst", await all_at_once(trial.turn(Order("slow")) for _ in range(sizes.burst))


async def cold(trial: Trial, sizes: Sizes) -> Samples:
    trial.one_shot()  # the first run also creates the product's files
    for _ in range(sizes.commands):
        yield "cold", trial.one_shot()


async def attached(trial: Trial, sizes: Sizes) -> Samples:
    await warm_server(trial, sizes)
    trial.one_shot()
    for _ in range(sizes.commands):
        yield "attached", trial.one_shot()


async def footprint(trial: Trial, sizes: Sizes) -> Samples:
    server = await trial.start()
    await trial.turn(Order("say"))
    yield "request", (await trial.model())["first_request_bytes"]
    await asyncio.sleep(sizes.idle_seconds / 10)  # let the turn's own work end
    yield "memory", server.resident_bytes() / 2**20
    before = server.cpu_seconds()
    await asyncio.sleep(sizes.idle_seconds)
    yield "idle", 100 * (server.cpu_seconds() - before) / sizes.idle_seconds


async def resume(trial: Trial, sizes: Sizes) -> Samples:
    """kill -9 while a sub-agent waits for the model, then a restart and no prompt."""
    order = Order("crash", 3)
    held, last = ("held", order.count), ("crash", 1)

    async def model_reaches(wanted: tuple[str, int], seconds: float, otherwise: str) -> list:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            steps = (await trial.model())["crash_steps"]
            if any((kind, number) == wanted for kind, number, _ in steps):
                return steps
            await asyncio.sleep(0.05)
        raise Failure(otherwise)

    server = await trial.start()
    asking = asyncio.create_task(trial.turn(order, order.nonce))
    try:
        before = await model_reaches(held, 30, "the sub-agent did not start")
    finally:
        server.kill()
        await asyncio.gather(asking, return_exceptions=True)
    await trial.model("/release")
    await trial.start()
    ready = time.monotonic()
    await model_reaches(last, sizes.resume_seconds, "not resumed unprompted")
    await trial.turn(order, order.nonce)  # picks up the answer, and checks it
    after = (await trial.model())["crash_steps"][len(before) :]
    if [(kind, number) for kind, number, _ in after] != [held, last]:
        raise Failure("repeated a finished step")
    yield "resume", max(0, after[0][2] - ready)


Workload = Callable[[Trial, Sizes], Samples]
