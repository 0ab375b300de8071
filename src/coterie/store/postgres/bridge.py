"""Lets a synchronous transition or view wait for asyncpg without blocking the event loop."""

import itertools
import re
from collections.abc import Awaitable, Callable, Sequence
from functools import lru_cache
from typing import Any

import asyncpg
from greenlet import getcurrent, greenlet

from coterie.store.database import Row

_TOKEN = re.compile(r"'[^']*'|--.*|\?")
_SCRIPT_SECONDS = 3600


async def drive[T](function: Callable[..., T], *arguments: Any) -> T:
    """Call `function`, awaiting on its behalf whatever it gives to `wait`."""
    paused = greenlet(function)
    paused.gr_context = getcurrent().gr_context
    step = paused.switch(*arguments)
    while not paused.dead:
        try:
            result = await step
        except BaseException as error:
            step = paused.throw(error)
        else:
            step = paused.switch((result,))
    outcome: T = step
    return outcome


def wait[T](awaitable: Awaitable[T]) -> T:
    driver = getcurrent().parent
    assert driver, "Only a function given to `drive` can wait."
    result: T = driver.switch(awaitable)[0]
    return result


async def fetch(connection: asyncpg.Connection, sql: str, arguments: Sequence[Any]) -> list[Row]:
    if not arguments and ";" in sql:  # A migration, which cannot be prepared.
        await connection.execute(sql, timeout=_SCRIPT_SECONDS)
        return []
    return list(map(tuple, await connection.fetch(numbered(sql), *arguments)))


@lru_cache(1024)
def numbered(sql: str) -> str:
    numbers = itertools.count(1)
    return _TOKEN.sub(lambda found: f"${next(numbers)}" if found[0] == "?" else found[0], sql)
