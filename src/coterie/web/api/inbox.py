"""What waits for the owner, and the rules that the owner's answers saved."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from msgspec import Struct

from coterie.actions import approvals
from coterie.actions.core import Core
from coterie.domain.approvals import Scope
from coterie.domain.errors import Invalid
from coterie.domain.shapes import parse_body, shaped
from coterie.queries.inbox import InboxItem, SavedRule, inbox, saved_rules
from coterie.queries.tasks import TaskView
from coterie.web.api.tasks import task_reply
from coterie.web.replies import reply


class Inbox(Struct):
    items: list[InboxItem]


class Rules(Struct):
    rules: list[SavedRule]


class Answer(Struct, forbid_unknown_fields=True):
    """Either `decision`, for an approval, or only `text`, not blank, for a question."""

    decision: Literal["approve", "decline"] | None = None
    scope: Scope = "once"
    note: str = ""
    text: str | None = None


def router(core: Core) -> APIRouter:
    routes = APIRouter(prefix="/api", tags=["inbox"])

    @routes.get("/inbox")
    @shaped(gives=Inbox)
    async def list_inbox(
        limit: Annotated[int, Query(ge=1, le=1000)] = 100,
        after: Annotated[int, Query(ge=0, le=2**53)] = 0,
    ) -> Response:
        """The oldest first. Pass the last one's `seq` as `after` for the next page."""
        return reply(Inbox(await core.db.read(lambda db: inbox(db, limit, after))))

    @routes.post("/tasks/{task_id}/answer")
    @shaped(takes=Answer, gives=TaskView)
    async def answer_item(request: Request, task_id: str) -> Response:
        """The same answer twice is harmless. A different one is a conflict."""
        answer = parse_body(await request.body(), Answer)
        if answer.decision and answer.text is None:
            approve = answer.decision == "approve"
            await approvals.decide(core, task_id, approve, answer.scope, answer.note)
        elif answer.text is not None and answer == Answer(text=answer.text):
            await approvals.answer(core, task_id, answer.text)
        else:
            raise Invalid("Send either `decision` for an approval, or only `text` for a question.")
        return await task_reply(core, task_id)

    @routes.get("/rules")
    @shaped(gives=Rules)
    async def list_rules() -> Response:
        """What was allowed for always."""
        return reply(Rules(await core.db.read(saved_rules)))

    @routes.delete("/rules/{rule_id}", status_code=204)
    async def remove_rule(rule_id: str) -> None:
        await approvals.forget_rule(core, rule_id)

    return routes
