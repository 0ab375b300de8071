"""A strict fake model provider: Chat Completions, Responses, Messages and Ollama's, over HTTP.

    def script(seen):                      # or `async def`; it runs on the fake's own thread
        if seen.results:
            return f"It says {seen.results[0]}"
        return Reply(calls=[call("read_file", path="a.txt")])

    with FakeProvider(script) as fake:     # or FakeProvider(in_order("Hi", HttpError(500), ...))
        ProviderSettings(type="openai", base_url=fake.url)   # the same URL for every wire
        ...
        fake.requests                      # every accepted `Seen` (see provider_rules.py)
    # Leaving the block fails if a request was malformed (`fake.rejections`) or the script raised.

A script returns a str, a `Reply`, an `HttpError` or `Raw` bytes. `Reply(hold=gate)` waits for
`gate.release()`, and `gate.wait()` or `await gate.reached()` tells the test that it is waiting.
On Chat Completions, a model named mistral*, deepseek*, gemini* or router* speaks that dialect.
"""

import asyncio
import inspect
import itertools
import json
import socket
import threading
from dataclasses import dataclass, field

from aiohttp import web

from tests.fakes import provider_replies
from tests.fakes.provider_rules import Rejected, read_request

_WIRES = {"chat/completions": "openai", "responses": "responses", "messages": "anthropic"}
_WIRES["chat"] = "ollama"


@dataclass
class Call:
    name: str
    arguments: str = "{}"  # Need not be JSON.
    id: str | None = None  # None makes a fresh one; "" leaves it out.
    namespace: str = ""  # Responses only.


def call(tool, /, **arguments):
    return Call(tool, json.dumps(arguments))


class Gate:
    """Holds replies until the test releases them. `arrivals` counts those that got here."""

    def __init__(self):
        self.arrivals = 0
        self._changed = threading.Condition()
        self._open = False

    def release(self):
        self._open = True

    def wait(self, arrivals=1, timeout=60):
        with self._changed:
            assert self._changed.wait_for(lambda: self.arrivals >= arrivals, timeout), "not reached"

    async def reached(self, arrivals=1, timeout=60):
        await asyncio.to_thread(self.wait, arrivals, timeout)

    async def enter(self):
        with self._changed:
            self.arrivals += 1
            self._changed.notify_all()
        while not self._open:
            await asyncio.sleep(0.005)


@dataclass
class Reply:
    text: str = ""
    calls: list = field(default_factory=list)
    reasoning: str = ""
    usage: tuple | None = None  # (input, output[, cached]); None counts them; () reports none.
    truncated: bool = False
    error: str | None = None  # Sent inside the 200 stream, after the text.
    cut: bool = False  # The connection drops after the text.
    hold: Gate | None = None  # Before the first byte.
    hold_end: Gate | None = None  # After the text has streamed.


@dataclass
class HttpError:
    status: int
    message: str = "Scripted failure"
    headers: dict = field(default_factory=dict)
    code: str | None = None


@dataclass
class Raw:
    """A 200 response of exactly these bytes, written `piece` bytes at a time."""

    body: bytes
    content_type: str = "text/event-stream"
    piece: int = 1 << 20


def in_order(*replies):
    """A script that gives these replies in turn, and then repeats the last."""
    queue = itertools.chain(replies, itertools.repeat(replies[-1]))
    return lambda seen: next(queue)


class FakeProvider:
    """`script`, `window` (tokens, at 4 bytes each) and `key` may be changed while it runs."""

    def __init__(self, script=lambda seen: "ok", *, window=None, key=None, port=0):
        self.script, self.window, self.key = script, window, key
        self.requests = []
        self.rejections = []  # Why each malformed request was refused.
        self.overflows = 0  # Requests over the window, which are not the client's fault.
        self.connections = set()
        self._errors = []
        self._serial = itertools.count(1)
        self._reasoned = set()  # Ids of the calls that came with signed reasoning.
        self._socket = socket.create_server(("127.0.0.1", port), backlog=2048)
        self.port = self._socket.getsockname()[1]
        self.origin = f"http://127.0.0.1:{self.port}"
        self.url = f"{self.origin}/v1"

    def start(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._serve(), self._loop).result()
        return self

    def stop(self):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def __enter__(self):
        return self.start()

    def __exit__(self, kind, *_):
        self.stop()
        if self._errors:
            raise self._errors[0]
        assert kind or not self.rejections, f"The provider refused: {self.rejections}"

    async def _serve(self):
        app = web.Application(client_max_size=64 << 20)
        app.router.add_post("/v1/{path:chat/completions|responses|messages}", self._handle)
        app.router.add_post("/api/{path:chat}", self._handle)
        self._runner = web.AppRunner(
            app, access_log=None, shutdown_timeout=0.01, handler_cancellation=True
        )
        await self._runner.setup()
        await web.SockSite(self._runner, self._socket, backlog=2048).start()

    async def _handle(self, request):
        wire = _WIRES[request.match_info["path"]]
        self.connections.add(request.transport.get_extra_info("peername"))
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        key = request.headers.get("x-api-key", bearer)
        if self.key is not None and key != self.key:
            return _error(wire, HttpError(401, f"Incorrect API key provided: {key}"))
        try:
            seen = read_request(wire, await request.read(), request.headers, self._reasoned)
        except Rejected as rejection:
            self.rejections.append(str(rejection))
            return _error(wire, HttpError(400, str(rejection)))
        if self.window and seen.tokens > self.window:
            self.overflows += 1
            return _error(wire, _overflow(seen, self.window))
        self.requests.append(seen)
        try:
            reply = self.script(seen)
            reply = await reply if inspect.isawaitable(reply) else reply
        except Exception as error:
            self._errors.append(error)
            reply = HttpError(400, f"The script raised {error!r}")
        if isinstance(reply, HttpError):
            return _error(wire, reply)
        if isinstance(reply, Raw):
            starts = range(0, len(reply.body), reply.piece)
            pieces = [reply.body[start : start + reply.piece] for start in starts]
            return await _stream(request, pieces, reply.content_type)
        return await self._answer(request, seen, Reply(reply) if isinstance(reply, str) else reply)

    async def _answer(self, request, seen, reply):
        if reply.hold:
            await reply.hold.enter()
        serial = next(self._serial)
        ids = [
            provider_replies.call_id(seen, serial, index) if made.id is None else made.id
            for index, made in enumerate(reply.calls)
        ]
        if reply.reasoning:
            self._reasoned.update(ids)
        if not seen.body.get("stream"):
            if seen.wire != "anthropic":
                return _error(seen.wire, HttpError(400, "This fake only streams this format"))
            return web.json_response(provider_replies.whole_message(seen, reply, ids, serial))
        head, tail = provider_replies.events(seen, reply, ids, serial)
        pieces = [head, reply.hold_end, None] if reply.cut else [head, reply.hold_end, tail]
        return await _stream(request, pieces, "text/event-stream", cut=reply.cut)


async def _stream(request, pieces, content_type, cut=False):
    response = web.StreamResponse(headers={"content-type": content_type})
    try:
        await response.prepare(request)
        for piece in filter(None, pieces):
            await (piece.enter() if isinstance(piece, Gate) else response.write(piece))
            await asyncio.sleep(0)
        if cut:
            await asyncio.sleep(0.05)
            request.transport.close()
    except ConnectionError:
        pass  # The client was stopped or killed.
    return response


def _overflow(seen, window):
    if seen.wire == "ollama":
        return HttpError(400, "the input length exceeds the context length")
    if seen.wire == "anthropic":
        return HttpError(400, f"prompt is too long: {seen.tokens} tokens > {window} maximum")
    message = (
        f"This model's maximum context length is {window} tokens. However, your messages "
        f"resulted in {seen.tokens} tokens."
        if seen.wire == "openai"
        else "Your input exceeds the context window of this model."
    )
    return HttpError(400, message, code="context_length_exceeded")


def _error(wire, error):
    kinds = {401: "authentication_error", 429: "rate_limit_error", 529: "overloaded_error"}
    kind = kinds.get(error.status, "api_error" if error.status >= 500 else "invalid_request_error")
    detail = {"type": kind, "message": error.message}
    body = (
        {"type": "error", "error": detail}
        if wire == "anthropic"
        else {"error": {**detail, "param": None, "code": error.code}}
    )
    if wire == "ollama":
        body = {"error": error.message}
    headers = {name: str(value) for name, value in error.headers.items()}
    return web.json_response(body, status=error.status, headers=headers)
