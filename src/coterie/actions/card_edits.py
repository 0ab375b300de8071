"""A person changes a card: its text, priority, check, dependencies or assignee."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from coterie.actions.assignments import spec_for_request
from coterie.actions.board import card_brief, card_request, clean_check, log, pass_on
from coterie.actions.core import Core
from coterie.domain.entries import User
from coterie.domain.errors import Conflict
from coterie.domain.ids import random_id
from coterie.domain.settings import lowest
from coterie.domain.tasks import OWNER, Reason, Spec, Status, Task
from coterie.queries.board import (
    COMMENT,
    EDITED,
    Card,
    dependencies,
    get_card,
    history,
    split_brief,
    to_card,
)
from coterie.store.database import Tx, to_json, update_row
from coterie.store.events import emit
from coterie.tasks.leases import hand_back
from coterie.tasks.rows import move
from coterie.tasks.sessions import leave_steering
from coterie.tasks.settling import cancel_all
from coterie.tasks.waiting import add_waits, still_waits


class CardEdit(Struct, frozen=True, kw_only=True):
    """None leaves a field as it is. An empty `check` or `after` removes it."""

    title: str | None = None
    body: str | None = None
    priority: int | None = None
    check: str | None = None
    after: Sequence[str] | None = None
    assignee: str | None = None


async def edit_card(core: Core, card_id: str, edit: CardEdit, author: str = OWNER) -> Card:
    """All of the edit applies, or none. A blocked or stopped card stays so until it is retried."""
    taker: tuple[str, Spec] | None = None
    if edit.assignee:
        grant = (await core.db.read(lambda db: get_card(db, card_id))).spec.grant
        taker = await spec_for_request(core, edit.assignee, grant.origin, grant.approver)
    return await core.engine.write(lambda tx: _edit(tx, core, card_id, edit, taker, author))


def _edit(
    tx: Tx, core: Core, card_id: str, edit: CardEdit, taker: tuple[str, Spec] | None, author: str
) -> Card:
    card = get_card(tx, card_id)
    if card.status is Status.DONE:
        raise Conflict(f"{card.id} is done. File a new card for more work.")
    title, body = split_brief(card.brief)
    reassigned = taker is not None and taker[0] != card.assignee
    assignee, spec = taker if taker and reassigned else (card.assignee, card.spec)
    check = card.spec.check if edit.check is None else clean_check(edit.check)
    # Its creator's caps stay: a person who picks another worker has not vouched for the brief.
    grant = replace(card.spec.grant, workspace=spec.grant.workspace)
    if reassigned:
        grant = replace(grant, ceiling=lowest(grant.ceiling, spec.grant.ceiling))
    brief = card_brief(
        core, title if edit.title is None else edit.title, body if edit.body is None else edit.body
    )
    priority = card.priority if edit.priority is None else edit.priority
    spec = replace(spec, grant=grant, check=check)
    new = card_request(tx, assignee, spec, brief, priority, edit.after or (), card.project_id)
    waited_for = {task.id for task in dependencies(tx, card.id)}
    reordered = edit.after is not None and set(new.after) != waited_for
    changes = {
        "text": brief != card.brief,
        f"priority {priority}": priority != card.priority,
        f"check {check or 'removed'}": check != card.spec.check,
        f"after {', '.join(new.after) or 'nothing'}": reordered,
        f"assignee {assignee}": reassigned,
    }
    if not (summary := "; ".join(name for name, changed in changes.items() if changed)):
        return to_card(card)
    log(tx, random_id("k"), card, author, EDITED, summary)
    emit(tx, "card", {}, card)
    _update(tx, card, brief=brief, priority=priority)
    if reassigned or check != card.spec.check:
        _update(tx, card, spec=to_json(new.spec))
        if card.status is Status.RUNNING:
            hand_back(tx, card.id)  # A run keeps the spec that it started with.
        _update(tx, card, pool=new.pool, pool_size=new.pool_size)  # Once it has left the old one.
    if reassigned:
        _reassign(tx, card, assignee, new.spec.agent)
    elif brief != card.brief and card.first_entry is not None:
        edited = f"[This card was edited. It now reads:]\n{brief}"
        leave_steering(tx, card, User(edited, origin="steer"))
    if reordered:
        _depend(tx, get_card(tx, card.id), new.after)
    if reassigned or reordered:
        _requeue(tx, get_card(tx, card.id))
    return to_card(get_card(tx, card.id))


def _reassign(tx: Tx, card: Task, assignee: str, agent: str) -> None:
    """The new worker gets a session of its own, with the comments so far."""
    asked = tx.column(
        "SELECT id FROM tasks WHERE parent_id = ? AND awaited = 1 AND settled_at IS NULL", card.id
    )
    cancel_all(tx, asked, f"{card.id}, which asked for it, was reassigned.")
    tx.execute("DELETE FROM waits WHERE waiter = ? AND dependency = 0", card.id)
    tx.execute("DELETE FROM mail WHERE session_id = ? AND task_id = ?", card.session_id, card.id)
    _update(tx, card, assignee=assignee, agent=agent, session_id=random_id("s"), first_entry=None)
    card = get_card(tx, card.id)
    for change in history(tx, card.id):
        if change.kind == COMMENT:
            pass_on(tx, card, change.author, change.text, change.tainted)


def _depend(tx: Tx, card: Task, after: Sequence[str]) -> None:
    if card.first_entry is not None and not card.status.settled:
        raise Conflict(f"{card.id} has started. Stop it, change what it waits for, then retry it.")
    tx.execute("DELETE FROM waits WHERE waiter = ? AND dependency = 1", card.id)
    add_waits(tx, card, after, dependency=True)
    for task in dependencies(tx, card.id):
        if task.status in (Status.FAILED, Status.CANCELLED) and not card.status.settled:
            raise Conflict(f"Cannot wait for {task.id}: it is {task.status}. Retry it first.")


def _requeue(tx: Tx, card: Task) -> None:
    if card.status.settled:
        return
    if still_waits(tx, card.id):
        move(tx, card, Status.WAITING, waiting_on=Reason.DEPENDENCY)
    else:
        move(tx, card, Status.QUEUED)


def _update(tx: Tx, card: Task, **columns: Any) -> None:
    update_row(tx, "tasks", card.id, columns)
