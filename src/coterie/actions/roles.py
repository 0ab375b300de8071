"""Keeps each role up with its thread."""

from collections.abc import Iterator

from coterie.domain.entries import User
from coterie.domain.files import File
from coterie.domain.projects import ROLE, Role
from coterie.domain.settings import Settings
from coterie.domain.tasks import Status, Task, is_person
from coterie.domain.threads import Post
from coterie.store.database import Reader, Tx
from coterie.store.files import load_file
from coterie.tasks.sessions import deliver_notes, leave_note
from coterie.threads.messages import POST_COLUMNS, post, to_post

HANDOFF = "handoff"
MAX_MESSAGES = 40
MAX_CHARACTERS = 12_000
MAX_CHARACTERS_EACH = 6000
MAX_FILES = 4
MAX_FILE_BYTES = 5 * 2**20

# What a session has not been told some other way. It has its own tasks' messages; those of the
# tasks that it waited on, up to their first outcome; and the messages that are its briefs.
_UNHEARD = f"""
    SELECT {POST_COLUMNS} FROM messages
    WHERE thread_id = ? AND seq > ? AND kind NOT IN ('notice', 'command')
    AND NOT EXISTS (SELECT 1 FROM tasks about LEFT JOIN tasks asker ON asker.id = about.parent_id
        WHERE about.id = messages.task_id AND (about.kind IN ('approval', 'compact')
            OR about.session_id = ?
            OR (asker.session_id = ? AND about.awaited = 1 AND messages.kind <> 'steer'
                AND NOT EXISTS (SELECT 1 FROM messages earlier
                    WHERE earlier.task_id = about.id
                    AND earlier.seq < messages.seq AND earlier.kind IN ('reply', 'error')))))
    AND NOT EXISTS (SELECT 1 FROM post_tasks JOIN tasks ON tasks.id = post_tasks.task_id
        WHERE post_tasks.message_id = messages.id AND tasks.session_id = ?
        AND (tasks.settled_at IS NULL OR tasks.first_entry IS NOT NULL))
    ORDER BY seq DESC LIMIT {MAX_MESSAGES + 1}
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
            self._catch_up(tx, thread_id, session_id)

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
                *(tx, f"handoff/{task.id}", thread_id, task.requester, text),
                kind=HANDOFF,
                task_id=task.id,
                tainted=task.tainted,
            )

    def _catch_up(self, tx: Tx, thread_id: str, session_id: str) -> None:
        marks = tx.row(
            "SELECT heard_until, fresh_from, last_post FROM roles JOIN channel_threads"
            " ON channel_threads.thread_id = roles.thread_id WHERE session_id = ?",
            session_id,
        )
        if marks is None:
            return
        heard_until, fresh_from, last_post = marks
        rows = tx.rows(_UNHEARD, thread_id, max(heard_until, fresh_from), *[session_id] * 3)
        tx.execute("UPDATE roles SET heard_until = ? WHERE session_id = ?", last_post, session_id)
        if rows:
            # The run has its lease but starts only after this commits, so it reads the note.
            leave_note(tx, session_id, self._digest(tx, [to_post(row) for row in rows]))
            deliver_notes(tx, session_id)

    def _digest(self, db: Reader, newest_first: list[Post]) -> User:
        told: dict[Post, str] = {}
        room = MAX_CHARACTERS
        for message in newest_first[:MAX_MESSAGES]:
            quoted = self._quote(message)
            if (room := room - len(quoted)) < 0 and told:
                break
            told[message] = quoted
        left_out = " Earlier messages are left out." if len(told) < len(newest_first) else ""
        heading = f"[Said in this thread meanwhile, not to you.{left_out}]"
        return User(
            "\n\n".join([heading, *reversed(told.values())]),
            tuple(_files(db, list(told))),
            by_person=all(is_person(message.author) for message in told),
            tainted=any(message.tainted for message in told),
        )

    def _quote(self, message: Post) -> str:
        """Every line is marked, so that no text can pass for another author's."""
        text = self._settings.secrets.redact(message.text)
        quoted = "\n".join(f"> {line}" for line in text[:MAX_CHARACTERS_EACH].splitlines())
        cut = " [cut short]" if max(len(text), len(quoted)) > MAX_CHARACTERS_EACH else ""
        attached = f" ({len(message.files)} attached)" if message.files else ""
        return f"{message.author}{attached}:\n{quoted[:MAX_CHARACTERS_EACH]}{cut}"


def _resumes(db: Reader, task: Task) -> bool:
    """Whether the run carries on a turn. A retry skips an epoch, and starts a new one."""
    sql = "SELECT 1 FROM runs WHERE task_id = ? AND epoch = ?"
    return bool(db.row(sql, task.id, task.epoch - 1))


def _files(db: Reader, newest_first: list[Post]) -> Iterator[File]:
    room = MAX_FILE_BYTES
    for file in [file for message in newest_first for file in message.files][:MAX_FILES]:
        if file.size <= room:
            room -= file.size
            yield load_file(db, file.id)
