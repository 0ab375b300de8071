"""Projects, channels and their threads, a page at a time."""

from collections import defaultdict

from msgspec import Struct

from coterie.domain.errors import NotFound
from coterie.domain.files import FileRef
from coterie.domain.projects import ROLE, Channel, Project, Role
from coterie.domain.tasks import Reason, Status, Task
from coterie.queries.inbox import WAITS_FOR_A_PERSON
from coterie.store.database import Reader, marks, page_end
from coterie.tasks.rows import select_tasks
from coterie.threads.messages import latest_posts
from coterie.threads.projects import (
    channel_of,
    get_channel,
    get_project,
    select_channels,
    select_projects,
    why_read_only,
)
from coterie.threads.roles import roles_in, speakers


class ThreadSummary(Struct, frozen=True):
    id: str
    title: str
    author: str
    messages: int
    last_post: int  # Its latest message's `seq`.
    last_author: str
    active_at: float
    active_tasks: int
    needs_person: bool


class ThreadView(Struct, frozen=True):
    id: str
    title: str
    project: Project
    channel: Channel
    roles: list[Role]  # The one that was called on last comes first.
    read_only: str | None  # Why, if it is.


class ThreadTask(Struct, frozen=True, kw_only=True):
    id: str
    seq: int
    kind: str
    assignee: str
    role: str | None  # None for a sub-agent's task, or a person's.
    requester: str
    parent: str | None
    title: str
    status: Status
    waiting_on: Reason | None
    waiting_detail: str
    created_at: float


class ThreadMessage(Struct, frozen=True, kw_only=True):
    seq: int
    id: str
    author: str
    role: str | None  # The role that a reply or an error came from.
    kind: str
    text: str
    tasks: list[str]  # Those that it started, or the one that it is about.
    files: tuple[FileRef, ...]
    tainted: bool
    created_at: float


def projects(
    db: Reader, archived: bool | None = False, limit: int = 200, after: int = 0
) -> list[Project]:
    """Oldest first; `after` is the last one's `seq`. `archived=None` gives both kinds."""
    where = f"seq > ? {_shelf(archived)} ORDER BY seq LIMIT ?"
    return select_projects(db, where, after, limit)


def channels(
    db: Reader, project: str, archived: bool | None = False, limit: int = 200, after: int = 0
) -> list[Channel]:
    """Paged as `projects` is."""
    where = f"project_id = ? AND seq > ? {_shelf(archived)} ORDER BY seq LIMIT ?"
    return select_channels(db, where, get_project(db, project).id, after, limit)


def channel_threads(
    db: Reader, channel_id: str, limit: int = 50, before: int | None = None
) -> list[ThreadSummary]:
    """By latest activity. Pass the last one's `last_post` as `before` for the next page."""
    unsettled = "FROM tasks WHERE tasks.thread_id = t.thread_id AND settled_at IS NULL"
    rows = db.rows(
        "SELECT t.thread_id, title, t.author, posts, last_post, messages.author, created_at,"
        f" (SELECT count(*) {unsettled} AND session_id IS NOT NULL),"
        f" (SELECT count(*) {unsettled} AND {WAITS_FOR_A_PERSON})"
        " FROM channel_threads t JOIN messages ON messages.seq = last_post"
        " WHERE channel_id = ? AND last_post < ? ORDER BY last_post DESC LIMIT ?",
        *(get_channel(db, channel_id).id, page_end(before), limit),
    )
    return [ThreadSummary(r[0], r[1], r[2], r[3], r[4], r[5], r[6], r[7], r[8] > 0) for r in rows]


def thread_view(db: Reader, thread_id: str) -> ThreadView:
    if (channel := channel_of(db, thread_id)) is None:
        raise NotFound(
            f"No project has a thread {thread_id}. `coterie projects threads` lists them."
        )
    project = get_project(db, channel.project_id)
    title = db.value("SELECT title FROM channel_threads WHERE thread_id = ?", thread_id)
    roles = roles_in(db, thread_id)
    return ThreadView(thread_id, title, project, channel, roles, why_read_only(project, channel))


def thread_messages(
    db: Reader, thread_id: str, limit: int = 100, before: int | None = None
) -> list[ThreadMessage]:
    """The latest, oldest first. Pass the first one's `seq` as `before` for the page ahead."""
    posts = latest_posts(db, thread_id, limit, before)
    started: defaultdict[str, list[str]] = defaultdict(list)
    ids = [post.id for post in posts] or [""]
    for message_id, task_id in db.rows(
        "SELECT message_id, task_id FROM post_tasks JOIN tasks ON tasks.id = task_id"
        f" WHERE message_id IN ({marks(ids)}) ORDER BY tasks.seq",
        *ids,
    ):
        started[message_id].append(task_id)
    roles = speakers(db, posts)
    return [
        ThreadMessage(
            seq=post.seq,
            id=post.id,
            author=post.author,
            role=roles[post.id].name if post.id in roles else None,
            kind=post.kind,
            text=post.text,
            tasks=[post.task_id] if post.task_id else started[post.id],
            files=post.files,
            tainted=post.tainted,
            created_at=post.created_at,
        )
        for post in posts
    ]


def active_tasks(db: Reader, thread_id: str, limit: int = 100, after: int = 0) -> list[ThreadTask]:
    """Oldest first, with sub-agents and what waits for a person; `after` is a `seq`."""
    where = "thread_id = ? AND settled_at IS NULL AND seq > ? ORDER BY seq LIMIT ?"
    return list(map(_thread_task, select_tasks(db, where, thread_id, after, limit)))


def _thread_task(task: Task) -> ThreadTask:
    return ThreadTask(
        id=task.id,
        seq=task.seq,
        kind=task.kind,
        assignee=task.assignee,
        role=task.spec.labels.get(ROLE),
        requester=task.requester,
        parent=task.parent_id,
        title=task.title,
        status=task.status,
        waiting_on=task.waiting_on,
        waiting_detail=task.waiting_detail,
        created_at=task.created_at,
    )


def _shelf(archived: bool | None) -> str:
    return "" if archived is None else f"AND archived = {int(archived)}"
