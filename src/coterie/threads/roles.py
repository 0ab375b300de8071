"""The roles that have been called on in a thread."""

from collections.abc import Sequence

from coterie.domain.projects import Role
from coterie.domain.threads import Post
from coterie.store.database import Reader, marks


def roles_in(db: Reader, thread_id: str) -> list[Role]:
    """The one that was called on last comes first."""
    sql = "SELECT agent, role FROM roles WHERE thread_id = ? ORDER BY last_task DESC"
    return list(dict.fromkeys(Role(*row) for row in db.rows(sql, thread_id)))


def speakers(db: Reader, posts: Sequence[Post]) -> dict[str, Role]:
    """The role that each reply or error came from, by the message's id."""
    ids = [post.id for post in posts if post.kind in ("reply", "error")] or [""]
    rows = db.rows(
        "SELECT messages.id, roles.agent, role FROM messages"
        " JOIN tasks ON tasks.id = messages.task_id"
        f" JOIN roles ON roles.session_id = tasks.session_id WHERE messages.id IN ({marks(ids)})",
        *ids,
    )
    return {message_id: Role(agent, role) for message_id, agent, role in rows}


def has_begun(db: Reader, session_id: str) -> bool:
    return bool(db.row("SELECT 1 FROM roles WHERE session_id = ?", session_id))
