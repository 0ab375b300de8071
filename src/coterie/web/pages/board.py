"""The board, a card, and the schedules."""

from functools import partial

from fastapi import APIRouter, Request, Response

from coterie.domain.tasks import Status
from coterie.queries.board import Card, card_detail, column
from coterie.queries.conversations import asked_by, unmet_dependencies
from coterie.queries.schedules import list_schedules
from coterie.store.database import Reader
from coterie.web.pages.site import Site, View

_COLUMNS = {
    "Queued": (Status.QUEUED,),
    "Running": (Status.RUNNING,),
    "Waiting": (Status.WAITING,),
    "Done": (Status.DONE,),
    "Not finished": (Status.FAILED, Status.CANCELLED),
}
_IN_A_COLUMN = 8
_ON_A_PAGE = 50
_OPEN = (Status.RUNNING, Status.QUEUED, Status.WAITING)


def router(site: Site) -> APIRouter:
    routes, core = APIRouter(include_in_schema=False), site.core

    @routes.get("/board")
    async def board(
        request: Request,
        assignee: str = "",
        project: str = "",
        status: Status | None = None,
        cursor: str | None = None,
    ) -> Response:
        def view(db: Reader) -> View:
            page = partial(column, db, assignee=assignee, project=project)
            if status:
                title = next(title for title, shown in _COLUMNS.items() if status in shown)
                columns = [(title, [page(status, limit=_ON_A_PAGE, cursor=cursor)])]
            else:
                columns = [
                    (title, [page(each, limit=_IN_A_COLUMN // len(shown)) for each in shown])
                    for title, shown in _COLUMNS.items()
                ]
            cards = [card for _, parts in columns for part in parts for card in part.cards]
            values = {
                "columns": columns,
                "any": bool(cards),
                "after": unmet_dependencies(db, [card.id for card in cards if card.waiting_on]),
                "others": [card for card in cards if card.status in _OPEN],
                "only": status,
                "assignee": assignee,
                "project": project,
            }
            return View("board.html", "Board", values, "board")

        return await site.page(request, partial(core.db.read, view))

    @routes.get("/cards/{card_id}")
    async def card(request: Request, card_id: str) -> Response:
        def view(db: Reader) -> View:
            detail = card_detail(db, card_id)
            others: dict[str, Card] = {card.id: card for card in detail.after}
            others |= {card.id: card for each in _OPEN for card in column(db, each).cards}
            others.pop(card_id, None)
            values = {"detail": detail, "others": others.values(), "asked": asked_by(db, card_id)}
            return View("card.html", detail.card.title, values, "board")

        return await site.page(request, partial(core.db.read, view))

    @routes.get("/schedules")
    async def schedules(request: Request) -> Response:
        def view(db: Reader) -> View:
            values = {"schedules": list_schedules(db)}
            return View("schedules.html", "Schedules", values, "schedules")

        return await site.page(request, partial(core.db.scan, view))

    return routes
