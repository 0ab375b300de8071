"""What waits for a person, and what people have allowed for always."""

from msgspec import Struct

from coterie.domain.tasks import Task
from coterie.store.database import Reader
from coterie.tasks.rows import select_tasks

WAITS_FOR_A_PERSON = "status = 'waiting' AND session_id IS NULL"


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


def waiting_for_people(db: Reader, limit: int, after: int) -> list[Task]:
    """The oldest first. Pass the last one's `seq` as `after` for the next page."""
    return select_tasks(db, f"{WAITS_FOR_A_PERSON} AND seq > ? ORDER BY seq LIMIT ?", after, limit)


def inbox(db: Reader, limit: int = 100, after: int = 0) -> list[InboxItem]:
    return [to_item(task) for task in waiting_for_people(db, limit, after)]


def to_item(task: Task) -> InboxItem:
    approval = task.spec.approval
    return InboxItem(
        id=task.id,
        kind=task.kind,
        text=task.brief,
        asker=task.requester,
        assignee=task.assignee,
        options=task.spec.options,
        savable=bool(approval and approval.savable),
        tainted=task.tainted,
        request=task.root_id,
        thread=task.thread_id,
        seq=task.seq,
        created_at=task.created_at,
    )


def saved_rules(db: Reader) -> list[SavedRule]:
    sql = "SELECT id, agent, rule, created_at FROM rules WHERE root_id = '' ORDER BY created_at"
    return [SavedRule(*row) for row in db.rows(sql)]
