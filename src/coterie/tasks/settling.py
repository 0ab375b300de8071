"""Settle: the third verb. The same transaction readies the waiters and writes the outbox."""

from collections import deque
from collections.abc import Sequence

from msgspec.structs import replace

from coterie.domain.entries import Ended
from coterie.domain.tasks import SILENT, Ending, Outcome, Reason, Request, Status, Task
from coterie.domain.transcript import Progress
from coterie.store.database import Tx
from coterie.tasks.opening import open_task
from coterie.tasks.rows import end_run, get_task, move, select_tasks
from coterie.tasks.sessions import entries_of, leave_note
from coterie.tasks.waiting import still_waits
from coterie.threads.messages import post


def settle(tx: Tx, task_id: str, outcome: Outcome, *, quiet: bool = False) -> bool:
    """The first outcome wins; False means that this was not it. `quiet` tells no thread."""
    return bool(_spread(tx, [_close(tx, task_id, outcome, quiet)]))


def cancel(tx: Tx, task_id: str, why: str) -> int:
    """Stop a task and all that descends from it, and return how many were still going."""
    return end_tree(tx, task_id, Outcome(Ending.CANCELLED, error=why))


def cancel_all(tx: Tx, task_ids: Sequence[str], why: str) -> int:
    """Stop several trees and tell no thread: the caller does."""
    stopped = Outcome(Ending.CANCELLED, error=why)
    return _spread(tx, [task for top in task_ids for task in _close_tree(tx, top, stopped, True)])


def end_tree(tx: Tx, task_id: str, outcome: Outcome) -> int:
    return _spread(tx, _close_tree(tx, task_id, outcome, quiet=False))


def _close_tree(tx: Tx, task_id: str, outcome: Outcome, quiet: bool) -> list[Task | None]:
    """All close before any waiter is released, or one about to be stopped would report a block."""
    below = tx.column(
        "WITH RECURSIVE below AS (SELECT id, seq, settled_at FROM tasks WHERE parent_id = ?"
        " UNION ALL SELECT tasks.id, tasks.seq, tasks.settled_at"
        " FROM below JOIN tasks ON tasks.parent_id = below.id)"
        " SELECT id FROM below WHERE settled_at IS NULL ORDER BY seq",
        task_id,
    )
    stopped = Outcome(Ending.CANCELLED, error=outcome.error)
    top = _close(tx, task_id, outcome, quiet)
    return [top, *(_close(tx, descendant, stopped, quiet=True) for descendant in below)]


def _spread(tx: Tx, closed: list[Task | None]) -> int:
    # A worklist, since a long chain of dependencies can fail one after another.
    ended = deque(closed)
    while ended:
        if task := ended.popleft():
            ended += _drop_abandoned(tx, task)
            ended += _release_waiters(tx, task)
    return sum(task is not None for task in closed)


def _close(tx: Tx, task_id: str, outcome: Outcome, quiet: bool) -> Task | None:
    task = get_task(tx, task_id)
    if task.status.settled:
        return None
    if outcome.status is not Status.DONE and task.session_id and task.first_entry is not None:
        progress = Progress(entry for _, entry in entries_of(tx, task))
        ended = Ended(outcome.error or outcome.ending, tuple(progress.open))
        leave_note(tx, task.session_id, ended, task.id)
        outcome = replace(outcome, text=outcome.text or progress.last_text)
    outcome = replace(outcome, tainted=outcome.tainted or task.tainted)
    end_run(tx, task, outcome.ending.value)
    tx.execute("DELETE FROM waits WHERE waiter = ? AND dependency = 0", task.id)
    task = move(
        tx, task, outcome.status, outcome=outcome, settled_at=tx.now, tainted=outcome.tainted
    )
    if not quiet:
        _reply(tx, task, outcome)
        _follow_up(tx, task, outcome)
    return task


def _reply(tx: Tx, task: Task, outcome: Outcome) -> None:
    if not (task.replies and task.thread_id) or outcome.report().strip() == SILENT:
        return
    post(
        tx,
        reply_key(task),
        task.thread_id,
        task.assignee,
        outcome.report(),
        kind="reply" if task.status is Status.DONE else "error",
        task_id=task.id,
        files=outcome.files,
        tainted=task.tainted,
    )


def reply_key(task: Task) -> str:
    """A retry makes a new run and so a new reply."""
    return f"reply/{task.id}/{task.epoch}"


def _follow_up(tx: Tx, task: Task, outcome: Outcome) -> None:
    if not (task.background and task.parent_id) or outcome.report().strip() == SILENT:
        return
    parent = get_task(tx, task.parent_id)
    request = Request(
        to=parent.assignee,
        brief=f"[Report from {task.assignee} on {task.id}: {task.title}]\n{outcome.report()}",
        kind="follow-up",
        spec=replace(parent.spec, files=(), output_schema=None, check=None),
        session=parent.session_id,
        replies=True,
        pool=parent.pool,
        pool_size=parent.pool_size,
        nested=False,
        awaited=False,
        tainted=task.tainted,
    )
    open_task(tx, f"follow-up/{task.id}/{task.epoch}", request, parent.requester, parent)


def _drop_abandoned(tx: Tx, task: Task) -> list[Task | None]:
    """Stop the children whose results only this task would have read."""
    abandoned = Outcome(Ending.CANCELLED, error=f"{task.id}, which asked for it, has ended.")
    children = tx.column(
        "SELECT id FROM tasks WHERE parent_id = ? AND awaited = 1 AND settled_at IS NULL", task.id
    )
    return [_close(tx, child, abandoned, quiet=True) for child in children]


def _release_waiters(tx: Tx, task: Task) -> list[Task | None]:
    waits = tx.rows("SELECT waiter, dependency FROM waits WHERE target = ?", task.id)
    if waits:
        tx.execute("DELETE FROM waits WHERE target = ? AND dependency = 0", task.id)
    blocked = []
    for waiter_id, dependency in waits:
        if dependency and task.status is not Status.DONE:
            why = f"It depends on {task.id}, which is {task.status}. Retry that, then this."
            if get_task(tx, waiter_id).waiting_on is Reason.DEPENDENCY:
                blocked.append(_close(tx, waiter_id, Outcome(Ending.BLOCKED, error=why), False))
        elif (task.spec.approval and not dependency) or not still_waits(tx, waiter_id):
            # An approved call runs now, whatever else its reply still waits for.
            for waiter in select_tasks(tx, "id = ? AND status = 'waiting'", waiter_id):
                move(tx, waiter, Status.QUEUED)
    return blocked
