"""The roles that have been called on in a thread."""

from coterie.domain.projects import Role
from coterie.store.database import Reader


def roles_in(db: Reader, thread_id: str) -> list[Role]:
    """The one that was called on last comes first."""
    sql = "SELECT agent, role FROM roles WHERE thread_id = ? ORDER BY last_task DESC"
    return list(dict.fromkeys(Role(*row) for row in db.rows(sql, thread_id)))


def has_begun(db: Reader, session_id: str) -> bool:
    return bool(db.row("SELECT 1 FROM roles WHERE session_id = ?", session_id))
