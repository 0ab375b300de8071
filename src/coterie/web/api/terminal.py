"""The routes behind `coterie run`, `chat`, `acp` and `tasks wait`, for the owner alone."""

from collections.abc import AsyncIterator
from typing import Annotated

import msgspec
from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse

from coterie.actions.core import Core
from coterie.actions.terminal import Terminal
from coterie.domain.shapes import parse_body
from coterie.domain.terminal import Typed
from coterie.web.replies import reply


def router(core: Core) -> APIRouter:
    routes = APIRouter(prefix="/api/terminal", include_in_schema=False)
    terminal = Terminal(core)

    @routes.get("")
    async def overview(session: str, folder: str, agent: str | None = None) -> Response:
        return reply(await terminal.overview(session, folder, agent))

    @routes.post("/say")
    async def say(request: Request) -> Response:
        typed = parse_body(await request.body(), Typed)
        return reply(await terminal.say(typed))

    @routes.get("/posts")
    async def posts(session: str) -> Response:
        return reply(await terminal.posts(session))

    @routes.get("/lines")
    async def stored_lines(task: str, start: Annotated[int, Query(ge=0, le=2**62)]) -> Response:
        return reply(await terminal.lines(task, start))

    @routes.get("/tasks/{task_id}")
    async def watch(task_id: str) -> Response:
        updates = terminal.watch(task_id)
        first = await anext(updates)  # So that an unknown id is an error, and not a cut stream.

        async def lines() -> AsyncIterator[bytes]:
            yield msgspec.json.encode(first) + b"\n"
            async for update in updates:
                yield msgspec.json.encode(update) + b"\n"

        return StreamingResponse(lines(), media_type="application/x-ndjson")

    return routes
