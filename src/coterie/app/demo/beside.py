"""The demo as a second server in this process, for the button on the set-up page."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Callable

from fastapi import APIRouter, Response

from coterie.actions.core import Core
from coterie.app.application import Application
from coterie.config.home import TOKEN_VARIABLE, owner_token
from coterie.config.login import login_link
from coterie.config.serving import server_url
from coterie.system.lazy import preload
from coterie.web.replies import reply
lazy from coterie.app.demo.home import prepare_demo
lazy from coterie.app.demo.sample import seed

OpenServer = Callable[..., contextlib.AbstractAsyncContextManager[tuple[Application, str]]]


@contextlib.asynccontextmanager
async def demo_routes(core: Core, open_server: OpenServer) -> AsyncIterator[APIRouter]:
    """A demo that the route has started ends with the block."""
    routes, starting = APIRouter(include_in_schema=False), asyncio.Lock()

    @routes.post("/ui/demo")
    async def open_demo() -> Response:
        await preload("coterie.app.demo.home")
        await preload("coterie.app.demo.sample")
        # A login cookie is named after the token, so sharing one would sign the owner out here.
        environ = {k: v for k, v in core.settings.environ.items() if k != TOKEN_VARIABLE}
        async with starting:
            settings = await prepare_demo(environ, os.getcwd())
            if url := server_url(settings.home):
                page = "/"
            else:
                server = open_server(settings, listen="127.0.0.1:0")
                demo, url = await exits.enter_async_context(server)
                page = await seed(demo.core)
        token = owner_token(settings.home, settings.environ)
        return reply({"link": login_link(url, token, core.clock.now(), page)})

    async with contextlib.AsyncExitStack() as exits:
        yield routes
