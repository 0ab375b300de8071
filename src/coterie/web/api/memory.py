"""An agent's memories and working notes."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel

from coterie.actions import memory as actions
from coterie.actions.core import Core
from coterie.domain.shapes import shaped
from coterie.queries.memory import (
    Memory,
    Notes,
    export_markdown,
    list_memories,
    search_memories,
    working_notes,
)
from coterie.web.replies import reply


class Markdown(Response):
    media_type = "text/markdown"


class MemoryText(BaseModel, extra="forbid"):
    text: str


class NewMemory(MemoryText):
    id: str | None = None


def router(core: Core) -> APIRouter:
    routes = APIRouter(prefix="/api/agents/{agent}", tags=["memory"])

    def known(agent: str) -> str:
        return actions.remembering_agent(core, agent)

    @routes.get("/memories")
    @shaped(gives=dict[str, list[Memory]])
    async def memories(
        agent: str,
        q: str = "",
        tainted: bool | None = None,
        limit: Annotated[int, Query(ge=1, le=200)] = 50,
        before: Annotated[int | None, Query(ge=0, le=2**62)] = None,
    ) -> Response:
        """The newest first, or with `q` the best matches."""
        name = known(agent)
        if q:
            found = await core.db.scan(lambda db: search_memories(db, name, q, limit, tainted))
        else:
            found = await core.db.read(lambda db: list_memories(db, name, limit, before, tainted))
        return reply({"memories": found})

    @routes.get("/memories.md", response_class=Markdown)
    async def export_memories(agent: str) -> Response:
        name = known(agent)
        text = await core.db.scan(lambda db: export_markdown(db, name))
        return Markdown(text)

    @routes.post("/memories")
    @shaped(gives=Memory)
    async def remember(agent: str, body: NewMemory) -> Response:
        return reply(await actions.remember(core, known(agent), body.text, key=body.id))

    @routes.put("/memories/{memory_id}")
    @shaped(gives=Memory)
    async def edit_memory(agent: str, memory_id: str, body: MemoryText) -> Response:
        return reply(await actions.edit_memory(core, known(agent), memory_id, body.text))

    @routes.post("/memories/{memory_id}/vet")
    @shaped(gives=Memory)
    async def vet_memory(agent: str, memory_id: str, body: MemoryText | None = None) -> Response:
        """With `text`, it is refused if the memory no longer reads so."""
        seen = body.text if body else None
        return reply(await actions.vet(core, known(agent), memory_id, seen=seen))

    @routes.delete("/memories/{memory_id}")
    @shaped(gives=dict[str, str])
    async def forget(agent: str, memory_id: str) -> Response:
        await actions.forget(core, known(agent), memory_id)
        return reply({"id": memory_id})

    @routes.get("/notes")
    @shaped(gives=Notes)
    async def notes(agent: str) -> Response:
        name = known(agent)
        return reply(await core.db.read(lambda db: working_notes(db, name)))

    @routes.put("/notes")
    @shaped(gives=Memory)
    async def write_notes(agent: str, body: MemoryText) -> Response:
        return reply(await actions.write_notes(core, known(agent), body.text))

    return routes
