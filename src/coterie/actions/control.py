"""Stop, retry and steer."""

from coterie.actions.core import Core
from coterie.actions.intake import check_text, refuse_overload
from coterie.actions.project_work import refuse_if_archived
from coterie.domain.entries import User
from coterie.domain.ids import random_id
from coterie.domain.tasks import OWNER, STOPPED, Task, is_person
from coterie.store.database import Tx
from coterie.tasks import reopening
from coterie.tasks.rows import get_task
from coterie.tasks.settling import cancel
from coterie.threads.messages import post


async def stop(core: Core, task_id: str) -> Task:
    """Stop a task and all that descends from it. Stopping it again changes nothing."""

    def change(tx: Tx) -> Task:
        cancel(tx, task_id, STOPPED)
        return get_task(tx, task_id)

    return await core.engine.write(change)


async def retry(core: Core, task_id: str) -> Task:
    def change(tx: Tx) -> Task:
        task = get_task(tx, task_id)
        refuse_if_archived(tx, core.config, task)
        refuse_overload(tx, core.config)
        return reopening.retry(tx, task)

    return await core.engine.write(change)


async def steer(
    core: Core,
    task_id: str,
    text: str,
    author: str = OWNER,
    *,
    key: str | None = None,
    tainted: bool = False,
) -> Task:
    """Give a task extra instructions. One that has ended carries on with them."""
    check_text(text)
    redacted = core.settings.secrets.redact(text)
    instructions = User(redacted, origin="steer", by_person=is_person(author), tainted=tainted)

    def change(tx: Tx) -> Task:
        task = get_task(tx, task_id)
        refuse_if_archived(tx, core.config, task)
        if task.thread_id and not post(
            tx,
            key or random_id("k"),
            task.thread_id,
            author,
            redacted,
            kind="steer",
            task_id=task.id,
            tainted=tainted,
            deliver=False,
        ):
            return task
        if task.status.settled:
            refuse_overload(tx, core.config)
        return reopening.steer(tx, task, instructions)

    return await core.engine.write(change)
