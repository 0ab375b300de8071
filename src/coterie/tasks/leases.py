"""Who may run a task now, and what becomes of a run whose worker is gone."""

from collections.abc import Collection, Sequence

from coterie.domain.tasks import Ending, Outcome, Status, Task
from coterie.store.database import Reader, Tx, marks
from coterie.tasks.rows import end_run, get_task, move, select_tasks
from coterie.tasks.sessions import deliver_notes
from coterie.tasks.settling import settle

MAX_CRASHES = 5

_TURN_IN_SESSION = """
    status = 'queued'
    AND NOT EXISTS (SELECT 1 FROM tasks other
        WHERE other.session_id = tasks.session_id AND other.status = 'running')
    AND NOT EXISTS (SELECT 1 FROM tasks other
        WHERE other.session_id = tasks.session_id AND other.status = 'queued'
        AND other.seq < tasks.seq)
"""
CLAIMABLE = f"""{_TURN_IN_SESSION}
    AND (pool IS NULL OR pool_size > (SELECT count(*) FROM tasks other
        WHERE other.pool = tasks.pool AND other.status = 'running'))
"""

# Steps from one pool's name to the next, so a full pool costs the same however long its queue is.
_POOLS_WITH_ROOM = """
    WITH RECURSIVE pools (name) AS (
        SELECT min(pool) FROM tasks WHERE status = 'queued' AND pool > ''
        UNION ALL SELECT (SELECT min(pool) FROM tasks WHERE status = 'queued' AND pool > name)
        FROM pools WHERE name IS NOT NULL)
    SELECT name FROM pools
    WHERE (SELECT count(*) FROM tasks WHERE status = 'running' AND pool = name) < (
        SELECT pool_size FROM tasks WHERE status = 'queued' AND pool = name
        ORDER BY priority DESC, seq LIMIT 1)
"""


def claimable(db: Reader, task_id: str, labels: Sequence[str] = ()) -> Task | None:
    """The task, if it is next in its session and its pool has room."""
    where = f"id = ? AND {CLAIMABLE} {_pinned_to(labels)}"
    return next(iter(select_tasks(db, where, task_id, *labels)), None)


def all_claimable(
    db: Reader, limit: int, roots: Collection[str] | None = None, labels: Sequence[str] = ()
) -> list[str]:
    among = [*roots, ""] if roots is not None else []
    only = f"AND root_id IN ({marks(among)})" if among else ""
    ready = f"SELECT id FROM tasks WHERE {CLAIMABLE} {only} {_pinned_to(labels)}"
    if not any(
        db.row(f"{ready} AND {where} LIMIT 1", *among, *labels)
        for where in ("pool IS NULL", f"pool IN ({_POOLS_WITH_ROOM})")
    ):
        return []
    return db.column(f"{ready} ORDER BY priority DESC, seq LIMIT ?", *among, *labels, limit)


def _pinned_to(labels: Sequence[str]) -> str:
    return f"AND (pin IS NULL OR pin IN ({marks(labels)}))" if labels else ""


def next_in_line(db: Reader, changed: Task) -> list[str]:
    """The tasks that may have become claimable now that this one's status changed."""
    candidates = []
    if changed.pool:
        candidates += db.column(
            f"SELECT id FROM tasks WHERE pool = ? AND {_TURN_IN_SESSION}"
            " ORDER BY priority DESC, seq LIMIT 1",
            changed.pool,
        )
    if changed.session_id and changed.status is not Status.RUNNING:
        first = db.row(
            "SELECT id, pool FROM tasks WHERE session_id = ? AND status = 'queued'"
            " ORDER BY seq LIMIT 1",
            changed.session_id,
        )
        # One in the same pool waits its turn there, or it would overtake a higher priority.
        if first and not (changed.pool and first[1] == changed.pool):
            candidates.append(first[0])
    return list(dict.fromkeys(candidates))


def start_run(tx: Tx, task: Task, worker: str, lease_seconds: float) -> Task:
    """Lease a task that `claimable` returned in this transaction."""
    length = deliver_notes(tx, task.session_id or task.id)
    task = move(
        tx,
        task,
        Status.RUNNING,
        epoch=task.epoch + 1,
        lease=(worker, tx.now + lease_seconds),
        first_entry=length if task.first_entry is None else task.first_entry,
    )
    tx.execute(
        "INSERT INTO runs (task_id, epoch, worker, started_at) VALUES (?, ?, ?, ?)",
        *(task.id, task.epoch, worker, tx.now),
    )
    return task


def renew(tx: Tx, worker: str, task_ids: Sequence[str], lease_seconds: float) -> None:
    tx.execute(
        f"UPDATE tasks SET lease_until = ? WHERE worker = ? AND id IN ({marks(task_ids)})",
        *(tx.now + lease_seconds, worker, *task_ids),
    )


def hand_back(tx: Tx, task_id: str) -> None:
    """End a run so that another carries on, at no cost to the task."""
    task = get_task(tx, task_id)
    end_run(tx, task, "handed_back")
    move(tx, task, Status.QUEUED)


def leases(db: Reader) -> list[tuple[str, int, str, float]]:
    """Each running task's id, epoch, worker and the end of its lease."""
    rows = db.rows("SELECT id, epoch, worker, lease_until FROM tasks WHERE status = 'running'")
    return [(row[0], row[1], row[2], row[3]) for row in rows]


def recover(tx: Tx, task_id: str, epoch: int) -> None:
    """Take a task from a run that died. One that keeps dying is parked."""
    for task in select_tasks(tx, "id = ? AND epoch = ? AND status = 'running'", task_id, epoch):
        if task.crashes + 1 < MAX_CRASHES:
            end_run(tx, task, Ending.CRASHED.value)
            move(tx, task, Status.QUEUED, crashes=task.crashes + 1)
            continue
        why = (
            f"The process died {MAX_CRASHES} times in a row while running this, so it was parked. "
            f"`coterie tasks retry {task.id}` tries again."
        )
        settle(tx, task.id, Outcome(Ending.CRASHED, error=why))
