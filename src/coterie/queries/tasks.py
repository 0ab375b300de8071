"""Tasks as people see them."""

from collections import defaultdict

from msgspec import Struct

from coterie.domain.tasks import Ending, Reason, Status, Task
from coterie.queries.usage import Spent, spent_by_task, spent_on_task
from coterie.store.database import Reader, page_end
from coterie.tasks.rows import get_task, select_tasks


class RunView(Struct, frozen=True):
    worker: str
    started_at: float
    ended_at: float | None
    ending: str | None


class TaskView(Struct, frozen=True, kw_only=True):
    id: str
    kind: str
    status: Status
    waiting_on: Reason | None
    waiting_detail: str
    result: str | None  # For a task that did not finish, what it had produced.
    error: str | None
    ending: Ending | None
    assignee: str
    requester: str
    title: str
    source: str | None  # The file that defined its sub-agent.
    parent: str | None
    request: str
    thread: str | None
    tainted: bool
    children: list[str]
    runs: list[RunView]
    usage: Spent  # Its own, without its children's.
    created_at: float
    settled_at: float | None


def request_tree(db: Reader, task_id: str) -> dict[str, TaskView]:
    """Every task of the request that this one belongs to, oldest first."""
    root_id = get_task(db, task_id).root_id
    tasks = select_tasks(db, "root_id = ? ORDER BY seq", root_id)
    spent = spent_by_task(db, root_id)
    children: defaultdict[str | None, list[str]] = defaultdict(list)
    for task in tasks:
        children[task.parent_id].append(task.id)
    runs: defaultdict[str, list[RunView]] = defaultdict(list)
    for row in db.rows(
        "SELECT task_id, runs.worker, started_at, ended_at, ending FROM tasks"
        " JOIN runs ON runs.task_id = tasks.id WHERE root_id = ? ORDER BY runs.epoch",
        root_id,
    ):
        runs[row[0]].append(RunView(*row[1:]))
    return {
        task.id: _view(task, children[task.id], runs[task.id], spent.get(task.id, Spent()))
        for task in tasks
    }


def task_view(db: Reader, task_id: str) -> TaskView:
    task = get_task(db, task_id)
    children = db.column("SELECT id FROM tasks WHERE parent_id = ? ORDER BY seq", task_id)
    sql = "SELECT worker, started_at, ended_at, ending FROM runs WHERE task_id = ? ORDER BY epoch"
    runs = [RunView(*row) for row in db.rows(sql, task_id)]
    return _view(task, children, runs, spent_on_task(db, task.root_id, task_id))


def allowance(db: Reader, root_id: str) -> int:
    """How many times `limits` a request may use."""
    times: int = db.value("SELECT allowance FROM tasks WHERE id = ?", root_id)
    return times


def recent_requests(
    db: Reader, limit: int, requester: str | None = None, before: int | None = None
) -> list[TaskView]:
    """The newest first. `before` is a task's `seq`."""
    by, arguments = ("AND requester = ?", [requester]) if requester else ("", [])
    sql = f"SELECT id FROM tasks WHERE parent_id IS NULL {by} AND seq < ? ORDER BY seq DESC LIMIT ?"
    return [
        task_view(db, task_id) for task_id in db.column(sql, *arguments, page_end(before), limit)
    ]


def _view(task: Task, children: list[str], runs: list[RunView], spent: Spent) -> TaskView:
    outcome = task.outcome
    return TaskView(
        id=task.id,
        kind=task.kind,
        status=task.status,
        waiting_on=task.waiting_on,
        waiting_detail=task.waiting_detail,
        result=(outcome.text or None) if outcome else None,
        error=(outcome.error or None) if outcome else None,
        ending=outcome.ending if outcome else None,
        assignee=task.assignee,
        requester=task.requester,
        title=task.title,
        source=task.spec.subagent.source if task.spec.subagent else None,
        parent=task.parent_id,
        request=task.root_id,
        thread=task.thread_id,
        tainted=task.tainted,
        children=children,
        runs=runs,
        usage=spent,
        created_at=task.created_at,
        settled_at=task.settled_at,
    )
