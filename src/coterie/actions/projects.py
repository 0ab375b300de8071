"""Making, changing and archiving projects and their channels. Nothing is ever deleted."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from coterie.actions.core import Core
from coterie.actions.folders import project_folder
from coterie.actions.project_work import follow_folders
from coterie.context.vault import Vault
from coterie.domain.errors import Conflict, Invalid
from coterie.domain.ids import random_id
from coterie.domain.projects import DEFAULT_MAX_RUNS, Channel, Project
from coterie.domain.tasks import Task
from coterie.domain.threads import RUNTIME
from coterie.store.database import Reader, Tx, to_json, update_row
from coterie.store.events import emit
from coterie.tasks.rows import announce, select_tasks
from coterie.tasks.settling import cancel_all
from coterie.threads.messages import post
from coterie.threads.projects import (
    channel_of,
    find_channel,
    fold,
    get_channel,
    get_project,
    refuse_archived,
    select_projects,
)

FIRST_CHANNEL = "general"
MAX_NAME_LENGTH = 80
MAX_LINKED = 50
MAX_RUNS = 1000


async def create_project(
    core: Core,
    name: str,
    path: str,
    *,
    linked: Sequence[str] = (),
    max_runs: int = DEFAULT_MAX_RUNS,
    default_delivery: bool = True,
) -> Project:
    """It starts with one channel, and with a context vault unless its folder has one."""
    name, project_id = _name(name, "project"), random_id("pr")
    _check_max_runs(max_runs)
    folder = await asyncio.to_thread(project_folder, core, path)
    others = await _linked(core, linked, folder)
    await core.db.read(lambda db: _refuse_taken(db, name, project_id))
    try:
        await asyncio.to_thread(Vault(Path(folder), core.clock.now).initialise)
    except OSError as error:
        raise Invalid(
            f"Cannot write in {folder}: {error.strerror}. Check the folder's permissions."
        ) from error

    def change(tx: Tx) -> Project:
        _refuse_taken(tx, name, project_id)
        tx.execute(
            "INSERT INTO projects (id, name, folded_name, path, linked, max_runs,"
            " default_delivery, created_at) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            *(project_id, name, fold(name), folder, to_json(others), max_runs),
            *(int(default_delivery), tx.now),
        )
        _add_channel(tx, project_id, FIRST_CHANNEL)
        return get_project(tx, project_id)

    return await core.db.write(change)


async def update_project(
    core: Core,
    project: str,
    *,
    name: str | None = None,
    path: str | None = None,
    linked: Sequence[str] | None = None,
    max_runs: int | None = None,
    default_delivery: bool | None = None,
) -> Project:
    """None leaves a setting as it is. Folders apply to each next run, and `max_runs` at once."""
    before = await core.db.read(lambda db: get_project(db, project))
    columns: dict[str, str | int] = {}
    folder = before.path
    if name is not None:
        name = _name(name, "project")
        columns |= {"name": name, "folded_name": fold(name)}
    if path is not None:
        columns["path"] = folder = await asyncio.to_thread(project_folder, core, path)
    if linked is not None:
        columns["linked"] = to_json(await _linked(core, linked, folder))
    if max_runs is not None:
        _check_max_runs(max_runs)
        columns["max_runs"] = max_runs
    if default_delivery is not None:
        columns["default_delivery"] = int(default_delivery)

    def change(tx: Tx) -> Project:
        refuse_archived(get_project(tx, before.id))
        if name is not None:
            _refuse_taken(tx, name, before.id)
        if columns:
            update_row(tx, "projects", before.id, columns)
        if max_runs is not None:
            _resize(tx, before.pool, max_runs)
        after = _changed(tx, before.id)
        if (after.path, after.linked) != (before.path, before.linked):
            for task in select_tasks(tx, "project_id = ? AND status = 'queued'", after.id):
                follow_folders(tx, task, after)
        return after

    return await core.engine.write(change)


async def archive_project(core: Core, project: str, archived: bool = True) -> Project:
    """Archiving stops its work, which can be retried once it is restored with `archived=False`."""

    def change(tx: Tx) -> Project:
        found = get_project(tx, project)
        if archived:
            stop_with_notice(tx, _at_work(tx, found.id), f"'{found.name}' was archived.")
        tx.execute("UPDATE projects SET archived = ? WHERE id = ?", int(archived), found.id)
        return _changed(tx, found.id)

    return await core.engine.write(change)


async def create_channel(core: Core, project: str, name: str) -> Channel:
    """If the project has a channel of this name, that one."""
    name = _name(name.strip().removeprefix("#"), "channel")

    def change(tx: Tx) -> Channel:
        found = get_project(tx, project)
        channel = find_channel(tx, found, name)
        refuse_archived(found, channel)
        return channel or _add_channel(tx, found.id, name)

    return await core.db.write(change)


async def rename_channel(core: Core, channel_id: str, name: str) -> Channel:
    name = _name(name.strip().removeprefix("#"), "channel")

    def change(tx: Tx) -> Channel:
        channel = get_channel(tx, channel_id)
        project = _changed(tx, channel.project_id)
        refuse_archived(project, channel)
        if (other := find_channel(tx, project, name)) and other.id != channel.id:
            raise Conflict(f"'{project.name}' already has #{other.name}. Choose another name.")
        sql = "UPDATE project_channels SET name = ?, folded_name = ? WHERE id = ?"
        tx.execute(sql, name, fold(name), channel.id)
        return get_channel(tx, channel.id)

    return await core.db.write(change)


async def archive_channel(core: Core, channel_id: str, archived: bool = True) -> Channel:
    def change(tx: Tx) -> Channel:
        channel = get_channel(tx, channel_id)
        refuse_archived(_changed(tx, channel.project_id))
        if archived:
            tasks = _at_work(tx, channel.project_id)
            here = [t for t in tasks if t.thread_id and channel_of(tx, t.thread_id) == channel]
            stop_with_notice(tx, here, f"#{channel.name} was archived.")
        sql = "UPDATE project_channels SET archived = ? WHERE id = ?"
        tx.execute(sql, int(archived), channel.id)
        return get_channel(tx, channel.id)

    return await core.engine.write(change)


def stop_with_notice(tx: Tx, tasks: Sequence[Task], cause: str) -> None:
    """Stop the tasks, and say why in each of their threads, once."""
    why = f"Stopped, because {cause}"
    cancel_all(tx, [task.id for task in tasks], why)
    for thread_id in dict.fromkeys(task.thread_id for task in tasks):
        if thread_id:
            post(tx, random_id("k"), thread_id, RUNTIME, why, kind="notice")


def _at_work(db: Reader, project_id: str) -> list[Task]:
    return select_tasks(db, "project_id = ? AND settled_at IS NULL ORDER BY seq", project_id)


def _add_channel(tx: Tx, project_id: str, name: str) -> Channel:
    channel_id = random_id("ch")
    tx.execute(
        "INSERT INTO project_channels (id, project_id, name, folded_name, created_at)"
        " VALUES (?, ?, ?, ?, ?)",
        *(channel_id, project_id, name, fold(name), tx.now),
    )
    _changed(tx, project_id)
    return get_channel(tx, channel_id)


def _changed(tx: Tx, project_id: str) -> Project:
    emit(tx, "project", {"id": project_id})
    return get_project(tx, project_id)


def _resize(tx: Tx, pool: str, size: int) -> None:
    """Tasks that are not queued now take the size when they next are."""
    queued = "pool = ? AND status = 'queued'"
    tx.execute(f"UPDATE tasks SET pool_size = ? WHERE {queued}", size, pool)
    for first in select_tasks(tx, f"{queued} LIMIT 1", pool):
        announce(tx, first)  # So that the engine offers the pool's next tasks to a worker.


async def _linked(core: Core, written: Sequence[str], folder: str) -> list[str]:
    if len(written) > MAX_LINKED:
        raise Invalid(f"A project links up to {MAX_LINKED} folders. Link one that holds several.")
    folders = [await asyncio.to_thread(project_folder, core, path) for path in written]
    return [other for other in dict.fromkeys(folders) if other != folder]


def _name(written: str, what: str) -> str:
    name = " ".join(written.split())
    if not (name and name.isprintable() and len(name) <= MAX_NAME_LENGTH):
        raise Invalid(f"Give the {what} a name of 1 to {MAX_NAME_LENGTH} printable characters.")
    return name


def _check_max_runs(max_runs: int) -> None:
    if not 1 <= max_runs <= MAX_RUNS:
        raise Invalid(f"max_runs is {max_runs}. Give a number from 1 to {MAX_RUNS:,}.")


def _refuse_taken(db: Reader, name: str, project_id: str) -> None:
    for other in select_projects(db, "folded_name = ? AND id <> ?", fold(name), project_id):
        step = "Restore it, or choose" if other.archived else "Choose"
        raise Conflict(f"There is already a project '{other.name}'. {step} another name.")
