"""Tokens and cost."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from msgspec import Struct

from coterie.actions.core import Core
from coterie.domain.shapes import shaped
from coterie.queries.usage import Grouping, Spent, spent_by
from coterie.web.replies import reply


class UsageReport(Struct):
    usage: dict[str, Spent]


def router(core: Core) -> APIRouter:
    routes = APIRouter(tags=["usage"])

    @routes.get("/api/usage")
    @shaped(gives=UsageReport)
    async def show_usage(
        by: Grouping = "agent",
        days: Annotated[float, Query(gt=0, le=36_500)] = 30,
        limit: Annotated[int, Query(ge=1, le=1000)] = 100,
    ) -> Response:
        """The dearest first."""
        since = core.clock.now() - days * 86400
        return reply(UsageReport(await core.db.scan(lambda db: spent_by(db, by, since, limit))))

    return routes
