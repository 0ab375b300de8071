"""The link to a running server. It uses no HTTP client: importing one takes longer than a turn."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from urllib.parse import quote, urlencode, urlsplit

import httptools
import msgspec

from coterie.domain import errors
from coterie.domain.approvals import Scope
from coterie.domain.tasks import APPROVED, DECLINED
from coterie.domain.terminal import Finished, Line, Overview, Receipt, Typed, Update
from coterie.domain.threads import Post

_ERRORS = {400: errors.Invalid, 404: errors.NotFound, 409: errors.Conflict, 413: errors.Invalid}


class ServerGone(Exception):
    """The connection failed, so the call may or may not have been carried out."""


class TokenRefused(Exception):
    """The server was started with another token than this process has."""


class _Problem(msgspec.Struct):
    message: str


class _Refusal(msgspec.Struct):
    error: _Problem


class _Response:
    """Filled by the parser."""

    def __init__(self) -> None:
        self.body = bytearray()
        self.complete = False

    def on_body(self, data: bytes) -> None:
        self.body += data

    def on_message_complete(self) -> None:
        self.complete = True


class Remote:
    """Implements `domain.terminal.Link`."""

    def __init__(self, url: str, token: str) -> None:
        self._url = urlsplit(url)
        self._token = token

    async def say(self, typed: Typed) -> Receipt:
        return msgspec.json.decode(await self._call("/api/terminal/say", typed), type=Receipt)

    async def overview(self, session: str, folder: str, agent: str | None) -> Overview:
        query = urlencode(
            {"session": session, "folder": folder} | ({"agent": agent} if agent else {})
        )
        return msgspec.json.decode(await self._call(f"/api/terminal?{query}"), type=Overview)

    async def posts(self, session: str) -> list[Post]:
        path = f"/api/terminal/posts?{urlencode({'session': session})}"
        return msgspec.json.decode(await self._call(path), type=list[Post])

    async def lines(self, task_id: str, start: int) -> list[Line]:
        path = f"/api/terminal/lines?{urlencode({'task': task_id, 'start': start})}"
        return msgspec.json.decode(await self._call(path), type=list[Line])

    async def watch(self, task_id: str) -> AsyncIterator[Update]:
        decoder: msgspec.json.Decoder[Update] = msgspec.json.Decoder(Update)
        partial, update = b"", None
        async for data in self._exchange(f"/api/terminal/tasks/{quote(task_id, safe='')}"):
            *lines, partial = (partial + data).split(b"\n")
            for line in lines:
                yield (update := decoder.decode(line))
        if not isinstance(update, Finished):
            raise ServerGone

    async def decide(self, task_id: str, approve: bool, scope: Scope, note: str) -> None:
        body = {"decision": APPROVED if approve else DECLINED, "scope": scope, "note": note}
        await self._call(f"/api/tasks/{task_id}/answer", body)

    async def answer(self, task_id: str, text: str) -> None:
        await self._call(f"/api/tasks/{task_id}/answer", {"text": text})

    async def stop(self, task_id: str) -> None:
        await self._call(f"/api/tasks/{task_id}/stop", {})

    async def _call(self, path: str, body: object = None) -> bytes:
        return b"".join([data async for data in self._exchange(path, body)])

    async def _exchange(self, path: str, body: object = None) -> AsyncIterator[bytes]:
        """The body of a successful response, as it arrives."""
        response = _Response()
        parser = httptools.HttpResponseParser(response)
        try:
            reader, writer = await asyncio.open_connection(self._url.hostname, self._url.port)
            with contextlib.closing(writer):
                writer.write(self._request(path, body))
                while not response.complete:
                    if not (data := await reader.read(1 << 20)):
                        raise ServerGone
                    parser.feed_data(data)
                    if response.body and parser.get_status_code() < 300:
                        yield bytes(response.body)
                        response.body.clear()
        except (OSError, httptools.HttpParserError) as error:
            raise ServerGone from error
        if (status := parser.get_status_code()) >= 300:
            raise _error(status, bytes(response.body))

    def _request(self, path: str, body: object) -> bytes:
        data = b"" if body is None else msgspec.json.encode(body)
        head = (
            f"{'GET' if body is None else 'POST'} {path} HTTP/1.1\r\n"
            f"Host: {self._url.netloc}\r\nAuthorization: Bearer {self._token}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(data)}\r\n\r\n"
        )
        return head.encode() + data


def _error(status: int, body: bytes) -> Exception:
    if status == 401:
        return TokenRefused()
    try:
        message = msgspec.json.decode(body, type=_Refusal).error.message
    except msgspec.DecodeError:
        message = f"The server answered with status {status}. Its log has more."
    return _ERRORS.get(status, errors.CoterieError)(message)
