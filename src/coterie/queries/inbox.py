"""What waits for a person, and what people have allowed for always."""

from msgspec import Struct, json

from coterie.domain.approvals import Approval
from coterie.domain.tasks import Task
from coterie.store.database import Reader, Row
from coterie.tasks.rows import select_tasks

WAITS_FOR_A_PERSON = "status = 'waiting' AND session_id IS NULL"
_PAGE = f"{WAITS_FOR_A_PERSON} AND seq > ? ORDER BY seq LIMIT ?"


class InboxItem(Struct, frozen=True, kw_only=True):
    id: str
    kind: str  # `approval` or `question`.
    text: str
    asker: str
    assignee: str
    options: tuple[str, ...]
    savable: bool  # It can be allowed for the request, or always.
    tainted: bool
    request: str
    thread: str | None
    seq: int
    created_at: float


class SavedRule(Struct, frozen=True):
    id: str
    agent: str
    rule: str
    created_at: float


class _Choices(Struct):
    """The little of a `Spec` that an item shows."""

    options: tuple[str, ...] = ()
    approval: Approval | None = None


def waiting_for_people(db: Reader, limit: int, after: int) -> list[Task]:
    """The oldest first. Pass the last one's `seq` as `after` for the next page."""
    return select_tasks(db, _PAGE, after, limit)


def inbox(db: Reader, limit: int = 100, after: int = 0) -> list[InboxItem]:
    """The same page, without the cost of reading each task whole."""
    columns = "id, kind, brief, requester, assignee, spec, tainted, root_id, thread_id, seq"
    rows = db.rows(f"SELECT {columns}, created_at FROM tasks WHERE {_PAGE}", after, limit)
    return list(map(_to_item, rows))


def _to_item(row: Row) -> InboxItem:
    task_id, kind, brief, asker, assignee, spec, tainted, request, thread, seq, created_at = row
    choices = json.decode(spec, type=_Choices)
    return InboxItem(
        id=task_id,
        kind=kind,
        text=brief,
        asker=asker,
        assignee=assignee,
        options=choices.options,
        savable=bool(choices.approval and choices.approval.savable),
        tainted=bool(tainted),
        request=request,
        thread=thread,
        seq=seq,
        created_at=created_at,
    )


def saved_rules(db: Reader) -> list[SavedRule]:
    sql = "SELECT id, agent, rule, created_at FROM rules WHERE root_id = '' ORDER BY created_at"
    return [SavedRule(*row) for row in db.rows(sql)]
