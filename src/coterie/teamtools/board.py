"""Toolset `board`, and the tools of whoever works on a card."""

from collections.abc import Sequence
from dataclasses import replace as replace_field
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from coterie.actions.assignments import assign, teammate
from coterie.actions.board import add_comment, card_brief, card_request
from coterie.actions.core import Core
from coterie.domain.entries import Entry, User
from coterie.domain.settings import lowest
from coterie.domain.tasks import Ending, Outcome, Request, Spec, Status, Task, is_peer
from coterie.domain.tools import Call, Output, Risk, Seat, Tool, ToolError, Toolset
from coterie.domain.transcript import Transcript
from coterie.queries.board import (
    CARD,
    COMMENT,
    Card,
    CardDetail,
    board,
    card_detail,
    dependencies,
    get_card,
    state_of,
)
from coterie.store.database import Database, Tx
from coterie.tasks.budget import admit
from coterie.tasks.reopening import retry as reopen
from coterie.tasks.rows import check_lease
from coterie.tools.define import bind_all, tool

_OPEN_SHOWN, _ENDED_SHOWN = 30, 5
_RESULTS_CHARACTERS = 20_000


class BoardTools(Toolset):
    def __init__(self, core: Core) -> None:
        self._core = core
        self._tools = bind_all(self)

    async def tools(self, seat: Seat) -> Sequence[Tool]:
        return self._tools if seat.leads else ()

    @tool(Risk.NONE, pure=True)
    async def board_create(
        self,
        call: Call,
        title: str,
        assignee: str,
        body: str = "",
        after: Annotated[list[str], Meta(description="Ids of cards to finish first")] | None = None,
        priority: Annotated[int, Meta(description="Higher starts first")] = 0,
    ) -> Request:
        """File a card for long work. An agent (or you) does it in a fresh session, and the result
        comes back here later."""
        core, seat = self._core, call.seat
        member, spec = assign(core, seat, assignee)
        brief = card_brief(core, title, body)
        project = seat.task.project_id
        request = await core.db.read(
            lambda db: card_request(db, member, spec, brief, priority, after or (), project)
        )
        return replace(request, background=True)

    @tool(Risk.NONE, pure=True)
    async def board_list(self, call: Call, id: str | None = None) -> Output:
        """List the cards, or show one with its result and comments."""
        if id:
            return _described(await self._core.db.read(lambda db: card_detail(db, id)))
        project = call.seat.task.project_id
        lines = []
        for column in await self._core.db.read(lambda db: board(db, None, project, _OPEN_SHOWN)):
            shown = column.cards[: _ENDED_SHOWN if column.status.settled else None]
            lines += [_line(card, hidden=card.tainted and not call.tainted) for card in shown]
            if column.next or len(shown) < len(column.cards):
                lines.append(f"- and more that are {column.status}")
        return Output("\n".join(lines) or "The board is empty.")

    @tool(Risk.NONE)
    async def board_comment(
        self,
        call: Call,
        id: str,
        text: str,
        retry: Annotated[bool, Meta(description="Also unblock it")] = False,
    ) -> str:
        """Comment on a card. Its worker reads it."""
        core, task = self._core, call.seat.task

        def change(tx: Tx) -> str:
            check_lease(tx, task)
            card = get_card(tx, id)
            if card.id == task.id:
                raise ToolError("This is your own card. Put it in your result.")
            self._check_authority(call.seat, card)
            if add_comment(tx, core, call.key, card, task.assignee, text, call.tainted) and retry:
                self._unblock(tx, task, card)
            return f"Added. The card is {get_card(tx, id).status}."

        return await core.engine.write(change)

    def _check_authority(self, seat: Seat, card: Task) -> None:
        """A comment directs the worker, so it takes the authority to have filed such a card."""
        agent = teammate(self._core.config, card.spec.agent)

        def working(spec: Spec) -> Seat:
            return replace_field(seat, task=replace(card, spec=spec), agent=agent)

        _, spec = assign(self._core, seat, card.assignee if is_peer(card.assignee) else agent.name)
        theirs, mine = working(card.spec), working(spec)
        wider = lowest(theirs.permission, mine.permission) is not theirs.permission
        elsewhere = card.spec.grant.workspace != mine.task.spec.grant.workspace
        if wider or elsewhere or not set(theirs.toolsets) <= set(mine.toolsets):
            raise ToolError(
                f"{card.id} works with more permission than you could give, or in another folder, "
                "so you cannot direct it. Tell the person instead."
            )

    def _unblock(self, tx: Tx, task: Task, card: Task) -> None:
        if card.status is not Status.FAILED or card.requester != task.assignee:
            raise ToolError(
                f"Nothing was added: you can retry only a blocked or failed card that you filed, "
                f"and {card.id} is {card.status}, filed by {card.requester}."
            )
        # Each attempt's report is a task, so this ends a cycle of blocking and retrying.
        attempt = Request(to=card.assignee, brief=card.brief, kind=CARD, nested=False)
        if breach := admit(tx, card, attempt, self._core.config.limits):
            raise ToolError(f"Nothing was added. {breach} Only a person can retry it now.")
        reopen(tx, card)


class CardTools(Toolset):
    """Offered to a card's worker, whichever toolsets it has."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._tools = bind_all(self)

    async def tools(self, seat: Seat) -> Sequence[Tool]:
        return self._tools if seat.task.kind == CARD else ()

    async def briefing(self, seat: Seat) -> str:
        task = seat.task
        if task.kind != CARD:
            return ""
        check = f" It is done only when this passes: `{task.spec.check}`" if task.spec.check else ""
        return (
            f"You work on card {task.id} of the board. Whoever filed it sees only your result, "
            f"so make that complete.{check}"
        )

    async def news(self, seat: Seat, transcript: Transcript) -> Sequence[Entry]:
        if seat.task.kind != CARD:
            return ()
        earlier = await self._db.read(lambda db: dependencies(db, seat.task.id))
        share = _RESULTS_CHARACTERS // max(1, len(earlier))
        return [_result_of(card, share) for card in earlier]

    @tool(Risk.NONE, pure=True)
    async def board_complete(self, call: Call, result: str) -> Outcome:
        """Finish your card with its result."""
        if not result.strip():
            raise ToolError("`result` is empty. Say what was done.")
        return Outcome(Ending.ANSWERED, result)

    @tool(Risk.NONE, pure=True)
    async def board_block(self, call: Call, reason: str) -> Outcome:
        """Give your card back because you cannot go on. Say what is needed."""
        if not reason.strip():
            raise ToolError("`reason` is empty. Say what is needed.")
        return Outcome(Ending.BLOCKED, error=reason)


def _result_of(card: Task, limit: int) -> User:
    text = card.outcome.text if card.outcome else ""
    if len(text) > limit:
        text = f"{text[:limit]}\n[Cut short. The card has the rest.]"
    heading = f"[Result of {card.id}, which your card waited for: {card.title}]"
    return User(f"{heading}\n{text}", tainted=card.tainted)


def _line(card: Card, hidden: bool = False) -> str:
    """Listing the board must not taint, so it leaves out what a tainted task may have written."""
    title = "(involves outside content; show it by id)" if hidden else card.title
    return f"- {card.id} [{state_of(card)}] {card.assignee}, p{card.priority}: {title}"


def _described(detail: CardDetail) -> Output:
    card = detail.card
    comments = [change for change in detail.history if change.kind == COMMENT]
    parts = [
        f"{_line(card)} (filed by {card.creator})",
        detail.body,
        *(f"After {earlier.id} [{earlier.status}]" for earlier in detail.after),
        *(f"{change.author}: {change.text}" for change in comments),
        card.error,
        detail.result and f"Result: {detail.result}",
    ]
    tainted = card.tainted or any(change.tainted for change in comments)
    return Output("\n\n".join(filter(None, parts)), tainted=tainted)
