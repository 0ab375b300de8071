"""Settings > Agents: profile, memory, chat platforms, and saved approvals."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Body, Request, Response

from coterie.actions import channels
from coterie.actions.agents import configured_agent
from coterie.actions.pairing import approve_pairing, revoke_pairing
from coterie.domain.projects import BUTLER
from coterie.domain.settings import AgentSettings, Permission
from coterie.queries.channels import health, pairings
from coterie.queries.inbox import saved_rules
from coterie.queries.memory import list_memories, search_memories, working_notes
from coterie.store.database import Reader
from coterie.web.pages.site import Cursor, Site, View
from coterie.web.replies import reply

Field = Annotated[str, Body(embed=True)]

_MEMORIES = 30
_HEALTH_SECONDS = 2
_PERMISSIONS = (
    (Permission.READ_ONLY, "Read-only: changes nothing"),
    (Permission.ASK, "Ask: every change needs approval"),
    (Permission.WORKSPACE, "Workspace: free inside its folder"),
    (Permission.FULL, "Full: anything, without asking"),
)


def router(site: Site) -> APIRouter:
    routes = APIRouter(include_in_schema=False)
    _pages(routes, site)
    _chat_platforms(routes, site)
    return routes


def _tab(site: Site, agent: AgentSettings, tab: str, template: str, **values: Any) -> View:
    values |= {
        "agent": agent,
        "tab": tab,
        "api": f"/api/agents/{quote(agent.name)}",
        "is_butler": agent.name == BUTLER and site.core.config.butler.enabled,
    }
    return View(f"settings/{template}.html", agent.display_name or agent.name, values, "settings")


def _pages(routes: APIRouter, site: Site) -> None:
    core = site.core

    @routes.get("/settings")
    @routes.get("/settings/agents")
    async def team(request: Request) -> Response:
        async def load() -> View:
            values = {"permissions": _PERMISSIONS}
            return View("settings/agents.html", "Settings", values, "settings")

        return await site.page(request, load)

    @routes.get("/settings/agents/{name}")
    async def profile(request: Request, name: str) -> Response:
        async def load() -> View:
            agent = configured_agent(core.config, name)
            servers = (f"mcp:{server}" for server in core.config.mcp_servers)
            toolsets = dict.fromkeys((*core.settings.known.toolsets, *servers, *agent.toolsets))
            return _tab(
                site, agent, "Profile", "profile", permissions=_PERMISSIONS, toolsets=toolsets
            )

        return await site.page(request, load)

    @routes.get("/settings/agents/{name}/memory")
    async def memory(request: Request, name: str, q: str = "", before: Cursor = None) -> Response:
        def view(db: Reader) -> View:
            agent = configured_agent(core.config, name)
            if q:
                found = search_memories(db, agent.name, q, _MEMORIES)
            else:
                found = list_memories(db, agent.name, _MEMORIES + 1, before)
            return _tab(
                site,
                agent,
                "Memory",
                "memory",
                query=q,
                notes=working_notes(db, agent.name),
                memories=found[:_MEMORIES],
                earlier=found[-2].seq if len(found) > _MEMORIES else None,
            )

        return await site.page(request, partial(core.db.scan, view))

    @routes.get("/settings/rules")
    async def rules(request: Request) -> Response:
        def view(db: Reader) -> View:
            return View("settings/rules.html", "Settings", {"rules": saved_rules(db)}, "settings")

        return await site.page(request, partial(core.db.scan, view))


def _chat_platforms(routes: APIRouter, site: Site) -> None:
    core, settings = site.core, site.core.settings

    @routes.get("/settings/agents/{name}/chats")
    async def platforms(request: Request, name: str) -> Response:
        def view(db: Reader) -> View:
            kinds = settings.known.channel_types
            shown = _tab(
                site,
                configured_agent(core.config, name),
                "Chat platforms",
                "chats",
                platforms={kind: channels.secret_fields(settings, kind) for kind in kinds},
                route_hints={kind: each.route_hint for kind, each in kinds.items()},
                health=health(db, core.config),
                pairings=pairings(db),
            )
            return replace(shown, every=_HEALTH_SECONDS)

        return await site.page(request, partial(core.db.read, view))

    @routes.post("/ui/agents/{agent}/connect/{kind}")
    async def connect(agent: str, kind: str, fields: dict[str, str]) -> Response:
        name, home = fields.get("name", "").strip(), fields.get("home", "").strip()
        await channels.connect(settings, name, kind, fields, agent=agent, home=home)
        return reply({})

    @routes.post("/ui/agents/{agent}/home")
    async def set_home(agent: str, home: Field, report: Field) -> Response:
        await channels.set_home(settings, agent, home, report)
        return reply({})

    @routes.post("/ui/connections/{name}/secret")
    async def replace_secret(name: str, variable: Field, value: Field) -> Response:
        await channels.replace_secret(settings, name, variable, value)
        return reply({})

    @routes.post("/ui/pairings")
    async def let_in(code: Field) -> Response:
        return reply(await core.db.write(lambda tx: approve_pairing(tx, code)))

    @routes.delete("/ui/pairings")
    async def shut_out(channel: Field, sender: Field) -> Response:
        await core.db.write(lambda tx: revoke_pairing(tx, channel, sender))
        return reply({})
