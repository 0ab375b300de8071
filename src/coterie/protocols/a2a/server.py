"""Puts the SDK's bindings, for both versions, in front of the team and of each agent."""

from a2a.server.context import ServerCallContext
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.routes.common import DefaultServerCallContextBuilder
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Match, Route

from coterie.actions.core import Core
from coterie.domain.callers import Caller, caller_of
from coterie.domain.errors import NotFound
from coterie.protocols.a2a.cards import Door, card_for, door_for
from coterie.protocols.a2a.handler import DOOR, Handler


class _Contexts(DefaultServerCallContextBuilder):
    def build(self, request: Request) -> ServerCallContext:
        context = super().build(request)
        context.state[DOOR] = request.scope[DOOR]
        if version := request.query_params.get("A2A-Version"):
            context.state["headers"].setdefault("a2a-version", version)
        return context


class Server:
    def __init__(self, core: Core) -> None:
        self._core = core
        handler, contexts = Handler(core), _Contexts()
        routes: list[BaseRoute] = []
        for base in ("/a2a", "/a2a/{agent}"):
            for path in (base, f"{base}/"):
                routes += create_jsonrpc_routes(handler, path, contexts, enable_v0_3_compat=True)
            routes += create_rest_routes(
                handler, contexts, enable_v0_3_compat=True, path_prefix=base
            )
        # The rest are for tenants, which no card of ours names.
        self._routes = [route for route in routes if isinstance(route, Route)]

    async def card(self, request: Request) -> Response:
        card = card_for(self._door(request, Caller()))
        (route,) = create_agent_card_routes(card, cache_control="max-age=60")
        response: Response = await route.endpoint(request)
        return response

    async def call(self, request: Request) -> Response:
        for route in self._routes:
            match, found = route.matches(request.scope)
            if match is Match.FULL:
                request.scope["path_params"] = found["path_params"]
                request.scope[DOOR] = self._door(request, caller_of(request))
                response: Response = await route.endpoint(request)
                return response
        raise NotFound("A2A has no such operation. /.well-known/agent-card.json is the card.")

    def _door(self, request: Request, caller: Caller) -> Door:
        config = self._core.config
        origin = (config.http.public_url or str(request.base_url)).rstrip("/")
        return door_for(config, caller, origin, request.path_params.get("agent"))
