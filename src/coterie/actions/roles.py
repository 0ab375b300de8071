"""Keeps each role up with its thread."""

from coterie.domain.entries import User
from coterie.domain.projects import ROLE, Role
from coterie.domain.settings import Settings
from coterie.domain.tasks import Status, Task
from coterie.domain.transcript import Progress
from coterie.store.database import Reader, Row, Tx, marks
from coterie.tasks.rows import select_tasks
from coterie.tasks.sessions import deliver_notes, entries_of, leave_note
from coterie.threads.digest import MAX_MESSAGES, digest
from coterie.threads.messages import POST_COLUMNS, post, to_post

HANDOFF = "handoff"

# What a session has not been told some other way. It has its own tasks' messages; those of the
# tasks that it waited on, up to their first outcome; and the messages that are its briefs.
_UNHEARD = f"""
    SELECT {POST_COLUMNS} FROM messages
    WHERE thread_id = ? AND seq > ? AND kind NOT IN ('notice', 'command')
    AND NOT EXISTS (SELECT 1 FROM tasks about LEFT JOIN tasks asker ON asker.id = about.parent_id
        WHERE about.id = messages.task_id AND (about.kind IN ('approval', 'compact')
            OR about.session_id = ?
            OR (asker.session_id = ? AND about.awaited = 1 AND messages.kind <> 'steer'
                AND (asker.settled_at IS NULL OR asker.settled_at >= messages.created_at)
                AND NOT EXISTS (SELECT 1 FROM messages earlier
                    WHERE earlier.task_id = about.id
                    AND earlier.seq < messages.seq AND earlier.kind IN ('reply', 'error')))))
    AND NOT EXISTS (SELECT 1 FROM post_tasks JOIN tasks ON tasks.id = post_tasks.task_id
        WHERE post_tasks.message_id = messages.id AND tasks.session_id = ?
        AND (tasks.settled_at IS NULL OR tasks.first_entry IS NOT NULL))
    ORDER BY seq DESC LIMIT {MAX_MESSAGES + 1}
"""
_ANSWERS = f"""
    SELECT {POST_COLUMNS} FROM messages
    WHERE thread_id = ? AND task_id IN ({{}}) AND kind IN ('reply', 'error', 'answer')
"""


class Roles:
    """An engine observer. It shows handoffs, and tells a role what it missed as its turn starts."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def __call__(self, tx: Tx, task: Task) -> None:
        name, thread_id, session_id = task.spec.labels.get(ROLE), task.thread_id, task.session_id
        if not (name and thread_id and session_id and task.project_id) or task.kind == "compact":
            return
        if task.status is Status.QUEUED and task.epoch == 0:
            self._enter(tx, task, thread_id, Role(task.assignee, name))
        elif task.status is Status.RUNNING and not _resumes(tx, task):
            self._catch_up(tx, task, session_id)

    def _enter(self, tx: Tx, task: Task, thread_id: str, role: Role) -> None:
        tx.execute(
            "INSERT INTO roles (session_id, thread_id, agent, role, last_task)"
            " VALUES (?, ?, ?, ?, ?)"
            " ON CONFLICT (session_id) DO UPDATE SET last_task = excluded.last_task",
            *(task.session_id, thread_id, role.agent, role.name, task.seq),
        )
        if task.kind == HANDOFF:
            text = self._settings.secrets.redact(f"{role} {task.brief}")
            post(
                tx,
                f"handoff/{task.id}",
                thread_id,
                task.requester,
                text,
                kind=HANDOFF,
                task_id=task.id,
                tainted=task.tainted,
            )

    def _catch_up(self, tx: Tx, task: Task, session_id: str) -> None:
        position = tx.row(
            "SELECT heard_until, turn_start, fresh_from, last_post FROM roles JOIN channel_threads"
            " ON channel_threads.thread_id = roles.thread_id WHERE session_id = ?",
            session_id,
        )
        if position is None:
            return
        heard_until, turn_start, fresh_from, last_post = position
        rows = tx.rows(_UNHEARD, task.thread_id, max(heard_until, fresh_from), *[session_id] * 3)
        missed = {each.seq: each for each in map(to_post, (*rows, *_unread(tx, task, turn_start)))}
        if posts := [missed[seq] for seq in sorted(missed, reverse=True)]:
            leave_note(tx, session_id, digest(tx, posts, self._settings.secrets))
        if task.kind == HANDOFF and task.epoch == 1:
            heading = f"[A handoff from {task.requester} follows. Your answer goes back to it.]"
            leave_note(tx, session_id, User(heading))
        # The run has its lease but starts only after this commits, so it reads the notes.
        tx.execute(
            "UPDATE roles SET heard_until = ?, turn_start = ? WHERE session_id = ?",
            *(last_post, deliver_notes(tx, session_id), session_id),
        )


def _unread(db: Reader, task: Task, since: int) -> list[Row]:
    """Answers to the role's other tasks, which ended before they could read them."""
    ended = select_tasks(
        db,
        "id <> ? AND id IN (SELECT task_id FROM entries"
        " WHERE session_id = ? AND seq >= ? AND type = 'ended')",
        *(task.id, task.session_id, since),
    )
    asked = [
        call.task_id
        for other in ended
        for call in Progress(entry for _, entry in entries_of(db, other)).unheard
    ]
    return db.rows(_ANSWERS.format(marks(asked)), task.thread_id, *asked) if asked else []


def _resumes(db: Reader, task: Task) -> bool:
    """Whether the run carries on a turn. A retry skips an epoch, and starts a new one."""
    sql = "SELECT 1 FROM runs WHERE task_id = ? AND epoch = ?"
    return bool(db.row(sql, task.id, task.epoch - 1))
