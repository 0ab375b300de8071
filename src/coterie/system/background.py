"""Coroutines that run beside the main work."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Coroutine, Iterable
from typing import Any

LONGEST_PAUSE = 60.0


async def stop_all(tasks: Iterable[asyncio.Future[Any]]) -> None:
    """Cancel them, and wait until they have ended, however they end."""
    stopping = list(tasks)
    for task in stopping:
        task.cancel()
    await asyncio.gather(*stopping, return_exceptions=True)


@contextlib.asynccontextmanager
async def in_background(work: Iterable[Coroutine[Any, Any, object]]) -> AsyncIterator[None]:
    """Each runs until the block ends."""
    running = [asyncio.create_task(each) for each in work]
    try:
        yield
    finally:
        await stop_all(running)


def backoff(failures: int) -> float:
    """Seconds to wait after this many failures in a row."""
    return min(2.0 ** min(failures - 1, 10), LONGEST_PAUSE)
