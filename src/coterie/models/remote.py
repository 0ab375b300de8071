"""A provider over HTTP: the official SDK carries the bytes, and a wire format reads them."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from importlib import import_module
from typing import cast

import aiohttp
import httpx2
import msgspec

from coterie.domain.clock import Clock
from coterie.domain.errors import Invalid
from coterie.models.clients import make_client
from coterie.models.endpoints import Endpoint
from coterie.models.failures import read_error, read_retry_after
from coterie.models.provider import Attempt, Draft, Failure
from coterie.models.sse import Lines
from coterie.models.wires import chat, messages, ollama, responses
from coterie.models.wires.common import Json, Reader

_WIRES: dict[str, tuple[str, Callable[[Attempt], Json], Callable[[Draft], Reader]]] = {
    "openai": ("/chat/completions", chat.request, chat.ChatReader),
    "responses": ("/responses", responses.request, responses.ResponsesReader),
    "anthropic": ("/v1/messages", messages.request, messages.MessagesReader),
    "ollama": ("/api/chat", ollama.request, ollama.OllamaReader),
}
_DRAIN_SECONDS = 0.25
_MAX_REPLY = 256 * 2**20
_MALFORMED = (ValueError, TypeError, AttributeError, LookupError, RecursionError)


class Remote:
    def __init__(self, endpoint: Endpoint, clock: Clock) -> None:
        self._endpoint, self._clock = endpoint, clock
        path, self._request, self._reader = _WIRES[endpoint.wire]
        self._sdk = import_module("anthropic" if endpoint.wire == "anthropic" else "openai")
        # What the SDK's `post` would build for each call. Neither SDK sends the key.
        options = import_module("._models", self._sdk.__name__).FinalRequestOptions
        self._post = options.construct(
            method="post", url=path, content=b"{}", idempotency_key="unsent"
        )
        try:
            self._client = make_client(self._sdk, endpoint, self._post)
        except httpx2.InvalidURL as error:
            raise Invalid(f"{error}. Correct the provider's base_url.") from error

    async def close(self) -> None:
        await self._client.close()

    async def reply(self, attempt: Attempt, draft: Draft) -> None:
        body = _encode(self._request(attempt))
        try:
            # Ours, because a gateway's keep-alive comments would hold off a socket's timeout.
            async with asyncio.timeout(self._endpoint.timeout) as silence:
                post = self._post.model_copy(update={"content": body})
                response = await self._client.request(httpx2.Response, post, stream=True)
                try:
                    await self._read(response, draft, silence)
                finally:
                    await response.aclose()
        except self._sdk.APIStatusError as error:
            retry_after = read_retry_after(
                error.response.headers, error.status_code, self._clock.now()
            )
            detail = error.body or error.response.reason_phrase
            raise read_error(detail, error.status_code, retry_after) from None
        except TimeoutError:
            raise Failure(f"no reply for {self._endpoint.timeout:g} s") from None
        except (self._sdk.APIError, httpx2.HTTPError, aiohttp.ClientError, OSError) as error:
            cause = error.__cause__ or error
            raise Failure(f"the connection failed: {str(cause) or type(cause).__name__}") from None

    async def _read(
        self, response: httpx2.Response, draft: Draft, silence: asyncio.Timeout
    ) -> None:
        draft.started = True
        reader = self._reader(draft)
        kind = response.headers.get("content-type", "")
        if "html" in kind:
            draft.started = False
            raise Failure("the server sent a web page", 404)
        try:
            if kind.startswith("application/json"):
                _read_whole(await response.aread(), reader)
            else:
                await self._read_stream(_chunks(response), reader, silence)
            if not reader.complete:
                raise Failure("the stream ended before the reply did")
            reader.finish()
        except _MALFORMED as error:
            raise Failure(
                f"the reply is not in the {self._endpoint.wire} format: {error}"
            ) from None

    async def _read_stream(
        self, chunks: AsyncIterator[bytes], reader: Reader, silence: asyncio.Timeout
    ) -> None:
        lines, size, loop = Lines(), 0, asyncio.get_running_loop()
        async for chunk in chunks:
            if (size := size + len(chunk)) > _MAX_REPLY:
                raise Failure("the reply passed 256 MiB", 400)
            events = lines.feed(chunk)
            if any(map(reader.take, events)):
                silence.reschedule(None)
                return await _drain(chunks)
            if events:
                silence.reschedule(loop.time() + self._endpoint.timeout)
        any(map(reader.take, lines.close()))
        return None


def _chunks(response: httpx2.Response) -> AsyncIterator[bytes]:
    """What is not compressed skips httpx's layers of decoding, which cost time on every chunk."""
    if "content-encoding" in response.headers:
        return response.aiter_bytes()
    return aiter(cast(httpx2.AsyncByteStream, response.stream))


def _read_whole(body: bytes, reader: Reader) -> None:
    """Some servers ignore `stream`, and some stream under the wrong content type."""
    if body.lstrip().startswith(b"{"):
        reader.take_whole(body)
    else:
        any(map(reader.take, Lines().feed(body + b"\n\n")))


async def _drain(chunks: AsyncIterator[bytes]) -> None:
    """Only a response read to its end leaves the connection fit for the next call."""
    with suppress(httpx2.HTTPError, aiohttp.ClientError, OSError):
        async with asyncio.timeout(_DRAIN_SECONDS):
            async for _ in chunks:
                pass


def _encode(body: Json) -> bytes:
    try:
        return msgspec.json.encode(body)
    except UnicodeEncodeError:  # Half a surrogate pair, as an undecodable file name gives.
        return json.dumps(body, ensure_ascii=False).encode(errors="replace")
