"""Search across messages."""

import asyncio
import logging

from fastapi import APIRouter, Request, Response

from coterie.actions.reading import index_messages
from coterie.domain.errors import Unavailable
from coterie.queries.search import search_messages, unindexed
from coterie.web.pages.site import Site, View

_RESULTS = 50
_PATIENCE_SECONDS = 0.5


def router(site: Site) -> APIRouter:
    routes, core = APIRouter(include_in_schema=False), site.core
    indexing: asyncio.Task[None] | None = None

    async def index() -> None:
        try:
            await index_messages(core)
        except Unavailable as error:
            logging.getLogger(__name__).info("Indexing stops until the next search: %s", error)

    async def catch_up() -> int:
        """How many messages are left. A long backlog goes on being indexed after the answer."""
        nonlocal indexing
        if not await core.db.read(unindexed):
            return 0
        if indexing is None or indexing.done():
            indexing = asyncio.create_task(index())
        await asyncio.wait([indexing], timeout=_PATIENCE_SECONDS)
        return await core.db.read(unindexed)

    @routes.get("/search")
    async def search(request: Request, q: str = "") -> Response:
        async def load() -> View:
            left = await catch_up()
            hits = await core.db.scan(lambda db: search_messages(db, q, _RESULTS))
            values = {"query": q, "hits": hits, "left": left, "most": _RESULTS}
            return View("search.html", "Search", values, "search", every=1 if left else 20)

        return await site.page(request, load)

    return routes
