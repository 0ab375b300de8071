"""Puts the SDK's bindings, for both versions, in front of the team and of each agent."""

from a2a.server.context import ServerCallContext
from a2a.server.request_handlers.response_helpers import build_error_response
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.routes.common import DefaultServerCallContextBuilder
from a2a.utils.constants import A2A_JSON_MEDIA_TYPE
from a2a.utils.error_handlers import build_rest_error_payload
from a2a.utils.errors import ContentTypeNotSupportedError
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute, Match, Route

from coterie.actions.core import Core
from coterie.domain.callers import Caller, caller_of
from coterie.domain.errors import NotFound
from coterie.protocols.a2a.cards import Door, card_for, door_for
from coterie.protocols.a2a.handler import DOOR, REFUSALS, Handler
from coterie.protocols.a2a.parts import JSON

_RPC_PATHS = ("/a2a", "/a2a/", "/a2a/{agent}", "/a2a/{agent}/")


class _Contexts(DefaultServerCallContextBuilder):
    def build(self, request: Request) -> ServerCallContext:
        context = super().build(request)
        context.state.update({key: request.scope[key] for key in (DOOR, REFUSALS)})
        if version := request.query_params.get("A2A-Version"):
            context.state["headers"].setdefault("a2a-version", version)
        return context


class Server:
    def __init__(self, core: Core) -> None:
        self._core = core
        handler, contexts = Handler(core), _Contexts()
        routes: list[BaseRoute] = []
        for base in ("/a2a", "/a2a/{agent}"):
            routes += create_rest_routes(
                handler, contexts, enable_v0_3_compat=True, path_prefix=base
            )
        for path in _RPC_PATHS:  # Last, or `/a2a/message:send` would be taken for an agent.
            routes += create_jsonrpc_routes(handler, path, contexts, enable_v0_3_compat=True)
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
                return await _answer(route, request)
        raise NotFound("A2A has no such operation. /.well-known/agent-card.json is the card.")

    def _door(self, request: Request, caller: Caller) -> Door:
        config = self._core.config
        origin = (config.http.public_url or str(request.base_url)).rstrip("/")
        return door_for(config, caller, origin, request.path_params.get("agent"))


async def _answer(route: Route, request: Request) -> Response:
    sent = request.headers.get("content-type", JSON).partition(";")[0].strip().lower()
    if request.method == "POST" and sent not in (JSON, A2A_JSON_MEDIA_TYPE):
        error = ContentTypeNotSupportedError(f"Send the request with Content-Type: {JSON}.")
        if route.path in _RPC_PATHS:
            return JSONResponse(build_error_response(None, error))
        return JSONResponse(
            {"error": build_rest_error_payload(error)["error"] | {"code": 415}}, 415
        )
    request.scope[REFUSALS] = []
    response: Response = await route.endpoint(request)
    for refusal in request.scope[REFUSALS]:
        raise refusal
    # Not every client knows the protocol's own media type, so it goes only to those that name it.
    named = A2A_JSON_MEDIA_TYPE in sent + request.headers.get("accept", "")
    if response.media_type == A2A_JSON_MEDIA_TYPE and not named:
        response.headers["content-type"] = JSON
    return response
