"""Projects, their channels and threads, and their context. A project goes by its id or name."""

from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from msgspec import Struct
from pydantic import BaseModel

from coterie.actions import projects as actions
from coterie.actions.core import Core
from coterie.actions.posting import Posted, Posting, post_in_thread, start_thread
from coterie.actions.records import (
    ProjectContext,
    RecordView,
    project_context,
    project_record,
    set_recording_mode,
)
from coterie.context.config import Mode
from coterie.domain.projects import DEFAULT_MAX_RUNS, Channel, Project
from coterie.domain.shapes import parse_body, shaped
from coterie.queries import projects as views
from coterie.store.database import Reader
from coterie.threads.projects import get_project
from coterie.threads.threads import get_thread
from coterie.web.api.archiving import add_archiving
from coterie.web.api.chat import Attachment, Name
from coterie.web.replies import reply

Limit = Annotated[int, Query(ge=1, le=1000)]
Seq = Annotated[int, Query(ge=0, le=2**62)]

_CURRENT = {"current": True, "past": False, "all": None}
_ARCHIVED = {"active": False, "archived": True, "all": None}
_Shelf = Literal["active", "archived", "all"]


class NewProject(BaseModel, extra="forbid", strict=True):
    name: str
    path: str
    linked: list[str] = []
    max_runs: int = DEFAULT_MAX_RUNS
    default_delivery: bool = True


class ProjectChanges(BaseModel, extra="forbid", strict=True):
    name: str | None = None
    path: str | None = None
    linked: list[str] | None = None
    max_runs: int | None = None
    default_delivery: bool | None = None


class ChannelName(BaseModel, extra="forbid"):
    name: str


class RecordingMode(BaseModel, extra="forbid"):
    mode: Mode


class ThreadPost(Struct, forbid_unknown_fields=True):
    text: str = ""
    id: Name | None = None
    files: list[Attachment] = []
    new_task: bool = False


def router(core: Core) -> APIRouter:
    routes = APIRouter(prefix="/api", tags=["projects"])
    for add in (_threads, _projects, _channels, _context):
        add(routes, core)
    return routes


def _threads(routes: APIRouter, core: Core) -> None:
    @routes.post("/channels/{channel_id}/threads")
    @shaped(takes=ThreadPost, gives=Posted)
    async def post_in_channel(channel_id: str, request: Request) -> Response:
        """Start a thread. `notice` says who was not reached, if anyone."""
        return reply(await start_thread(core, channel_id, await _posting(request)))

    @routes.post("/threads/{thread_id}/messages")
    @shaped(takes=ThreadPost, gives=Posted)
    async def post_message(thread_id: str, request: Request) -> Response:
        return reply(await post_in_thread(core, thread_id, await _posting(request)))

    @routes.get("/channels/{channel_id}/threads")
    @shaped(gives=dict[str, list[views.ThreadSummary]])
    async def list_threads(channel_id: str, limit: Limit = 50, before: Seq = 2**62) -> Response:
        """By latest activity. `before` is a thread's `last_post`."""
        found = await core.db.read(lambda db: views.channel_threads(db, channel_id, limit, before))
        return reply({"threads": found})

    @routes.get("/threads/{thread_id}")
    @shaped(gives=views.ThreadView)
    async def show_thread(thread_id: str) -> Response:
        return reply(await core.db.read(lambda db: views.thread_view(db, thread_id)))

    @routes.get("/threads/{thread_id}/messages")
    @shaped(gives=dict[str, list[views.ThreadMessage]])
    async def list_messages(thread_id: str, limit: Limit = 100, before: Seq = 2**62) -> Response:
        """The latest, oldest first. `before` is a message's `seq`."""

        def view(db: Reader) -> list[views.ThreadMessage]:
            return views.thread_messages(db, get_thread(db, thread_id).id, limit, before)

        return reply({"messages": await core.db.read(view)})

    @routes.get("/threads/{thread_id}/tasks")
    @shaped(gives=dict[str, list[views.ThreadTask]])
    async def list_active_tasks(thread_id: str, limit: Limit = 100, after: Seq = 0) -> Response:
        def view(db: Reader) -> list[views.ThreadTask]:
            return views.active_tasks(db, get_thread(db, thread_id).id, limit, after)

        return reply({"tasks": await core.db.read(view)})


async def _posting(request: Request) -> Posting:
    body = parse_body(await request.body(), ThreadPost)
    files = [file.to_file() for file in body.files]
    return Posting(body.text, body.id, files, body.new_task)


def _projects(routes: APIRouter, core: Core) -> None:
    @routes.get("/projects")
    @shaped(gives=dict[str, list[Project]])
    async def list_projects(
        state: _Shelf = "active", limit: Limit = 200, after: Seq = 0
    ) -> Response:
        found = await core.db.read(lambda db: views.projects(db, _ARCHIVED[state], limit, after))
        return reply({"projects": found})

    @routes.post("/projects")
    @shaped(gives=Project)
    async def create_project(body: NewProject) -> Response:
        return reply(await actions.create_project(core, **body.model_dump()))

    @routes.get("/projects/{project}")
    @shaped(gives=Project)
    async def show_project(project: str) -> Response:
        return reply(await core.db.read(lambda db: get_project(db, project)))

    @routes.patch("/projects/{project}")
    @shaped(gives=Project)
    async def update_project(project: str, body: ProjectChanges) -> Response:
        return reply(await actions.update_project(core, project, **body.model_dump()))

    archive = partial(actions.archive_project, core)
    add_archiving(routes, "/projects/{project}", "project", Project, archive)


def _channels(routes: APIRouter, core: Core) -> None:
    @routes.get("/projects/{project}/channels")
    @shaped(gives=dict[str, list[Channel]])
    async def list_channels(
        project: str, state: _Shelf = "active", limit: Limit = 200, after: Seq = 0
    ) -> Response:
        archived = _ARCHIVED[state]
        found = await core.db.read(lambda db: views.channels(db, project, archived, limit, after))
        return reply({"channels": found})

    @routes.post("/projects/{project}/channels")
    @shaped(gives=Channel)
    async def create_channel(project: str, body: ChannelName) -> Response:
        """If the project has a channel of this name, that one."""
        return reply(await actions.create_channel(core, project, body.name))

    @routes.patch("/channels/{channel_id}")
    @shaped(gives=Channel)
    async def rename_channel(channel_id: str, body: ChannelName) -> Response:
        return reply(await actions.rename_channel(core, channel_id, body.name))

    archive = partial(actions.archive_channel, core)
    add_archiving(routes, "/channels/{channel_id}", "channel", Channel, archive)


def _context(routes: APIRouter, core: Core) -> None:
    @routes.get("/projects/{project}/context")
    @shaped(gives=ProjectContext)
    async def list_records(
        project: str,
        query: str = "",
        agent: str | None = None,
        kind: Annotated[str | None, Query(alias="type")] = None,
        state: Literal["current", "past", "all"] = "current",
        limit: Limit = 100,
        offset: Seq = 0,
    ) -> Response:
        context = await project_context(
            core,
            project,
            query=query,
            agent=agent,
            kind=kind,
            current=_CURRENT[state],
            limit=limit,
            offset=offset,
        )
        return reply(context)

    @routes.patch("/projects/{project}/context")
    @shaped(gives=dict[str, Mode])
    async def set_mode(project: str, body: RecordingMode) -> Response:
        await set_recording_mode(core, project, body.mode)
        return reply({"mode": body.mode})

    @routes.get("/projects/{project}/context/{record_id}")
    @shaped(gives=RecordView)
    async def show_record(project: str, record_id: str) -> Response:
        return reply(await project_record(core, project, record_id))
