"""Who is let in over HTTP, and what of the records is theirs."""

import hashlib

import msgspec
from msgspec import Struct

from coterie.domain.callers import Caller
from coterie.domain.errors import NotFound
from coterie.domain.tasks import PEER, Task
from coterie.store.database import Reader
from coterie.tasks.rows import find_task, get_task


class Token(Struct, frozen=True):
    name: str
    agents: tuple[str, ...]
    created_at: float


def digest_of(secret: str) -> str:
    """A plain hash is enough, since every secret is long and random."""
    return hashlib.sha256(secret.encode()).hexdigest()


def tokens(db: Reader) -> list[Token]:
    rows = db.rows("SELECT name, agents, created_at FROM tokens ORDER BY name")
    return [Token(name, _agents(agents), created_at) for name, agents, created_at in rows]


def token_caller(db: Reader, secret: str) -> Caller | None:
    digest = digest_of(secret)
    row = db.row("SELECT name, agents FROM tokens WHERE digest = ?", digest)
    return Caller(PEER + row[0], _agents(row[1]), digest) if row else None


def is_current(db: Reader, caller: Caller) -> bool:
    """For a stream, which may outlast the token that opened it, and meet a new one of its name."""
    if caller.owner:
        return True
    digest = db.value("SELECT digest FROM tokens WHERE name = ?", caller.member.removeprefix(PEER))
    return digest is not None and caller.digest in (None, digest)


def is_logged_in(db: Reader, digest: str) -> bool:
    return bool(db.row("SELECT 1 FROM logins WHERE digest = ? AND expires_at > ?", digest, db.now))


def visible_task(db: Reader, caller: Caller, task_id: str) -> Task:
    """A scoped caller sees its own requests and their descendants, and learns of no others."""
    if caller.owner:
        return get_task(db, task_id)
    task = find_task(db, task_id)
    if task is None or get_task(db, task.root_id).requester != caller.member:
        raise NotFound(f"This token has no task {task_id}. Check the id.")
    return task


def _agents(stored: str) -> tuple[str, ...]:
    return msgspec.json.decode(stored, type=tuple[str, ...])
