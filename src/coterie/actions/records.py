"""A project's context records, for people. They are files, so each call uses a thread."""

import asyncio
from pathlib import Path

from msgspec import Struct

from coterie.actions.core import Core
from coterie.context.config import Mode
from coterie.context.records import Record
from coterie.context.vault import Vault
from coterie.domain.errors import Invalid
from coterie.domain.projects import Project
from coterie.threads.projects import get_project, refuse_archived


class RecordView(Struct, frozen=True, kw_only=True):
    id: str
    project: str
    type: str
    title: str
    summary: str
    body: str
    scope: str
    agent: str
    current: bool
    successor: str | None
    tainted: bool
    path: str  # Inside the vault.
    created_at: float


class ProjectContext(Struct, frozen=True, kw_only=True):
    mode: Mode
    types: tuple[str, ...]
    read_only: str | None  # Why, if it is.
    total: int
    records: list[RecordView]
    problems: list[str]


async def project_context(
    core: Core,
    project: str,
    *,
    query: str = "",
    agent: str | None = None,
    kind: str | None = None,
    current: bool | None = True,
    limit: int = 100,
    offset: int = 0,
) -> ProjectContext:
    """The best matches first, else the newest. `current=None` gives past records too."""
    found = await core.db.read(lambda db: get_project(db, project))
    author = agent and next(
        (name for name in core.config.agents if name.casefold() == agent.casefold()), agent
    )

    def read() -> ProjectContext:
        vault = _vault(core, found)
        listing = vault.find(query, kind=kind, author=author or None, current=current)
        config = vault.config()
        return ProjectContext(
            mode=config.mode,
            types=config.kinds,
            read_only=vault.read_only(),
            total=len(listing.records),
            records=[_view(found, each) for each in listing.records[offset : offset + limit]],
            problems=listing.problems,
        )

    return await asyncio.to_thread(read)


async def project_record(core: Core, project: str, record_id: str) -> RecordView:
    found = await core.db.read(lambda db: get_project(db, project))
    return _view(found, await asyncio.to_thread(lambda: _vault(core, found).get(record_id)))


async def set_recording_mode(core: Core, project: str, mode: Mode) -> None:
    found = await core.db.read(lambda db: get_project(db, project))
    refuse_archived(found)
    await asyncio.to_thread(lambda: _vault(core, found).set_mode(mode))


def _vault(core: Core, project: Project) -> Vault:
    if not Path(project.path).is_dir():
        raise Invalid(f"{project.path} is gone. Put it back, or change the project's path.")
    return Vault(Path(project.path), core.clock.now)


def _view(project: Project, record: Record) -> RecordView:
    return RecordView(
        id=record.id,
        project=project.id,
        type=record.kind,
        title=record.title,
        summary=record.summary,
        body=record.body,
        scope=record.scope,
        agent=record.author,
        current=record.current,
        successor=record.successor,
        tainted=record.tainted,
        path=record.path,
        created_at=record.created_at.timestamp(),
    )
