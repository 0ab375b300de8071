"""Open: the first of the three verbs."""

from coterie.domain.errors import Invalid
from coterie.domain.ids import derived_id
from coterie.domain.tasks import Reason, Request, Status, Task, is_person
from coterie.store.database import Tx
from coterie.tasks.rows import find_task, get_task, insert_task
from coterie.tasks.waiting import add_waits
from coterie.threads.messages import post


def task_id_for(key: str) -> str:
    return derived_id("t", key)


def open_task(
    tx: Tx, key: str, request: Request, requester: str, parent: Task | None = None
) -> Task:
    """The task for `key`, which is made if this is the first time."""
    task_id = task_id_for(key)
    if existing := find_task(tx, task_id):
        return existing
    for_person = is_person(request.to)
    waiting_on = Reason.PERSON if for_person else _dependency_wait(tx, request)
    task = Task(
        id=task_id,
        seq=0,
        kind=request.kind,
        requester=requester,
        assignee=request.to,
        brief=request.brief,
        spec=request.spec,
        parent_id=parent.id if parent else None,
        root_id=parent.root_id if parent else task_id,
        depth=parent.depth + request.nested if parent else 0,
        session_id=None if for_person else request.session or derived_id("s", task_id),
        thread_id=request.thread or (parent.thread_id if parent else None),
        project_id=request.project or (parent.project_id if parent else None),
        replies=request.replies,
        background=request.background,
        pool=request.pool,
        pool_size=request.pool_size,
        priority=request.priority,
        tainted=request.tainted,
        status=Status.WAITING if waiting_on else Status.QUEUED,
        waiting_on=waiting_on,
        waiting_detail="",
        epoch=0,
        crashes=0,
        first_entry=None,
        outcome=None,
        created_at=tx.now,
        settled_at=None,
    )
    task = insert_task(tx, task, awaited=request.awaited and not request.background)
    add_waits(tx, task, request.after, dependency=True)
    if parent and request.counted:
        tx.execute("UPDATE tasks SET tree_tasks = tree_tasks + 1 WHERE id = ?", task.root_id)
    if for_person and task.thread_id:
        post(
            tx,
            f"ask/{task.id}",
            task.thread_id,
            requester,
            task.brief,
            kind=task.kind,
            task_id=task.id,
            tainted=task.tainted,
        )
    return task


def _dependency_wait(tx: Tx, request: Request) -> Reason | None:
    dependencies = [get_task(tx, task_id) for task_id in request.after]
    for task in dependencies:
        if task.status in (Status.FAILED, Status.CANCELLED):
            raise Invalid(f"Cannot wait for {task.id}: it is {task.status}. Retry it first.")
    return Reason.DEPENDENCY if any(not task.status.settled for task in dependencies) else None
