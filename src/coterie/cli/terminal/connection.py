"""One link for `run`, `chat` and `acp`: the server's while there is one, else this process's."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping

from coterie.cli.output import tell
from coterie.cli.terminal.remote import Remote, ServerGone, TokenRefused
from coterie.config.home import find_home, owner_token
from coterie.config.serving import server_url
from coterie.domain.approvals import Scope
from coterie.domain.terminal import Line, Link, Overview, Receipt, Typed, Update
from coterie.domain.threads import Post
lazy from coterie.app.application import load_settings
lazy from coterie.app.doctor import key_problems
lazy from coterie.cli.terminal.local import open_local

RESTART_SECONDS = 10


class Connection:
    """Implements `domain.terminal.Link`, and repeats a call that the server's end cut short."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self.in_process = False
        self._environ = environ
        self._home = find_home(environ)
        self._link: Link | None = None
        self._lost_at: float | None = None
        self._connecting = asyncio.Lock()
        self._exits = contextlib.AsyncExitStack()

    async def aclose(self) -> None:
        await self._exits.aclose()

    async def say(self, typed: Typed) -> Receipt:
        return await self._call(lambda link: link.say(typed))

    async def overview(self, session: str, folder: str, agent: str | None) -> Overview:
        return await self._call(lambda link: link.overview(session, folder, agent))

    async def posts(self, session: str) -> list[Post]:
        return await self._call(lambda link: link.posts(session))

    async def lines(self, task_id: str, start: int) -> list[Line]:
        return await self._call(lambda link: link.lines(task_id, start))

    async def decide(self, task_id: str, approve: bool, scope: Scope, note: str) -> None:
        await self._call(lambda link: link.decide(task_id, approve, scope, note))

    async def answer(self, task_id: str, text: str) -> None:
        await self._call(lambda link: link.answer(task_id, text))

    async def stop(self, task_id: str) -> None:
        await self._call(lambda link: link.stop(task_id))

    async def watch(self, task_id: str) -> AsyncIterator[Update]:
        while True:
            async with self._attempt() as link:
                async for update in link.watch(task_id):
                    self._lost_at = None
                    yield update
                return

    async def _call[T](self, call: Callable[[Link], Awaitable[T]]) -> T:
        while True:
            async with self._attempt() as link:
                result = await call(link)
                self._lost_at = None
                return result

    @contextlib.asynccontextmanager
    async def _attempt(self) -> AsyncIterator[Link]:
        async with self._connecting:
            link = self._link = self._link or await self._connect()
        try:
            yield link
        except ServerGone:
            if self._link is link:
                self._link = None
                if self._lost_at is None:
                    self._lost_at = time.monotonic()
                    tell("The server has gone. Nothing is lost: waiting for it to come back.")
        except TokenRefused:
            async with self._connecting:
                if self._link is link:
                    self._link = await self._open_local()

    async def _connect(self) -> Link:
        while True:
            if self._lost_at is not None:
                await asyncio.sleep(0.2)
                if time.monotonic() - self._lost_at > RESTART_SECONDS:
                    if self._has_keys():
                        tell("The server is not back. Carrying on in this process.")
                        return await self._open_local()
                    self._lost_at = time.monotonic()
            if url := server_url(self._home):
                return Remote(url, owner_token(self._home, self._environ))
            if self._lost_at is None:
                return await self._open_local()

    def _has_keys(self) -> bool:
        """A key that only the server's environment had would fail the work here."""
        return not key_problems(load_settings(self._environ))

    async def _open_local(self) -> Link:
        self.in_process = True
        return await self._exits.enter_async_context(open_local(self._environ))
