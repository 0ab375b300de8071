"""Threads and their messages."""

from msgspec import Struct

from coterie.domain.files import FileRef

RUNTIME = "coterie"  # The author of notices.


class Thread(Struct, frozen=True):
    id: str
    address: str  # `SURFACE:CONVERSATION[:THREAD]`, where the surface may be a connector.
    connector: str | None  # Whose outbox carries what agents post here.
    project_id: str | None
    agent: str | None  # Chosen with `/agent`.
    generation: int  # Counts fresh starts.
    created_at: float


class Post(Struct, frozen=True):
    """A message in a thread. Its kind is `message`, `reply`, `error`, `notice`, or a task's."""

    seq: int
    id: str
    thread_id: str
    author: str
    kind: str
    text: str
    task_id: str | None
    files: tuple[FileRef, ...]
    tainted: bool
    created_at: float
