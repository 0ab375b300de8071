"""Tokens and cost, by day, agent, model and request."""

import math
from datetime import timedelta
from functools import partial
from itertools import pairwise
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from coterie.domain.local_time import last_midnight
from coterie.queries.usage import spent_between, spent_by
from coterie.store.database import Reader
from coterie.tasks.rows import find_task
from coterie.web.pages.site import Site, View

_REQUESTS = 10


def router(site: Site) -> APIRouter:
    routes, core = APIRouter(include_in_schema=False), site.core

    @routes.get("/usage")
    async def usage(request: Request, days: Annotated[int, Query(ge=1, le=366)] = 7) -> Response:
        def view(db: Reader) -> View:
            today = last_midnight(db.now, core.config.timezone)
            midnights = [today + timedelta(days=offset) for offset in range(1 - days, 2)]
            since = midnights[0].timestamp()
            daily = [
                (start, spent_between(db, start.timestamp(), end.timestamp()))
                for start, end in pairwise(midnights)
            ]
            requests = spent_by(db, "request", since, _REQUESTS)
            values = {
                "days": days,
                "daily": daily,
                "top_tokens": _axis_top(max(spent.tokens for _, spent in daily)),
                "top_usd": _axis_top(max(spent.usd or 0 for _, spent in daily)),
                "total": spent_between(db, since, midnights[-1].timestamp()),
                "agents": spent_by(db, "agent", since),
                "models": spent_by(db, "model", since),
                "requests": [(find_task(db, root), spent) for root, spent in requests.items()],
            }
            return View("usage.html", "Usage", values, "usage")

        return await site.page(request, partial(core.db.scan, view))

    return routes


def _axis_top(most: float) -> float:
    """A round number at or above `most`, whose half is round too. 0 for nothing."""
    if not most:
        return 0
    power = 10.0 ** math.floor(math.log10(most))
    return next((step * power for step in (1, 2, 4, 6, 8) if step * power >= most), 10 * power)
