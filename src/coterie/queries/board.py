"""The board: the tasks of kind `card`, in one column for each status."""

from typing import Any

from msgspec import Struct

from coterie.domain.errors import Invalid, NotFound
from coterie.domain.tasks import Ending, Reason, Status, Task
from coterie.store.database import Reader
from coterie.tasks.rows import find_task, select_tasks
from coterie.threads.projects import get_project

CARD = "card"
PAGE = 20
MAX_PAGE = 500
CREATED, COMMENT, EDITED = "created", "comment", "edited"
_HISTORY = 200


class Card(Struct, frozen=True, kw_only=True):
    id: str
    title: str
    status: Status  # A blocked card is `failed`, with the ending `blocked`.
    waiting_on: Reason | None
    ending: Ending | None
    error: str | None
    assignee: str
    creator: str
    priority: int
    check: str | None
    project: str | None
    thread: str | None
    tainted: bool
    created_at: float
    settled_at: float | None


class Column(Struct, frozen=True):
    status: Status
    cards: list[Card]
    next: str | None  # The cursor of the next page.


class Change(Struct, frozen=True):
    """A line of history. Its kind is `created`, `comment`, `edited` or the status reached."""

    seq: int
    at: float
    author: str
    kind: str
    text: str
    tainted: bool


class CardDetail(Struct, frozen=True, kw_only=True):
    card: Card
    body: str
    result: str | None
    after: list[Card]  # What it depends on.
    history: list[Change]  # The latest, oldest first.


def get_card(db: Reader, card_id: str) -> Task:
    task = find_task(db, card_id)
    if task is None or task.kind != CARD:
        raise NotFound(f"There is no card {card_id}. List the board to get its id.")
    return task


def board(
    db: Reader, assignee: str | None = None, project: str | None = None, limit: int = PAGE
) -> list[Column]:
    """The first page of every column."""
    return [column(db, status, assignee, project, limit) for status in Status]


def column(
    db: Reader,
    status: Status,
    assignee: str | None = None,
    project: str | None = None,
    limit: int = PAGE,
    cursor: str | None = None,
) -> Column:
    """Open cards in the order in which they would start; ended ones with the latest first."""
    if not 0 < limit <= MAX_PAGE:
        raise Invalid(f"A page has 1 to {MAX_PAGE} cards. Ask for the next page to see more.")
    rank, ended = ("settled_at", "NOT NULL") if status.settled else ("priority", "NULL")
    # Written out rather than bound, so that the partial indexes apply.
    where = f"kind = '{CARD}' AND settled_at IS {ended} AND status = '{status.value}'"
    arguments: list[Any] = []
    project_id = project and get_project(db, project).id
    for name, value in (("assignee", assignee), ("project_id", project_id)):
        if value:
            where += f" AND {name} = ?"
            arguments.append(value)

    def page(more: str, *values: Any) -> list[Task]:
        order = f"ORDER BY {rank} DESC, seq LIMIT {limit + 1}"
        return select_tasks(db, f"{where} {more} {order}", *arguments, *values)

    if cursor:
        last, seq = _read_cursor(cursor, status)
        tasks = page(f"AND {rank} = ? AND seq > ?", last, seq) + page(f"AND {rank} < ?", last)
    else:
        tasks = page("")
    shown = tasks[:limit]
    following = f"{getattr(shown[-1], rank)}_{shown[-1].seq}" if len(tasks) > limit else None
    return Column(status, list(map(to_card, shown)), following)


def card_detail(db: Reader, card_id: str) -> CardDetail:
    task = get_card(db, card_id)
    return CardDetail(
        card=to_card(task),
        body=split_brief(task.brief)[1],
        result=(task.outcome and task.outcome.text) or None,
        after=list(map(to_card, dependencies(db, card_id))),
        history=history(db, card_id),
    )


def dependencies(db: Reader, card_id: str) -> list[Task]:
    where = "id IN (SELECT target FROM waits WHERE waiter = ? AND dependency = 1)"
    return sorted(select_tasks(db, where, card_id), key=lambda task: task.seq)


def history(db: Reader, card_id: str) -> list[Change]:
    """The latest, oldest first."""
    rows = db.rows(
        "SELECT seq, at, author, kind, text, tainted FROM card_history"
        f" WHERE task_id = ? ORDER BY seq DESC LIMIT {_HISTORY}",
        card_id,
    )
    return [Change(r[0], r[1], r[2], r[3], r[4], bool(r[5])) for r in reversed(rows)]


def split_brief(brief: str) -> tuple[str, str]:
    """A card's title and body."""
    title, _, body = brief.partition("\n\n")
    return title, body


def to_card(task: Task) -> Card:
    outcome = task.outcome
    return Card(
        id=task.id,
        title=split_brief(task.brief)[0],
        status=task.status,
        waiting_on=task.waiting_on,
        ending=outcome.ending if outcome else None,
        error=(outcome.error or None) if outcome else None,
        assignee=task.assignee,
        creator=task.requester,
        priority=task.priority,
        check=task.spec.check,
        project=task.project_id,
        thread=task.thread_id,
        tainted=task.tainted,
        created_at=task.created_at,
        settled_at=task.settled_at,
    )


def state_of(card: Card) -> str:
    """Its status in words, with the reason."""
    if card.waiting_on:
        return f"waiting on {card.waiting_on}"
    if card.ending is Ending.BLOCKED:
        return "blocked"
    return f"failed: {card.ending}" if card.status is Status.FAILED else card.status


def _read_cursor(cursor: str, status: Status) -> tuple[float, int]:
    rank, _, seq = cursor.partition("_")
    try:
        if max(len(rank), len(seq)) > 18:
            raise ValueError
        return float(rank) if status.settled else int(rank), int(seq)
    except ValueError:
        raise Invalid("That is not a cursor of this column. Use a page's `next`.") from None
