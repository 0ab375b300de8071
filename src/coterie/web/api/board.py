"""The board. A card is a task, so `/api/tasks/{id}` stops it, retries it and follows it."""

from fastapi import APIRouter, Response
from pydantic import BaseModel

from coterie.actions.board import NewCard, comment, create_card
from coterie.actions.card_edits import CardEdit, edit_card
from coterie.actions.core import Core
from coterie.domain.shapes import shaped
from coterie.domain.tasks import Status
from coterie.queries.board import PAGE, Card, CardDetail, Column, board, card_detail, column
from coterie.web.replies import reply


class CardBody(BaseModel, extra="forbid", strict=True):
    title: str
    assignee: str | None = None
    body: str = ""
    priority: int = 0
    after: list[str] = []
    check: str | None = None
    project: str | None = None
    to: str | None = None
    id: str | None = None


class CardChanges(BaseModel, extra="forbid", strict=True):
    title: str | None = None
    assignee: str | None = None
    body: str | None = None
    priority: int | None = None
    after: list[str] | None = None
    check: str | None = None


class CommentBody(BaseModel, extra="forbid"):
    text: str
    id: str | None = None


def router(core: Core) -> APIRouter:
    routes = APIRouter(prefix="/api", tags=["board"])

    @routes.get("/board")
    @shaped(gives=dict[str, list[Column]])
    async def whole_board(
        assignee: str | None = None, project: str | None = None, limit: int = PAGE
    ) -> Response:
        """The first page of each column."""
        columns = await core.db.read(lambda db: board(db, assignee, project, limit))
        return reply({"columns": columns})

    @routes.get("/board/{status}")
    @shaped(gives=Column)
    async def board_column(
        status: Status,
        assignee: str | None = None,
        project: str | None = None,
        limit: int = PAGE,
        cursor: str | None = None,
    ) -> Response:
        page = await core.db.read(lambda db: column(db, status, assignee, project, limit, cursor))
        return reply(page)

    @routes.post("/cards")
    @shaped(gives=Card)
    async def file_card(body: CardBody) -> Response:
        card = NewCard(**body.model_dump(exclude={"id"}), key=body.id)
        return reply(await create_card(core, card))

    @routes.get("/cards/{card_id}")
    @shaped(gives=CardDetail)
    async def show_card(card_id: str) -> Response:
        return reply(await core.db.read(lambda db: card_detail(db, card_id)))

    @routes.patch("/cards/{card_id}")
    @shaped(gives=Card)
    async def change_card(card_id: str, body: CardChanges) -> Response:
        return reply(await edit_card(core, card_id, CardEdit(**body.model_dump())))

    @routes.post("/cards/{card_id}/comments")
    @shaped(gives=Card)
    async def comment_on_card(card_id: str, body: CommentBody) -> Response:
        return reply(await comment(core, card_id, body.text, key=body.id))

    return routes
