"""Wait: the second verb. A wait is a row, so it holds no slot and outlives the process."""

from collections.abc import Sequence

from coterie.domain.errors import Conflict
from coterie.domain.tasks import Reason, Status, Task, Wait
from coterie.domain.threads import RUNTIME
from coterie.store.database import Reader, Tx
from coterie.tasks.rows import end_run, find_task, get_task, move, select_tasks
from coterie.threads.messages import post


def wait(tx: Tx, task_id: str, until: Wait) -> Task:
    """End the task's run. It is queued at once if all that it waits for, or an approval, is in."""
    task = get_task(tx, task_id)
    unsettled = [
        target
        for target in until.on
        if tx.row("SELECT 1 FROM tasks WHERE id = ? AND settled_at IS NULL", target)
    ]
    add_waits(tx, task, unsettled)
    end_run(tx, task, "waiting")
    settled = set(until.on).difference(unsettled)
    decided = unsettled and any(_is_approval(tx, target) for target in settled)
    if decided or (not unsettled and (until.on or until.until is None)):
        return move(tx, task, Status.QUEUED, crashes=0)
    if until.until and until.reason in (Reason.QUOTA, Reason.BUDGET) and task.thread_id:
        # One notice serves all the tasks of a request that wait for the same reset.
        key = f"paused/{task.root_id}/{until.until // 3600}"
        post(tx, key, task.thread_id, RUNTIME, until.detail, kind="notice", task_id=task.id)
    return move(
        tx,
        task,
        Status.WAITING,
        waiting_on=until.reason,
        waiting_detail=until.detail,
        wake_at=until.until,
        crashes=0,
    )


def add_waits(tx: Tx, task: Task, targets: Sequence[str], dependency: bool = False) -> None:
    waiters = _waiting_for(tx, task.id) if targets else set()
    for target in targets:
        if target in waiters:
            raise Conflict(
                f"{task.id} cannot wait for {target}, which already waits for it. "
                "Remove one of the two waits."
            )
        tx.execute(
            "INSERT INTO waits (waiter, target, dependency) VALUES (?, ?, ?)"
            " ON CONFLICT DO NOTHING",
            *(task.id, target, int(dependency)),
        )


def still_waits(db: Reader, task_id: str) -> bool:
    return bool(
        db.row(
            "SELECT 1 FROM waits JOIN tasks ON tasks.id = waits.target"
            " WHERE waiter = ? AND settled_at IS NULL LIMIT 1",
            task_id,
        )
    )


def due(db: Reader) -> list[Task]:
    return select_tasks(db, "wake_at <= ? ORDER BY wake_at LIMIT 500", db.now)


def wake_due(tx: Tx) -> None:
    for task in sorted(due(tx), key=lambda task: task.seq):
        move(tx, task, Status.QUEUED)


def _is_approval(db: Reader, task_id: str) -> bool:
    task = find_task(db, task_id)
    return bool(task and task.spec.approval)


def _waiting_for(db: Reader, task_id: str) -> set[str]:
    """The task, and all that wait for it through any number of waits."""
    return set(
        db.column(
            "WITH RECURSIVE above (id) AS (SELECT CAST(? AS TEXT)"
            " UNION SELECT waiter FROM waits JOIN above ON waits.target = above.id)"
            " SELECT id FROM above",
            task_id,
        )
    )
