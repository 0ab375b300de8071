"""Reading projects and channels, and whether they take writes."""

import unicodedata
from typing import Any

import msgspec

from coterie.domain.errors import Conflict, NotFound
from coterie.domain.names import suggest
from coterie.domain.projects import Channel, Project
from coterie.store.database import Reader

_PROJECT_COLUMNS = ", ".join(Project.__struct_fields__)
_CHANNEL_COLUMNS = ", ".join(Channel.__struct_fields__)


def fold(name: str) -> str:
    """The form in which names are compared."""
    return unicodedata.normalize("NFC", name.casefold())


def select_projects(db: Reader, where: str, *arguments: Any) -> list[Project]:
    rows = db.rows(f"SELECT {_PROJECT_COLUMNS} FROM projects WHERE {where}", *arguments)
    return [
        msgspec.convert(
            dict(zip(Project.__struct_fields__, row, strict=True))
            | {"linked": msgspec.json.decode(row[4])},
            Project,
            strict=False,
        )
        for row in rows
    ]


def select_channels(db: Reader, where: str, *arguments: Any) -> list[Channel]:
    rows = db.rows(f"SELECT {_CHANNEL_COLUMNS} FROM project_channels WHERE {where}", *arguments)
    return [Channel(r[0], r[1], r[2], r[3], bool(r[4]), r[5]) for r in rows]


def get_project(db: Reader, project: str) -> Project:
    """By id or by name."""
    found = select_projects(db, "id = ?", project)
    if found := found or select_projects(db, "folded_name = ?", fold(project.strip())):
        return found[0]
    names = db.column("SELECT name FROM projects ORDER BY seq LIMIT 1000")
    raise NotFound(f"There is no project '{project[:100]}'. {suggest(project[:100], names)}")


def get_channel(db: Reader, channel_id: str) -> Channel:
    if found := select_channels(db, "id = ?", channel_id):
        return found[0]
    raise NotFound(f"There is no channel {channel_id}. `coterie projects channels` lists them.")


def find_channel(db: Reader, project: Project, name: str) -> Channel | None:
    """By name, with or without its `#`, or by id."""
    folded = fold(name.strip().removeprefix("#"))
    where = "project_id = ? AND (folded_name = ? OR id = ?)"
    return next(iter(select_channels(db, where, project.id, folded, name)), None)


def channel_of(db: Reader, thread_id: str) -> Channel | None:
    """None for a thread outside the projects, such as a chat."""
    where = "id = (SELECT channel_id FROM channel_threads WHERE thread_id = ?)"
    return next(iter(select_channels(db, where, thread_id)), None)


def why_read_only(project: Project, channel: Channel | None = None) -> str | None:
    if project.archived:
        return f"The project '{project.name}' is archived, so it is read-only. Restore it first."
    if channel and channel.archived:
        return f"The channel #{channel.name} is archived, so it is read-only. Restore it first."
    return None


def refuse_archived(project: Project, channel: Channel | None = None) -> None:
    if why := why_read_only(project, channel):
        raise Conflict(why)
