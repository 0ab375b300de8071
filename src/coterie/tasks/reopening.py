"""Retrying and steering, which both give a task another run in its old session."""

from typing import Any

from coterie.domain.entries import User
from coterie.domain.errors import Conflict
from coterie.domain.tasks import Reason, Status, Task, is_person
from coterie.store.database import Tx
from coterie.tasks.rows import move
from coterie.tasks.sessions import leave_steering
from coterie.tasks.waiting import still_waits


def retry(tx: Tx, task: Task) -> Task:
    if task.status not in (Status.FAILED, Status.CANCELLED):
        raise Conflict(f"{task.id} is {task.status}. Only a failed or stopped task can be retried.")
    return _reopen(tx, task)


def steer(tx: Tx, task: Task, instructions: User) -> Task:
    """The task reads `instructions` at its next step, or else in its next run."""
    _refuse_for_person(task)
    leave_steering(tx, task, instructions)
    return _reopen(tx, task) if task.status.settled else task


def _reopen(tx: Tx, task: Task) -> Task:
    _refuse_for_person(task)
    unmet = tx.value(
        "SELECT target FROM waits JOIN tasks ON tasks.id = waits.target"
        " WHERE waiter = ? AND status IN ('failed', 'cancelled')",
        task.id,
    )
    if unmet:
        raise Conflict(f"{task.id} depends on {unmet}, which did not finish. Retry that first.")
    # A new epoch even before it runs, so that its next outcome is told as a new one.
    fresh: dict[str, Any] = {
        "outcome": None,
        "settled_at": None,
        "crashes": 0,
        "epoch": task.epoch + 1,
    }
    if still_waits(tx, task.id):
        return move(tx, task, Status.WAITING, waiting_on=Reason.DEPENDENCY, **fresh)
    return move(tx, task, Status.QUEUED, **fresh)


def _refuse_for_person(task: Task) -> None:
    if is_person(task.assignee):
        raise Conflict(f"{task.id} is for a person. Answer it, or act on the task that asked.")
