"""One JSON object a line, and JSON-RPC on top of that. Every program here speaks one of them."""

import asyncio
import itertools
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from typing import Any

import msgspec

from coterie.domain.errors import CoterieError
from coterie.domain.nesting import decode_json

MAX_LINE_BYTES = 64 << 20
METHOD_NOT_FOUND = -32601

Json = dict[str, Any]
Spawn = Callable[[Coroutine[Any, Any, None]], object]


class ProgramError(CoterieError):
    """The program failed, or its model did."""


class Refusal(ProgramError):
    """A JSON-RPC error."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class Link:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    def send(self, message: Json) -> None:
        if not self._writer.is_closing():
            self._writer.write(msgspec.json.encode(message) + b"\n")

    async def __aiter__(self) -> AsyncIterator[Json]:
        while line := await self._line():
            try:
                message = decode_json(line, dict)
            except ValueError:
                logging.getLogger(__name__).debug("Skipped a line that is not a JSON object")
                continue
            yield message

    async def _line(self) -> bytes:
        try:
            return await self._reader.readline()
        except ConnectionError:
            return b""
        except ValueError:
            raise ProgramError(f"It sent a message of over {MAX_LINE_BYTES >> 20} MiB.") from None


class Peer:
    """Notifications are handled in order, and requests side by side."""

    def __init__(self, link: Link, spawn: Spawn) -> None:
        self._link, self._spawn = link, spawn
        self._ids = itertools.count(1)
        self._awaited: dict[int, asyncio.Future[Json]] = {}

    def notify(self, method: str, **params: object) -> None:
        self._send(method=method, params=params)

    def post(self, method: str, **params: object) -> int:
        """Send a request, and return its id."""
        self._send(id=(ident := next(self._ids)), method=method, params=params)
        return ident

    async def request(self, method: str, **params: object) -> Json:
        ident = self.post(method, **params)
        future = self._awaited[ident] = asyncio.get_running_loop().create_future()
        try:
            response = await future
        finally:
            del self._awaited[ident]
        if error := response.get("error"):
            detail = f" ({error['data']})" if error.get("data") else ""
            raise Refusal(error.get("code", 0), f"{error.get('message')}{detail}")
        return response.get("result") or {}

    async def serve(
        self,
        answer: Callable[[str, Json], Awaitable[Json | None]],
        notice: Callable[[str, Json], Awaitable[None]] | None = None,
    ) -> None:
        """Until the other side hangs up. `answer` returns None for a method that it lacks."""
        async for message in self._link:
            if "method" not in message:
                future = self._awaited.get(message.get("id", 0))
                if future and not future.done():
                    future.set_result(message)
            elif "id" in message:
                self._spawn(self._respond(message, answer))
            elif notice:
                await notice(message["method"], message.get("params") or {})
            # Whatever this message woke goes first, or a burst of them would be taken out of order.
            await asyncio.sleep(0)

    async def _respond(
        self, request: Json, answer: Callable[[str, Json], Awaitable[Json | None]]
    ) -> None:
        result = await answer(request["method"], request.get("params") or {})
        if result is None:
            self._send(id=request["id"], error={"code": METHOD_NOT_FOUND, "message": "Not offered"})
        else:
            self._send(id=request["id"], result=result)

    def _send(self, **fields: object) -> None:
        self._link.send({"jsonrpc": "2.0", **fields})
