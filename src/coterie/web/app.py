"""The FastAPI application."""

import asyncio
from collections.abc import Iterable
from functools import cache, partial

from fastapi import APIRouter, FastAPI, Response
from fastapi.middleware.asyncexitstack import AsyncExitStackMiddleware

from coterie.actions.core import Core
from coterie.domain.callers import for_tokens, public
from coterie.web import login
from coterie.web.auth import Gate
from coterie.web.health import Health
from coterie.web.pages import error_page
from coterie.web.replies import reply
from coterie.web.schema import openapi_of


def create_app(core: Core, routers: Iterable[APIRouter]) -> FastAPI:
    app = FastAPI(
        title="Coterie",
        openapi_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # Coterie has its own.
    )
    logins, probe = login.Logins(core), Health(core)
    for router in (*routers, login.router(core, logins)):
        # One flat list, so that the gate and the router always find the same route.
        app.router.routes.extend(router.routes)

    @app.get("/healthz")
    @public
    async def health() -> Response:
        """Whether the server is up and can store work."""
        return await probe.answer()

    document = cache(partial(openapi_of, app))

    @app.get("/openapi.json", include_in_schema=False)
    @for_tokens
    async def openapi() -> Response:
        return reply(await asyncio.to_thread(document))

    # The gate limits bodies and explains errors, so FastAPI's own layers for those are left out.
    routing = AsyncExitStackMiddleware(app.router)
    app.middleware_stack = Gate(routing, core, logins, app.router.routes, error_page)
    return app
