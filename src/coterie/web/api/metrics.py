"""Prometheus metrics: among the owner's routes, and alone on a port of their own."""

import asyncio
import hmac

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import PlainTextResponse

from coterie.actions.core import Core
from coterie.config.home import owner_token
from coterie.domain.errors import CoterieError
from coterie.system.lazy import preload
from coterie.web.errors import explain, failure
from coterie.web.health import Health


def router(core: Core) -> APIRouter:
    routes = APIRouter(tags=["operations"])

    @routes.get("/metrics", response_class=PlainTextResponse)
    async def show_metrics() -> Response:
        """In Prometheus's text format."""
        return await _scrape(core)

    return routes


def metrics_app(core: Core) -> FastAPI:
    """It takes no cookie and changes nothing, so a scraper may use any name for this host."""
    app = FastAPI(openapi_url=None, exception_handlers={CoterieError: explain})

    @app.get("/metrics")
    async def show_metrics(request: Request) -> Response:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        name = core.config.telemetry.metrics_token_env
        tokens = (
            name and core.settings.secrets.get(name),
            await asyncio.to_thread(owner_token, core.home, core.settings.environ),
        )
        if scheme.lower() == "bearer" and any(
            hmac.compare_digest(given.strip().encode("latin-1"), token.encode())
            for token in filter(None, tokens)
        ):
            return await _scrape(core)
        why = "Send `Authorization: Bearer TOKEN`, with the token of telemetry.metrics_token_env."
        return failure(401, why, {"WWW-Authenticate": "Bearer"})

    app.get("/healthz")(Health(core).answer)
    return app


async def _scrape(core: Core) -> Response:
    prometheus = await preload("coterie.web.prometheus")
    response: Response = await prometheus.scrape(core)
    return response
