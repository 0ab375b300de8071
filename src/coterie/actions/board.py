"""Filing cards and commenting on them. Stopping and unblocking are `control.stop` and `retry`."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from coterie.actions.assignments import spec_for_request
from coterie.actions.core import Core
from coterie.actions.destinations import thread_for
from coterie.actions.intake import clean_text, refuse_overload
from coterie.actions.project_work import project_request, refuse_if_archived
from coterie.domain.entries import User
from coterie.domain.errors import Invalid
from coterie.domain.ids import derived_id, random_id
from coterie.domain.tasks import OWNER, PERSON, Request, Spec, Status, Task, is_person
from coterie.queries.board import CARD, COMMENT, CREATED, Card, get_card, to_card
from coterie.store.database import Reader, Tx
from coterie.store.events import emit
from coterie.tasks.opening import open_task, task_id_for
from coterie.tasks.rows import find_task
from coterie.tasks.sessions import leave_steering
from coterie.threads.projects import get_project
from coterie.threads.threads import ensure_thread

CARDS_AT_ONCE = 4  # For each assignee, outside a project.
MAX_PRIORITY = 100
_MAX_TITLE = 200
_MAX_BODY = 100_000
_MAX_COMMENT = 20_000
_MAX_CHECK = 4_000
_MAX_DEPENDENCIES = 100


class NewCard(Struct, frozen=True, kw_only=True):
    title: str
    assignee: str | None = None  # The default agent.
    body: str = ""
    priority: int = 0
    after: Sequence[str] = ()
    check: str | None = None
    project: str | None = None
    to: str | None = None  # The conversation that gets the result, besides the card itself.
    origin: str | None = None  # The folder to work in, for an agent that sets none.
    key: str | None = None  # Filing it again changes nothing.


async def create_card(core: Core, card: NewCard, author: str = OWNER) -> Card:
    """A person's card, which is a request of its own."""
    key = f"card/{card.key or random_id('k')}"
    assignee, spec = await spec_for_request(core, card.assignee, card.origin, author)
    spec = replace(spec, check=clean_check(card.check))
    brief = card_brief(core, card.title, card.body)

    def change(tx: Tx) -> Card:
        if earlier := find_task(tx, task_id_for(key)):
            return to_card(earlier)
        refuse_overload(tx, core.config)
        request = card_request(tx, assignee, spec, brief, card.priority, card.after, card.project)
        if card.to:
            thread = thread_for(tx, core.config, card.to)
        else:
            thread = ensure_thread(tx, f"card:{task_id_for(key)}", project_id=request.project)
        return to_card(open_task(tx, key, replace(request, thread=thread.id, replies=True), author))

    return await core.engine.write(change)


async def comment(
    core: Core, card_id: str, text: str, author: str = OWNER, *, key: str | None = None
) -> Card:
    """Its worker reads it at the next step, or on a retry. It restarts nothing."""

    def change(tx: Tx) -> Card:
        card = get_card(tx, card_id)
        add_comment(tx, core, key or random_id("k"), card, author, text)
        return to_card(card)

    return await core.engine.write(change)


def card_request(
    db: Reader,
    assignee: str,
    spec: Spec,
    brief: str,
    priority: int,
    after: Sequence[str],
    project: str | None,
) -> Request:
    """Cards share a pool, since priority decides only among tasks that wait for the same slots."""
    if abs(priority) > MAX_PRIORITY:
        raise Invalid(f"A priority is from -{MAX_PRIORITY} to {MAX_PRIORITY}; higher goes first.")
    if len(after) > _MAX_DEPENDENCIES:
        raise Invalid(f"A card can wait for {_MAX_DEPENDENCIES} others. Group them in stages.")
    if project:
        request = project_request(get_project(db, project), assignee, brief, CARD, spec)
    else:
        request = Request(to=assignee, brief=brief, kind=CARD, spec=spec)
        request = replace(request, pool=f"cards/{assignee}", pool_size=CARDS_AT_ONCE)
    earlier = tuple(get_card(db, card_id).id for card_id in dict.fromkeys(after))
    return replace(request, priority=priority, after=earlier)


def card_brief(core: Core, title: str, body: str) -> str:
    secrets = core.settings.secrets
    title = " ".join(clean_text(title, secrets, "A title", _MAX_TITLE).split())
    if not title:
        raise Invalid("The card has no title. Say in a line what is to be done.")
    return f"{title}\n\n{clean_text(body, secrets, 'A body', _MAX_BODY)}".strip()


def clean_check(command: str | None) -> str | None:
    command = (command or "").replace("\r\n", "\n").strip()
    if len(command) > _MAX_CHECK or "\0" in command:
        raise Invalid(f"A check is a command of up to {_MAX_CHECK:,} characters. Call a script.")
    return command or None


def add_comment(
    tx: Tx, core: Core, key: str, card: Task, author: str, text: str, tainted: bool = False
) -> bool:
    """False if `key` is known."""
    text = clean_text(text, core.settings.secrets, "A comment", _MAX_COMMENT)
    if not text:
        raise Invalid("The comment is empty. Write what the card's worker should know.")
    refuse_if_archived(tx, core.config, card)
    if not log(tx, f"comment/{key}", card, author, COMMENT, text, tainted):
        return False
    emit(tx, "card", {}, card)
    if card.status is not Status.DONE:
        pass_on(tx, card, author, text, tainted)
    return True


def pass_on(tx: Tx, card: Task, author: str, text: str, tainted: bool) -> None:
    said = f"[Comment on this card from {author.removeprefix(PERSON)}]\n{text}"
    entry = User(said, origin="steer", by_person=is_person(author), tainted=tainted)
    leave_steering(tx, card, entry)


def log(
    tx: Tx, key: str, card: Task, author: str, kind: str, text: str = "", tainted: bool = False
) -> bool:
    """Add to a card's history. False if `key` is known."""
    added = tx.row(
        "INSERT INTO card_history (id, task_id, at, author, kind, text, tainted)"
        " VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO NOTHING RETURNING seq",
        *(derived_id("h", f"{card.id}/{key}"), card.id, tx.now, author, kind, text, int(tainted)),
    )
    return added is not None


def keep_history(tx: Tx, task: Task) -> None:
    """An observer of the engine, so that a change made by any path is in the history."""
    if task.kind != CARD:
        return
    if task.epoch == 0 and log(tx, CREATED, task, task.requester, CREATED, "", task.tainted):
        return
    text = task.outcome.report() if task.outcome else task.waiting_on or ""
    status = task.status.value
    log(tx, f"{task.epoch}/{status}", task, task.assignee, status, str(text), task.tainted)
