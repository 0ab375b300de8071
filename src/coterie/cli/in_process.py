"""Commands that work straight on the database, which is safe beside a running server."""

import functools
import os
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Concatenate

lazy import uvloop

lazy from coterie.actions.core import Core
lazy from coterie.app.application import load_settings, open_core


def run_async[T](work: Coroutine[Any, Any, T]) -> T:
    return uvloop.run(work)


def with_core[**P, T](function: Callable[Concatenate[Core, P], Awaitable[T]]) -> Callable[P, T]:
    """Makes a click callback of `async def command(core, ...)`."""

    @functools.wraps(function)
    def callback(*args: P.args, **kwargs: P.kwargs) -> T:
        async def work() -> T:
            async with open_core(load_settings(os.environ)) as core:
                return await function(core, *args, **kwargs)

        return run_async(work())

    return callback
