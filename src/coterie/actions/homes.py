"""Posting in an agent's home chat."""

from coterie.domain.entries import User
from coterie.domain.settings import Config
from coterie.domain.tasks import Task
from coterie.store.database import Reader, Tx
from coterie.tasks.sessions import leave_note
from coterie.threads.messages import find_post, post, post_id_for
from coterie.threads.targets import Target, resolve_target, target_of, thread_at
from coterie.threads.threads import find_thread

REPORT, STATUS = "report", "status"  # Posted by Coterie, and with `message_home`.
HOME_KINDS = (REPORT, STATUS)
_REMEMBERED = 20


def home_of(db: Reader, config: Config, agent: str) -> Target | None:
    settings = config.agents.get(agent)
    return resolve_target(db, config, settings.home) if settings and settings.home else None


def answers_at(db: Reader, task: Task, home: Target) -> bool:
    """Whether the task's own reply is posted in the home chat."""
    if not (task.replies and task.thread_id):
        return False
    there = target_of(find_thread(db, task.thread_id))
    return there is not None and home.covers(there)


def post_home(
    tx: Tx,
    key: str,
    task: Task,
    home: Target,
    text: str,
    kind: str,
    tainted: bool,
) -> None:
    """Post once for `key`. Like any post, it starts no turn."""
    agent, thread = task.assignee, thread_at(tx, home)
    if not post(tx, key, thread.id, agent, text, kind=kind, task_id=task.id, tainted=tainted):
        return
    tx.execute("INSERT INTO home_posts (agent, message_id) VALUES (?, ?)", agent, post_id_for(key))
    tx.execute(
        "DELETE FROM home_posts WHERE agent = ? AND seq < (SELECT seq FROM home_posts"
        f" WHERE agent = ? ORDER BY seq DESC LIMIT 1 OFFSET {_REMEMBERED - 1})",
        *(agent, agent),
    )


def catch_up(tx: Tx, agent: str, session_id: str) -> None:
    """Tell the session of the agent's next turn at home what was posted there.

    Not done when posting: on Slack that turn may be in a thread that does not exist yet.
    """
    ids = tx.column("SELECT message_id FROM home_posts WHERE agent = ? ORDER BY seq", agent)
    if posts := [found for each in ids if (found := find_post(tx, each))]:
        text = "\n\n".join(f"[You posted this here, from other work]\n{p.text}" for p in posts)
        leave_note(tx, session_id, User(text, tainted=any(each.tainted for each in posts)))
        tx.execute("DELETE FROM home_posts WHERE agent = ?", agent)
