"""Any thread as the workspace shows it: a project's, a direct chat, or one from elsewhere."""

from collections.abc import Collection, Sequence

from msgspec import Struct

from coterie.domain.projects import Channel, Project
from coterie.domain.tasks import Status, Task, headline
from coterie.domain.threads import Post
from coterie.queries.inbox import WAITS_FOR_A_PERSON, waiting_for_people
from coterie.store.database import Reader, marks
from coterie.tasks.rows import select_tasks
from coterie.threads.messages import POST_COLUMNS, latest_posts, to_post
from coterie.threads.projects import channel_of, get_project, why_read_only
from coterie.threads.threads import get_thread

PAGE = 40
_DIRECT = "web:@"
# Their addresses mostly end in a generated key.
_UNNAMED = {"cli": "Terminal", "openai": "API", "a2a": "A2A"}
_ACTIVE = 50
_ENTRIES_COUNTED = 2000
_MESSAGES_WALKED = 20_000


class Place(Struct, frozen=True):
    """Where a thread is."""

    thread: str
    address: str
    title: str
    agent: str | None = None  # Of a direct chat.
    project: Project | None = None
    channel: Channel | None = None

    @property
    def read_only(self) -> str | None:
        if self.project and self.channel:
            return why_read_only(self.project, self.channel)
        if self.address.startswith("web:"):
            return None
        return "This conversation began elsewhere. Here you can follow, answer and steer its tasks."


class Conversation(Struct, frozen=True):
    posts: list[Post] = []  # Oldest first.
    earlier: bool = False
    tasks: dict[str, Task] = {}  # Those that the posts are about.
    steps: dict[str, int] = {}  # How many tool calls each of them finished.
    active: list[Task] = []  # With the latest one, if it failed and so can be retried.
    read_until: int = 0


def direct_address(agent: str) -> str:
    return f"{_DIRECT}{agent}"


def place_of(db: Reader, thread_id: str) -> Place:
    address = get_thread(db, thread_id).address
    if channel := channel_of(db, thread_id):
        title = db.value("SELECT title FROM channel_threads WHERE thread_id = ?", thread_id)
        return Place(thread_id, address, title, None, get_project(db, channel.project_id), channel)
    if address.startswith(_DIRECT):
        agent = address.removeprefix(_DIRECT)
        return Place(thread_id, address, agent, agent)
    surface, _, name = address.partition(":")
    if surface in _UNNAMED:
        sql = "SELECT substr(text, 1, 1000) FROM messages WHERE thread_id = ? ORDER BY seq LIMIT 1"
        first = headline(db.value(sql, thread_id) or "")
        return Place(thread_id, address, ": ".join(filter(None, (_UNNAMED[surface], first))))
    cards = select_tasks(db, "id = ?", name) if surface == "card" else []
    return Place(thread_id, address, cards[0].title if cards else address.removeprefix("web:"))


def conversation(db: Reader, thread_id: str, before: int | None = None) -> Conversation:
    """The latest page of messages, or the page ahead of the `seq` given as `before`."""
    posts = latest_posts(db, thread_id, PAGE + 1, before)
    earlier, posts = len(posts) > PAGE, posts[-PAGE:]
    about = list({post.task_id for post in posts if post.task_id and post.kind != "message"})
    tasks = {t.id: t for t in select_tasks(db, f"id IN ({marks(about)})", *about)} if about else {}
    unsettled = "thread_id = ? AND settled_at IS NULL AND session_id IS NOT NULL"
    active = select_tasks(db, f"{unsettled} ORDER BY seq LIMIT {_ACTIVE}", thread_id)
    last = tasks.get(posts[-1].task_id or "") if posts else None
    if last and last.session_id and last.status in (Status.FAILED, Status.CANCELLED):
        active.append(last)
    steps = _step_counts(db, {*tasks, *(task.id for task in active)})
    return Conversation(posts, earlier, tasks, steps, active, read_until(db, thread_id))


def seq_after(db: Reader, thread_id: str, seq: int, messages: int) -> int | None:
    """The `before` of a page that goes on for a few messages past `seq`; None for the latest."""
    sql = "SELECT seq FROM messages WHERE thread_id = ? AND seq > ? ORDER BY seq LIMIT 1 OFFSET ?"
    following: int | None = db.value(sql, thread_id, seq, messages)
    return following


def last_speaker(db: Reader, thread_id: str) -> str | None:
    """The agent that answered here last."""
    posts = reversed(latest_posts(db, thread_id, PAGE))
    return next((post.author for post in posts if post.kind == "reply"), None)


def read_until(db: Reader, thread_id: str) -> int:
    return db.value("SELECT seq FROM read_marks WHERE thread_id = ?", thread_id) or 0


def requests_of_people(db: Reader, limit: int, after: int = 0) -> list[tuple[Task, Place | None]]:
    """The inbox, with where each item was asked."""
    tasks = waiting_for_people(db, limit, after)
    return [(task, place_of(db, task.thread_id) if task.thread_id else None) for task in tasks]


def asked_by(db: Reader, task_id: str) -> list[Task]:
    """What one task is waiting to hear from a person."""
    return select_tasks(db, f"parent_id = ? AND {WAITS_FOR_A_PERSON} ORDER BY seq", task_id)


def unmet_dependencies(db: Reader, card_ids: Sequence[str]) -> dict[str, list[str]]:
    """The titles of the cards that each one still waits for."""
    titles: dict[str, list[str]] = {}
    for waiter, brief in db.rows(
        "SELECT waiter, substr(brief, 1, 200) FROM waits JOIN tasks ON tasks.id = target"
        f" WHERE waiter IN (''{', ?' * len(card_ids)}) AND dependency = 1 AND status <> 'done'",
        *card_ids,
    ):
        titles.setdefault(waiter, []).append(headline(brief))
    return titles


def recent_conversations(
    db: Reader, limit: int, before: int | None = None
) -> tuple[list[tuple[Place, Post]], int | None]:
    """Threads of every kind with their last message, and the next page's `before`. Use `scan`."""
    top = before or (db.value("SELECT max(seq) FROM messages") or 0) + 1
    bottom = top - _MESSAGES_WALKED
    rows = db.rows(
        f"SELECT {POST_COLUMNS} FROM messages m WHERE seq < ? AND seq >= ? AND NOT EXISTS"
        " (SELECT 1 FROM messages later WHERE later.thread_id = m.thread_id AND later.seq > m.seq)"
        " ORDER BY seq DESC LIMIT ?",
        *(top, bottom, limit),
    )
    posts = list(map(to_post, rows))
    reached = posts[-1].seq if len(posts) == limit else bottom
    following = db.value("SELECT max(seq) + 1 FROM messages WHERE seq < ?", reached)
    return [(place_of(db, post.thread_id), post) for post in posts], following


def _step_counts(db: Reader, task_ids: Collection[str]) -> dict[str, int]:
    if not task_ids:
        return {}
    rows = db.rows(
        "SELECT id, (SELECT count(*) FROM entries e WHERE e.session_id = t.session_id"
        f" AND e.seq >= t.first_entry AND e.seq < t.first_entry + {_ENTRIES_COUNTED}"
        f" AND e.task_id = t.id AND e.type = 'toolresult') FROM tasks t"
        f" WHERE id IN ({marks(list(task_ids))})",
        *task_ids,
    )
    return {row[0]: row[1] for row in rows}
