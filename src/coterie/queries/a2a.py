"""Requests that came over A2A, as their callers see them."""

from typing import Any, Literal

import msgspec
from msgspec import Struct

from coterie.domain.errors import NotFound
from coterie.domain.tasks import SILENT, Task
from coterie.store.database import Reader
from coterie.tasks.rows import get_task, select_tasks

KIND = "a2a"  # Of the task, and of the event that tells of a new `Standing`.
HOPS = "hops"  # The label that counts the servers that a request has been handed to.
MAX_HOPS = 5
TEXT_ONLY = "text_only"  # The label of a request whose caller accepts no JSON.

State = Literal["submitted", "working", "input_required", "completed", "failed", "canceled"]
ENDED = ("completed", "failed", "canceled")


class Standing(Struct, frozen=True):
    id: str
    caller: str
    agent: str
    context: str
    state: State
    note: str  # The question, the error, or what it waits for.
    question: str | None
    version: int
    updated_ms: int


class Line(Struct, frozen=True):
    name: str
    text: str
    from_caller: bool


class Webhook(Struct, frozen=True):
    name: str
    url: str
    token: str = ""
    scheme: str = ""
    credentials: str = ""
    legacy: bool = False  # It was set over version 0.3, and is told in that form.


class Search(Struct, frozen=True):
    caller: str
    agent: str | None = None
    context: str | None = None
    state: str | None = None
    since_ms: int | None = None


_COLUMNS = ", ".join(Standing.__struct_fields__)


def find_standing(db: Reader, task_id: str) -> Standing | None:
    row = db.row(f"SELECT {_COLUMNS} FROM a2a_tasks WHERE id = ?", task_id)
    return Standing(*row) if row else None


def own_standing(db: Reader, caller: str, task_id: str) -> Standing:
    """Another caller's task looks the same as none."""
    standing = find_standing(db, task_id)
    if standing is None or standing.caller != caller:
        raise NotFound(f"This token has no task {task_id[:100]}. Check the id.")
    return standing


def search(
    db: Reader, wanted: Search, limit: int, after: tuple[int, str] | None
) -> tuple[list[Standing], int]:
    """A page, with the latest change first, and how many match in all."""
    tests: dict[str, Any] = {
        "caller = ?": wanted.caller,
        "agent = ?": wanted.agent,
        "context = ?": wanted.context,
        "state = ?": wanted.state,
        "updated_ms >= ?": wanted.since_ms,
    }
    tests = {test: value for test, value in tests.items() if value is not None}
    matching = f"FROM a2a_tasks WHERE {' AND '.join(tests)}"
    rows = db.rows(
        f"SELECT {_COLUMNS} {matching} AND (updated_ms, id) < (?, ?)"
        " ORDER BY updated_ms DESC, id DESC LIMIT ?",
        *(*tests.values(), *(after or (2**62, "")), limit),
    )
    total = db.value(f"SELECT count(*) {matching}", *tests.values())
    return [Standing(*row) for row in rows], total


def history(db: Reader, task_id: str) -> list[Line]:
    rows = db.rows(
        "SELECT name, text, kind FROM a2a_messages JOIN messages ON messages.id = a2a_messages.id"
        " WHERE a2a_messages.task_id = ? ORDER BY seq",
        task_id,
    )
    return [Line(name, text, kind != "question") for name, text, kind in rows]


def answers(db: Reader, task_id: str) -> list[Task]:
    """The request's own task and its follow-ups, where they have ended with something to show."""
    where = "root_id = ? AND (id = root_id OR kind = 'follow-up') ORDER BY seq"
    return [
        task
        for task in select_tasks(db, where, task_id)
        if task.outcome and (task.outcome.files or task.outcome.text.strip() not in ("", SILENT))
    ]


def webhooks(db: Reader, task_id: str) -> list[Webhook]:
    stored = db.column("SELECT settings FROM a2a_webhooks WHERE task_id = ? ORDER BY id", task_id)
    return [msgspec.json.decode(each, type=Webhook) for each in stored]


def hops_of(db: Reader, task: Task) -> int:
    return int(get_task(db, task.root_id).spec.labels.get(HOPS, 0))


def takes_data(db: Reader, task: Task) -> bool:
    return TEXT_ONLY not in get_task(db, task.root_id).spec.labels
