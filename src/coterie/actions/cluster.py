"""What the rest of a process sees of the others that share its PostgreSQL database."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from coterie.store.database import Tx


class Claimer(Protocol):
    """A worker. `freed` is set whenever a run ends."""

    freed: asyncio.Event

    @property
    def room(self) -> int: ...

    @property
    def adopted_only(self) -> bool: ...

    def claim(self, tx: Tx, task_id: str) -> bool: ...


class Cluster(Protocol):
    labels: tuple[str, ...]  # The pins that this process can serve.

    async def alone(self, duty: str, work: Callable[[], Awaitable[None]]) -> None:
        """Do `work` once no other process does `duty`. It starts over if the hold is lost."""

    def working(self, worker: Claimer) -> AbstractAsyncContextManager[None]:
        """Give the worker its share of the tasks meanwhile."""
