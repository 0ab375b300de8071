"""Where there is something to read, and where a person is needed."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from coterie.domain.projects import Channel, Project
from coterie.domain.tasks import OWNER
from coterie.queries.inbox import WAITS_FOR_A_PERSON
from coterie.queries.projects import projects
from coterie.store.database import Reader, marks
from coterie.threads.projects import select_channels

COUNTED = 100  # No count goes higher, so a flood of requests slows no page.
_OPEN = "archived = 0 AND project_id IN (SELECT id FROM projects WHERE archived = 0)"
_LATEST = "channel_threads WHERE channel_id = c.id ORDER BY last_post DESC LIMIT 30"
_UNREAD = (
    "JOIN messages m ON m.seq = t.last_post LEFT JOIN read_marks r ON r.thread_id = t.thread_id"
    f" WHERE m.author <> '{OWNER}' AND t.last_post > coalesce(r.seq, 0)"
)


class Sidebar(Struct, frozen=True):
    projects: list[tuple[Project, list[Channel]]]
    unread: set[str]  # Ids of channels and threads.
    needs: dict[str, int]  # By the id of a channel, or of a thread outside one.
    waiting: int


def sidebar(db: Reader, threads: Sequence[str], on_screen: str | None) -> Sidebar:
    """`threads` are those that are listed on their own. The one on screen counts as read."""
    shown: dict[str, tuple[Project, list[Channel]]] = {p.id: (p, []) for p in projects(db)}
    for channel in select_channels(db, f"{_OPEN} ORDER BY seq LIMIT 1000"):
        if channel.project_id in shown:
            shown[channel.project_id][1].append(channel)
    unread = db.column(
        f"SELECT id FROM project_channels c WHERE {_OPEN} AND EXISTS (SELECT 1 FROM"
        f" (SELECT thread_id, last_post FROM {_LATEST}) t {_UNREAD} AND t.thread_id <> ?)",
        on_screen or "",
    )
    asked = db.column(
        "SELECT coalesce(channel_id, tasks.thread_id) FROM tasks"
        " LEFT JOIN channel_threads ON channel_threads.thread_id = tasks.thread_id"
        f" WHERE {WAITS_FOR_A_PERSON} ORDER BY seq DESC LIMIT {COUNTED}"
    )
    alone = unread_threads(db, [thread for thread in threads if thread != on_screen])
    needs = Counter(asked)
    if len(asked) == COUNTED:
        needs |= _buried_requests(db, threads)
    return Sidebar(list(shown.values()), {*unread, *alone}, needs, len(asked))


def _buried_requests(db: Reader, threads: Sequence[str]) -> Counter[str]:
    """Looked up from each place in the sidebar, since newer ones elsewhere may hide them."""
    asked = f"{WAITS_FOR_A_PERSON} AND settled_at IS NULL AND thread_id"
    count = f"SELECT count(*) FROM (SELECT 1 FROM tasks WHERE {asked} {{}} LIMIT {COUNTED}) found"
    rows = db.rows(
        f"SELECT id, ({count.format('= t.id')}) FROM threads t WHERE id IN ({marks(threads)})"
        f" UNION ALL SELECT id, ({count.format(f'IN (SELECT thread_id FROM {_LATEST})')})"
        f" FROM project_channels c WHERE {_OPEN}",
        *threads,
    )
    return Counter({place: number for place, number in rows if number})


def unread_threads(db: Reader, threads: Sequence[str]) -> set[str]:
    """Those whose last message is someone else's, and has not been on screen."""
    if not threads:
        return set()
    return set(
        db.column(
            "SELECT t.thread_id FROM (SELECT id AS thread_id,"
            " (SELECT max(seq) FROM messages WHERE thread_id = threads.id) AS last_post"
            f" FROM threads WHERE id IN ({marks(threads)})) t {_UNREAD}",
            *threads,
        )
    )
