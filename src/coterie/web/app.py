"""The FastAPI application."""

import asyncio
from collections.abc import Iterable
from functools import cache, partial

from fastapi import APIRouter, FastAPI, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from coterie.actions.core import Core
from coterie.domain.callers import for_tokens, public
from coterie.domain.errors import CoterieError
from coterie.web import login
from coterie.web.auth import Gate
from coterie.web.errors import explain
from coterie.web.health import Health
from coterie.web.pages import error_page
from coterie.web.replies import reply
from coterie.web.schema import openapi_of


def create_app(core: Core, routers: Iterable[APIRouter]) -> FastAPI:
    app = FastAPI(title="Coterie", openapi_url=None, redirect_slashes=False)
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

    for kind in (CoterieError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, partial(explain, error_page=error_page))
    app.add_middleware(
        Gate, core=core, logins=logins, routes=app.router.routes, error_page=error_page
    )
    return app
