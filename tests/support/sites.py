"""Small web sites on loopback, and a way to call a tool as the runner does."""

import contextlib
from dataclasses import dataclass, field

from aiohttp import web

from tests.support.seats import make_call


@dataclass
class Site:
    """`pages` maps a path to HTML or to an aiohttp handler. `seen` lists the requested paths."""

    pages: dict
    port: int = 0
    seen: list = field(default_factory=list)

    @property
    def address(self):
        return f"127.0.0.1:{self.port}"

    def url(self, path="/"):
        return f"http://{self.address}{path}"

    async def handle(self, request):
        self.seen.append(request.path)
        page = self.pages.get(request.path)
        if page is None:
            return web.Response(status=404, text="<p>Nothing here</p>", content_type="text/html")
        if isinstance(page, str):
            return web.Response(text=page, content_type="text/html")
        return await page(request)


@contextlib.asynccontextmanager
async def serving(pages=None):
    site = Site(pages or {})
    runner = web.ServerRunner(
        web.Server(site.handle, handler_cancellation=True), shutdown_timeout=0.1
    )
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    site.port = runner.addresses[0][1]
    try:
        yield site
    finally:
        await runner.cleanup()


def answer(body=b"", content_type="text/plain", status=200, **headers):
    async def handler(request):
        return web.Response(
            body=body, status=status, headers={"Content-Type": content_type, **headers}
        )

    return handler


def redirect(location):
    return answer(status=302, Location=location)


async def offered(toolset, seat):
    return {tool.spec.name: tool for tool in await toolset.tools(seat)}


async def use(toolset, seat, tool_name, /, **arguments):
    tool, call = (await offered(toolset, seat))[tool_name], make_call(seat)
    tool.intent(call, arguments)
    return await tool.run(call, arguments)
