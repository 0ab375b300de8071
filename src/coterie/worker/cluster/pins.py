"""Keeps a task to the workers that have its folder, and says so when none of them is running."""

import asyncio
import contextlib
import socket
from functools import partial
from pathlib import PurePath

from coterie.config.live import LiveSettings
from coterie.domain.errors import Unavailable
from coterie.domain.tasks import Status, Task
from coterie.domain.threads import RUNTIME
from coterie.store.database import Database, Reader, Tx
from coterie.store.events import emit
from coterie.store.postgres.locks import is_shown
from coterie.tasks.rows import select_tasks
from coterie.threads.messages import post

LABELS = "COTERIE_WORKER_LABELS"
_CHECK_SECONDS = 1
_PAGE = 200


class Pins:
    """A worker's labels are its host's name, `HOST:HOME`, and those in `LABELS`."""

    def __init__(self, settings: LiveSettings) -> None:
        self._settings = settings
        host = socket.gethostname()
        self._here = f"{host}:{settings.home.root}"
        given = (label.strip() for label in settings.environ.get(LABELS, "").split(","))
        self.labels = tuple(dict.fromkeys(filter(None, (host, self._here, *given))))

    def __call__(self, tx: Tx, task: Task) -> None:
        """An engine observer."""
        if task.status is Status.QUEUED:
            self._place(tx, task)
        elif task.status is Status.RUNNING and task.spec.worktree:
            # This process is the one that claims it, and the worktree goes in its home.
            tx.execute("UPDATE tasks SET pin = ? WHERE id = ?", self._here, task.id)

    async def watch(self, db: Database) -> None:
        """Until cancelled."""
        absent: set[str] = set()
        applied = None
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            with contextlib.suppress(Unavailable):
                if applied != (pins := self._settings.config.workers.pins):
                    await self._place_again(db)
                    applied = pins
                survey = await db.read(_survey)
                # Absent twice running, since a worker may only be connecting again.
                for label, shown, any_told, all_told in survey:
                    if shown and any_told:
                        await db.write(partial(_tell, label, ""))
                    elif not shown and label in absent and not all_told:
                        await db.write(partial(_tell, label, _why(label)))
                absent = {label for label, shown, _, _ in survey if not shown}

    async def _place_again(self, db: Database) -> None:
        """A corrected pin frees what the wrong one stranded."""

        def page(after: int, tx: Tx) -> int:
            where = f"status = 'queued' AND pin IS NOT NULL AND seq > ? ORDER BY seq LIMIT {_PAGE}"
            tasks = select_tasks(tx, where, after)
            for task in tasks:
                self._place(tx, task)
            return tasks[-1].seq if tasks else 0

        after = 0
        if await db.read(_survey):
            while after := await db.write(partial(page, after)):
                pass

    def _place(self, tx: Tx, task: Task) -> None:
        own, parents, parents_agent = tx.rows(
            "SELECT tasks.pin, parent.pin, parent.agent FROM tasks"
            " LEFT JOIN tasks parent ON parent.id = tasks.parent_id WHERE tasks.id = ?",
            task.id,
        )[0]
        if _is_home(own):
            return
        grant = task.spec.grant
        from_terminal = grant.origin == grant.workspace and task.project_id is None
        pin = self._configured(task)
        if _is_home(parents) and (parents_agent == task.spec.agent or (from_terminal and not pin)):
            pin = parents
        elif from_terminal and not pin and task.kind == "message" and task.epoch == 0:
            pin = self._here
        if pin != own:
            tx.execute("UPDATE tasks SET pin = ?, waiting_detail = '' WHERE id = ?", pin, task.id)

    def _configured(self, task: Task) -> str | None:
        """The innermost pinned folder around its workspace decides, and else its agent."""
        if not (pins := self._settings.config.workers.pins):
            return None
        by_path = {PurePath(key): label for key, label in pins.items()}
        workspace = PurePath(task.spec.grant.workspace)
        around = (by_path.get(folder) for folder in (workspace, *workspace.parents))
        return next(filter(None, around), None) or pins.get(task.spec.agent)


def _is_home(pin: str | None) -> bool:
    return pin is not None and ":/" in pin


def _survey(db: Reader) -> list[tuple[str, bool, bool, bool]]:
    """Each label that is waited for: whether a worker has it, and whether its tasks say not."""
    rows = db.rows(
        "SELECT pin, bool_or(waiting_detail <> ''), bool_and(waiting_detail <> '') FROM tasks"
        " WHERE status = 'queued' AND pin IS NOT NULL GROUP BY pin"
    )
    return [(label, is_shown(db, label), some, every) for label, some, every in rows]


def _why(label: str) -> str:
    return (
        f"No running worker has the label '{label}', which this task is pinned to. It waits until "
        f"`coterie worker` starts on that machine, or with {LABELS}={label}."
    )


def _tell(label: str, detail: str, tx: Tx) -> None:
    where = f"status = 'queued' AND pin = ? AND waiting_detail <> ? LIMIT {_PAGE}"
    for task in select_tasks(tx, where, label, detail):
        tx.execute("UPDATE tasks SET waiting_detail = ? WHERE id = ?", detail, task.id)
        emit(tx, "task", {"status": task.status, "epoch": task.epoch}, task)
        if detail and task.thread_id:
            key = f"stranded/{task.root_id}/{label}"
            post(tx, key, task.thread_id, RUNTIME, detail, kind="notice", task_id=task.id)
