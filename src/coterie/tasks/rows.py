"""Reading tasks, and the one way to change a task's status."""

from typing import Any

import msgspec

from coterie.domain.errors import LeaseLost, NotFound
from coterie.domain.tasks import Outcome, Reason, Spec, Status, Task
from coterie.store.database import Reader, Row, Tx
from coterie.store.events import emit

TASK_COLUMNS = ", ".join(Task.__struct_fields__)


def to_task(row: Row) -> Task:
    fields = dict(zip(Task.__struct_fields__, row, strict=True))
    fields["spec"] = msgspec.json.decode(fields["spec"], type=Spec)
    fields["status"] = Status(fields["status"])
    if fields["waiting_on"]:
        fields["waiting_on"] = Reason(fields["waiting_on"])
    if fields["outcome"]:
        fields["outcome"] = msgspec.json.decode(fields["outcome"], type=Outcome)
    for flag in ("replies", "background", "tainted"):
        fields[flag] = bool(fields[flag])
    return Task(**fields)


def select_tasks(db: Reader, where: str, *arguments: Any) -> list[Task]:
    rows = db.rows(f"SELECT {TASK_COLUMNS} FROM tasks WHERE {where}", *arguments)
    return [to_task(row) for row in rows]


def find_task(db: Reader, task_id: str) -> Task | None:
    return next(iter(select_tasks(db, "id = ?", task_id)), None)


def get_task(db: Reader, task_id: str) -> Task:
    if task := find_task(db, task_id):
        return task
    raise NotFound(f"There is no task {task_id}. `coterie tasks` lists them.")


def unsettled_in_thread(db: Reader, thread_id: str) -> list[Task]:
    return select_tasks(db, "thread_id = ? AND settled_at IS NULL ORDER BY seq", thread_id)


def move(tx: Tx, task: Task, status: Status, **columns: Any) -> Task:
    """Set a status and other columns. Whatever the old status held, a wait or a lease, ends."""
    columns = {
        "status": status.value,
        "waiting_on": None,
        "waiting_detail": "",
        "wake_at": None,
        "worker": None,
        "lease_until": None,
        "reserved_tokens": 0,
        "reserved_usd": 0.0,
    } | columns
    assignments = " = ?, ".join(columns)
    (row,) = tx.rows(
        f"UPDATE tasks SET {assignments} = ? WHERE id = ? RETURNING {TASK_COLUMNS}",
        *columns.values(),
        task.id,
    )
    return announce(tx, to_task(row))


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
