"""The way in, and the first run."""

import asyncio
from urllib.parse import quote

from fastapi import APIRouter, Request, Response
from starlette.responses import RedirectResponse

from coterie.actions.setup import KEYED, start_on, start_with_key
from coterie.config.first_run import Found, find_ollama
from coterie.config.live import LiveSettings
from coterie.models.endpoints import find_endpoint
from coterie.models.presets import PRESETS
from coterie.system.lazy import preload
from coterie.web.pages.site import Site, View
from coterie.web.replies import reply
lazy from coterie.coders.readiness import coding_agents


def router(site: Site) -> APIRouter:
    routes, core = APIRouter(include_in_schema=False), site.core

    @routes.get("/")
    async def home() -> Response:
        if agent := next(iter(core.config.team), None):
            return RedirectResponse(f"/chats/{quote(agent)}", 303)
        return RedirectResponse("/settings/agents" if core.config.agents else "/setup", 303)

    @routes.get("/setup")
    async def welcome(request: Request) -> Response:
        async def load() -> View:
            address = (find_endpoint("ollama", core.settings) or PRESETS["ollama"]).base_url
            ollama, programs = await asyncio.gather(find_ollama(address), _programs(core.settings))
            found = [*filter(None, [ollama.found]), *programs]
            values: dict[str, object] = {"ollama": ollama, "found": found, "providers": KEYED}
            values["at_hand"] = _is_on_this_machine(request)
            return View("setup.html", "Welcome", values)

        return await (home() if core.config.agents else site.page(request, load))

    @routes.post("/ui/setup")
    async def choose(fields: dict[str, str]) -> Response:
        if "route" in fields:
            await start_on(core.settings, fields["route"])
        else:
            provider, model, key = (fields.get(name, "") for name in ("provider", "model", "key"))
            await start_with_key(core.settings, provider, model, key)
        return reply({})

    return routes


def _is_on_this_machine(request: Request) -> bool:
    """The demo has a port of its own, which no proxy or container passes on."""
    ends = (request.url.hostname, request.client and request.client.host)
    return all(end in ("localhost", "127.0.0.1", "::1") for end in ends)


async def _programs(settings: LiveSettings) -> list[Found]:
    await preload("coterie.coders.readiness")
    ready = [each for each in await coding_agents(settings) if not each.problem]
    return [Found(each.route, f"{each.title} at {each.path}") for each in ready]
