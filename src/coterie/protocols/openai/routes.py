"""The routes under /v1."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing
from functools import partial
from typing import Any

import msgspec
from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute
from sse_starlette import EventSourceResponse
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from coterie.actions.core import Core
from coterie.domain.callers import caller_of, for_tokens
from coterie.domain.errors import Invalid
from coterie.domain.shapes import parse_body, shaped
from coterie.protocols.openai import replies
from coterie.protocols.openai.exchanges import Exchange, Exchanges, Result
from coterie.protocols.openai.replies import Json
from coterie.protocols.openai.requests import (
    ChatCompletionRequest,
    ResponseRequest,
    Turn,
    chat_turn,
    response_turn,
)

MAX_SESSION_CHARACTERS = 256

_HEADERS = {
    "parameters": [
        {"name": name, "in": "header", "schema": {"type": "string"}}
        for name in ("X-Coterie-Session", "Idempotency-Key")
    ]
}
_WATCH_AFTER_SECONDS = 0.05  # A quicker turn is spared the cost of watching its connection.
_STALLED_SECONDS = 60

Render = Callable[[Exchange, AsyncIterator[str | Result]], AsyncGenerator[bytes]]


class PlainRoute(APIRoute):
    """In the OpenAPI document, but called with the request alone, at no cost of FastAPI's."""

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] not in (self.methods or ()):
            return await super().handle(scope, receive, send)
        response = await self.endpoint(Request(scope, receive))
        await response(scope, receive, send)
        return None


def router(core: Core) -> APIRouter:
    routes = APIRouter(prefix="/v1", tags=["openai"], route_class=PlainRoute)
    exchanges = Exchanges(core)

    @routes.post("/chat/completions", openapi_extra=_HEADERS)
    @for_tokens
    @shaped(takes=ChatCompletionRequest, gives=Json, streams=True)
    async def create_chat_completion(request: Request) -> Response:
        body = parse_body(await request.body(), ChatCompletionRequest)
        turn = chat_turn(body, _session(request))
        if body.stream:
            usage = bool(body.stream_options and body.stream_options.include_usage)
            return _Streamed(exchanges, turn, partial(replies.completion_chunks, usage))
        exchange = await exchanges.start(caller_of(request), turn, request.headers)
        result = await _while_connected(request, exchanges, exchange)
        return _whole(exchange, result, replies.completion(exchange, result))

    @routes.post("/responses", openapi_extra=_HEADERS)
    @for_tokens
    @shaped(takes=ResponseRequest, gives=Json, streams=True)
    async def create_response(request: Request) -> Response:
        body = parse_body(await request.body(), ResponseRequest)
        turn = response_turn(body, _session(request))
        if body.stream:
            return _Streamed(exchanges, turn, partial(replies.response_events, body))
        exchange = await exchanges.start(caller_of(request), turn, request.headers)
        result = await _while_connected(request, exchanges, exchange)
        answer = replies.response(exchange, body, result.outcome.text, result.spent)
        return _whole(exchange, result, answer)

    @routes.get("/models")
    @for_tokens
    async def list_models(request: Request) -> Response:
        """The agents that the caller may use."""
        models = exchanges.models(caller_of(request))
        return _json({"object": "list", "data": [_model(name) for name in models]})

    in_path = {"name": "model", "in": "path", "required": True, "schema": {"type": "string"}}

    @routes.get("/models/{model:path}", openapi_extra={"parameters": [in_path]})
    @for_tokens
    async def show_model(request: Request) -> Response:
        name = exchanges.model_named(caller_of(request), request.path_params["model"])
        return _json(_model(name))

    return routes


def _session(request: Request) -> str | None:
    name = request.headers.get("x-coterie-session")
    if name and len(name) > MAX_SESSION_CHARACTERS:
        raise Invalid(f"X-Coterie-Session is over {MAX_SESSION_CHARACTERS} bytes. Shorten it.")
    return name or None


def _model(name: str) -> Json:
    return {"id": name, "object": "model", "created": 0, "owned_by": "coterie"}


async def _while_connected(request: Request, exchanges: Exchanges, exchange: Exchange) -> Result:
    """The task carries on if the client leaves, and a retry can then take it over."""
    watching: asyncio.Future[Any] | None = None
    waiting = True

    def watch() -> None:
        nonlocal watching
        watching = asyncio.ensure_future(request.receive())  # Only a disconnect is left to come.
        watching.add_done_callback(leave)

    def leave(_: object) -> None:
        if waiting:
            scope.reschedule(0)

    timer = asyncio.get_running_loop().call_later(_WATCH_AFTER_SECONDS, watch)
    try:
        async with asyncio.timeout(None) as scope:
            return await exchanges.result(exchange)
    except TimeoutError:
        exchanges.retries.abandon(exchange.key, exchange.digest)
        raise ClientDisconnect from None
    except Exception:
        exchanges.retries.abandon(exchange.key, exchange.digest)
        raise
    finally:
        waiting = False
        timer.cancel()
        if watching:
            watching.cancel()


def _whole(exchange: Exchange, result: Result, answer: Json) -> Response:
    headers = _task_header(exchange)
    if error := replies.problem(exchange, result):
        # Not a 5xx, which clients retry: that would do the task's finished steps again.
        return _json({"error": error}, 422, headers | {"X-Should-Retry": "false"})
    return _json(answer, 200, headers)


class _Streamed(Response):
    """Starts its turn only as it is sent, so that one block holds all of the stream's life."""

    def __init__(self, exchanges: Exchanges, turn: Turn, render: Render) -> None:
        self._exchanges, self._turn, self._render = exchanges, turn, render

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        following = self._exchanges.followed(caller_of(request), self._turn, request.headers)
        async with following as (exchange, text), aclosing(self._render(exchange, text)) as events:
            response = EventSourceResponse(
                events, headers=_task_header(exchange), sep="\n", send_timeout=_STALLED_SECONDS
            )
            await response(scope, receive, send)


def _task_header(exchange: Exchange) -> dict[str, str]:
    return {"X-Coterie-Task": exchange.task_id} if exchange.task_id else {}


def _json(body: Json, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(body), status, headers, "application/json")
