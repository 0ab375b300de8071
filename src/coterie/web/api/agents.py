"""Agents and the Butler. The config's own checks judge every value."""

from functools import partial
from typing import Annotated, Any
from urllib.parse import quote

import msgspec
from fastapi import APIRouter, Body, Response
from pydantic import BaseModel

from coterie.actions import agents
from coterie.actions.core import Core
from coterie.config.agent_export import SUFFIX, export_agent, read_export
from coterie.domain.settings import AgentSettings, ButlerSettings
from coterie.domain.shapes import shaped
from coterie.web.api.archiving import add_archiving
from coterie.web.replies import reply

Fields = Annotated[dict[str, Any], Body()]


class NewAgent(BaseModel, extra="allow"):
    """Also takes `soul`, and any of an agent's settings."""

    name: str


class SoulText(BaseModel, extra="forbid"):
    text: str


class AgentImport(BaseModel, extra="forbid", strict=True):
    file: str | dict[str, Any]
    confirm: bool = False
    name: str | None = None
    model: str | None = None
    replace: bool = False


class ImportResult(msgspec.Struct):
    imported: bool
    asks_for: list[str]
    agent: AgentSettings


def router(core: Core) -> APIRouter:
    routes = APIRouter(prefix="/api", tags=["agents"])

    @routes.get("/agents")
    @shaped(gives=dict[str, list[AgentSettings]])
    async def list_agents() -> Response:
        """With the archived ones."""
        return reply({"agents": list(core.config.agents.values())})

    @routes.post("/agents")
    @shaped(gives=AgentSettings)
    async def create_agent(body: NewAgent) -> Response:
        return reply(await agents.create_agent(core, body.name, body.model_extra or {}))

    @routes.post("/agents/import")
    @shaped(gives=ImportResult)
    async def import_agent(body: AgentImport) -> Response:
        """Without `confirm`, this only shows what the file asks for."""
        text = isinstance(body.file, str) and body.file.encode(errors="surrogatepass")
        offer = read_export(text or msgspec.json.encode(body.file))
        agent = offer.agent
        if body.confirm:
            agent = await agents.import_agent(
                core, offer, name=body.name, model=body.model, replace=body.replace
            )
        return reply(ImportResult(body.confirm, offer.preview(), agent))

    @routes.get("/agents/{name}")
    @shaped(gives=AgentSettings)
    async def show_agent(name: str) -> Response:
        return reply(agents.configured_agent(core.config, name))

    @routes.patch("/agents/{name}")
    @shaped(gives=AgentSettings)
    async def update_agent(name: str, fields: Fields) -> Response:
        """Change the given settings. Null puts one back to its default."""
        return reply(await agents.update_agent(core, name, fields))

    @routes.get("/agents/{name}/soul")
    @shaped(gives=dict[str, str])
    async def show_soul(name: str) -> Response:
        return reply({"text": agents.configured_agent(core.config, name).soul})

    @routes.put("/agents/{name}/soul")
    @shaped(gives=dict[str, str])
    async def write_soul(name: str, body: SoulText) -> Response:
        return reply({"text": (await agents.update_agent(core, name, {"soul": body.text})).soul})

    archive = partial(agents.archive_agent, core)
    add_archiving(routes, "/agents/{name}", "agent", AgentSettings, archive)

    @routes.get("/agents/{name}/export")
    @shaped(gives=dict[str, Any])
    async def export(name: str) -> Response:
        name = agents.configured_agent(core.config, name).name
        headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name)}{SUFFIX}"}
        return Response(export_agent(core.settings, name), 200, headers, "application/json")

    @routes.get("/butler")
    @shaped(gives=ButlerSettings)
    async def show_butler() -> Response:
        return reply(core.config.butler)

    @routes.patch("/butler")
    @shaped(gives=ButlerSettings)
    async def update_butler(fields: Fields) -> Response:
        """Takes `enabled`, `display_name` and `instructions`."""
        return reply(await agents.update_butler(core, fields))

    return routes
