"""One configured server through time: connected when needed, and again after it is lost."""

import asyncio
import contextlib
import logging
from collections.abc import Callable

from coterie.domain.clock import Clock
from coterie.domain.tools import Arguments, Output
from coterie.system.background import stop_all
from coterie.system.lazy import preload
from coterie.tools.mcp.catalog import Entry, Launch, NotSent, catalog
lazy from coterie.tools.mcp.link import Link

log = logging.getLogger(__name__)

RECHECK_SECONDS = 60


class Unreachable(Exception):
    """The message may quote the server."""


class Server:
    def __init__(self, name: str, launch: Launch, clock: Clock, redact: Callable[[str], str]):
        self.name = name
        self.launch = launch
        # The last listing outlives its connection, so that prompts stay the same over a restart.
        self.entries: dict[str, Entry] | None = None
        self.instructions = ""
        self._clock = clock
        self._redact = redact
        self._link: Link | None = None
        self._attempt: asyncio.Future[None] | None = None
        self._owners: set[asyncio.Task[None]] = set()
        self._wake = asyncio.Event()
        self._calls: set[asyncio.Task[Output]] = set()
        self._problem = ""
        self._checked_at = 0.0
        self._first_wanted: float | None = None
        self._closed = False

    async def glance(self, patience: float) -> None:
        """Keep the listing fresh in the background. Only the first attempt is waited for."""
        if self._attempt is None or self._clock.now() - self._checked_at >= RECHECK_SECONDS:
            self._checked_at = self._clock.now()
            self._wake.set()
            self._connect()
        now = asyncio.get_running_loop().time()
        self._first_wanted = self._first_wanted or now
        if self._attempt and not self._attempt.done() and not self._problem and not self.entries:
            await asyncio.wait([self._attempt], timeout=max(self._first_wanted + patience - now, 0))

    async def reach(self) -> Link:
        if self._closed:
            raise Unreachable(f"The settings of MCP server {self.name} changed. Call again.")
        self._connect()
        if self._attempt and not self._attempt.done():
            await asyncio.wait([self._attempt])
        if self._link is None:
            problem = self._problem or "It was stopped. Call again."
            raise Unreachable(f"MCP server {self.name} is not available: {problem}")
        return self._link

    async def call(self, remote_name: str, arguments: Arguments) -> Output:
        for _ in range(2):
            link = await self.reach()
            call = asyncio.create_task(link.call(remote_name, arguments))
            self._calls.add(call)
            call.add_done_callback(self._calls.discard)
            with contextlib.suppress(NotSent):
                return await call
        raise Unreachable(f"MCP server {self.name} keeps dropping the connection.")

    async def finish_calls(self) -> None:
        self._closed = True
        if self._calls:
            await asyncio.wait(self._calls)

    async def close(self) -> None:
        self._closed = True
        await stop_all(self._owners)

    def _connect(self) -> None:
        connecting = self._attempt and not self._attempt.done()
        if self._closed or connecting or (self._link and not self._link.broken):
            return
        self._link, self._wake = None, asyncio.Event()
        attempt = self._attempt = asyncio.get_running_loop().create_future()
        owner = asyncio.create_task(self._own(attempt, self._wake))
        self._owners.add(owner)
        owner.add_done_callback(self._owners.discard)
        owner.add_done_callback(lambda _: attempt.cancel())  # Waiters look at `_link`.

    async def _own(self, attempt: asyncio.Future[None], wake: asyncio.Event) -> None:
        """The SDK's contexts must be entered and left by one task, which no run may cancel."""
        settings = self.launch.settings
        for secret in (*settings.pass_env, *filter(None, [settings.token_env])):
            if secret not in self.launch.secrets:
                return self._failed(f"{secret} is not set. Add it to .env.")
        await preload("coterie.tools.mcp.link")
        link = Link(self.launch, wake.set)
        try:
            async with link.connected():
                try:
                    while not link.broken:
                        wake.clear()
                        tools = await link.list_tools()
                        self.entries = await asyncio.to_thread(catalog, self.name, tools)
                        if not attempt.done():
                            self._link, self.instructions = link, link.instructions
                            attempt.set_result(None)
                        await wake.wait()
                except Exception:
                    # A server that is too busy to list may still answer the calls that it has.
                    link.broken = True
                    if self._calls:
                        await asyncio.wait(self._calls)
                    raise
                finally:
                    link.broken = True
        except Exception as error:  # Whatever a server does wrong stays with that server.
            self._failed(link.explain(error))

    def _failed(self, problem: str) -> None:
        self._problem = self._redact(problem.strip())
        log.warning("MCP server %s is not available: %s", self.name, self._problem)
