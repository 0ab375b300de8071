"""Reading tasks, and the one way to add a task or change its status."""

from typing import Any

import msgspec
from msgspec.structs import replace

from coterie.domain.errors import LeaseLost, NotFound
from coterie.domain.tasks import Outcome, Reason, Spec, Status, Task
from coterie.store.database import Reader, Row, Tx, to_json
from coterie.store.events import emit

TASK_COLUMNS = ", ".join(Task.__struct_fields__)
_BY_ID = f"SELECT {TASK_COLUMNS} FROM tasks WHERE id = ?"


def to_task(row: Row) -> Task:
    fields = dict(zip(Task.__struct_fields__, row, strict=True))
    fields["spec"] = msgspec.json.decode(fields["spec"], type=Spec)
    fields["outcome"] = _to_outcome(fields["outcome"])
    return msgspec.convert(fields, Task, strict=False)  # Flags are stored as integers.


def _to_outcome(stored: str | None) -> Outcome | None:
    return msgspec.json.decode(stored, type=Outcome) if stored else None


def select_tasks(db: Reader, where: str, *arguments: Any) -> list[Task]:
    rows = db.rows(f"SELECT {TASK_COLUMNS} FROM tasks WHERE {where}", *arguments)
    return [to_task(row) for row in rows]


def find_task(db: Reader, task_id: str) -> Task | None:
    row = db.row(_BY_ID, task_id)
    return to_task(row) if row else None


def get_task(db: Reader, task_id: str) -> Task:
    if task := find_task(db, task_id):
        return task
    raise _no_such(task_id)


def outcome_of(db: Reader, task_id: str) -> Outcome | None:
    if row := db.row("SELECT outcome FROM tasks WHERE id = ?", task_id):
        return _to_outcome(row[0])
    raise _no_such(task_id)


def _no_such(task_id: str) -> NotFound:
    return NotFound(f"There is no task {task_id}. `coterie tasks` lists them.")


def unsettled_in_thread(db: Reader, thread_id: str) -> list[Task]:
    return select_tasks(db, "thread_id = ? AND settled_at IS NULL ORDER BY seq", thread_id)


def insert_task(tx: Tx, task: Task, awaited: bool) -> Task:
    """Store a task that has never run, and give it its `seq`."""
    seq = tx.value(
        "INSERT INTO tasks (id, kind, requester, assignee, agent, brief, spec, parent_id, root_id,"
        " depth, session_id, thread_id, project_id, replies, background, awaited, pool, pool_size,"
        " priority, tainted, status, waiting_on, created_at)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
        " RETURNING seq",
        *(task.id, task.kind, task.requester, task.assignee, task.spec.agent, task.brief),
        *(to_json(task.spec), task.parent_id, task.root_id, task.depth, task.session_id),
        *(task.thread_id, task.project_id, int(task.replies), int(task.background), int(awaited)),
        *(task.pool, task.pool_size, task.priority, int(task.tainted), str(task.status)),
        *(task.waiting_on and str(task.waiting_on), task.created_at),
    )
    return announce(tx, replace(task, seq=seq))


def move(
    tx: Tx,
    task: Task,
    status: Status,
    *,
    lease: tuple[str, float] | None = None,
    wake_at: float | None = None,
    waiting_on: Reason | None = None,
    waiting_detail: str = "",
    **fields: Any,
) -> Task:
    """Set a status and other fields. Whatever the old status held, a wait or a lease, ends.

    `task` must be as it now stands in `tx`. A `lease` is a worker and the time when it runs out.
    """
    tx.execute(
        f"UPDATE tasks SET {' = ?, '.join((*fields, 'status'))} = ?, waiting_on = ?,"
        " waiting_detail = ?, wake_at = ?, worker = ?, lease_until = ?, reserved_tokens = 0,"
        f" reserved_usd = 0{', written = 0' if lease else ''} WHERE id = ?",
        *map(_stored, fields.values()),
        *(str(status), waiting_on and str(waiting_on), waiting_detail, wake_at),
        *(lease or (None, None)),
        task.id,
    )
    fields.update(status=status, waiting_on=waiting_on, waiting_detail=waiting_detail)
    return announce(tx, replace(task, **fields))


def _stored(value: object) -> object:
    if isinstance(value, Outcome):
        return to_json(value)
    return int(value) if isinstance(value, bool) else value


def announce(tx: Tx, task: Task) -> Task:
    emit(tx, "task", {"status": task.status, "epoch": task.epoch}, task)
    tx.changed.append(task)
    return task


def end_run(tx: Tx, task: Task, ending: str) -> None:
    if task.status is Status.RUNNING:
        tx.execute(
            "UPDATE runs SET ended_at = ?, ending = ? WHERE task_id = ? AND epoch = ?",
            *(tx.now, ending, task.id, task.epoch),
        )


def check_lease(db: Reader, task: Task) -> None:
    """For a tool that writes by itself: refuse if the run that called it is stale."""
    sql = "SELECT 1 FROM tasks WHERE id = ? AND epoch = ? AND status = 'running'"
    if not db.row(sql, task.id, task.epoch):
        raise LeaseLost
