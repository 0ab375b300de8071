"""The routes. They are always mounted, so that `a2a.serve` can change while the server runs."""

from fastapi import APIRouter, Request, Response

from coterie.actions.core import Core
from coterie.domain.callers import for_tokens, public
from coterie.domain.errors import NotFound
from coterie.system.lazy import preload
lazy from coterie.protocols.a2a.server import Server


def router(core: Core) -> APIRouter:
    loaded: Server | None = None

    async def server() -> Server:
        nonlocal loaded
        if not core.config.a2a.serve:
            raise NotFound("This server does not serve A2A. Its owner can set a2a.serve to true.")
        if loaded is None:
            await preload("coterie.protocols.a2a.server")
            loaded = Server(core)
        return loaded

    @public
    async def card(request: Request) -> Response:
        return await (await server()).card(request)

    @for_tokens
    async def call(request: Request) -> Response:
        return await (await server()).call(request)

    routes = APIRouter()
    for base in ("", "/a2a", "/a2a/{agent}"):
        routes.add_route(f"{base}/.well-known/agent-card.json", card, include_in_schema=False)
    for path in ("/a2a", "/a2a/{rest:path}"):
        routes.add_route(path, call, ["GET", "POST", "DELETE"], include_in_schema=False)
    return routes
