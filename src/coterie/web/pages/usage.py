"""Tokens and cost, by day, agent, model and request."""

import asyncio
import math
from datetime import timedelta
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from coterie.domain.local_time import last_midnight
from coterie.domain.tasks import Task
from coterie.queries.usage import Spent, spent_by, spent_over
from coterie.store.database import Reader
from coterie.tasks.rows import find_task
from coterie.web.pages.site import Site, View

_REQUESTS = 10


def router(site: Site) -> APIRouter:
    routes, core = APIRouter(include_in_schema=False), site.core

    @routes.get("/usage")
    async def usage(request: Request, days: Annotated[int, Query(ge=1, le=366)] = 7) -> Response:
        async def load() -> View:
            today = last_midnight(core.clock.now(), core.config.timezone)
            midnights = [today + timedelta(days=offset) for offset in range(1 - days, 2)]
            bounds = [midnight.timestamp() for midnight in midnights]
            breakdown, requests = await asyncio.gather(
                core.db.scan(partial(spent_over, bounds=bounds)),
                core.db.scan(partial(_largest_requests, since=bounds[0])),
            )
            daily = breakdown.periods
            values = {
                "days": days,
                "daily": list(zip(midnights, daily, strict=False)),
                "top_tokens": _axis_top(max(spent.tokens for spent in daily)),
                "top_usd": _axis_top(max(spent.usd or 0 for spent in daily)),
                "total": sum(daily, Spent()),
                "agents": breakdown.agents,
                "models": breakdown.models,
                "requests": requests,
            }
            return View("usage.html", "Usage", values, "usage")

        return await site.page(request, load)

    return routes


def _largest_requests(db: Reader, since: float) -> list[tuple[Task | None, Spent]]:
    requests = spent_by(db, "request", since, _REQUESTS)
    return [(find_task(db, root), spent) for root, spent in requests.items()]


def _axis_top(most: float) -> float:
    """A round number at or above `most`, whose half is round too. 0 for nothing."""
    if not most:
        return 0
    power = 10.0 ** math.floor(math.log10(most))
    return next((step * power for step in (1, 2, 4, 6, 8) if step * power >= most), 10 * power)
