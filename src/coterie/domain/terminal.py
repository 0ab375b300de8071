"""What a terminal sends and is told, alike over HTTP and in process."""

from collections.abc import AsyncIterator
from typing import Protocol

from msgspec import Struct

from coterie.domain.approvals import Scope
from coterie.domain.entries import Asked, Assistant, Started, ToolResult
from coterie.domain.files import File
from coterie.domain.models import Delta
from coterie.domain.tasks import Reason, Status
from coterie.domain.threads import Post


class Typed(Struct, frozen=True, kw_only=True):
    """A message or a chat command from the owner."""

    session: str
    text: str
    key: str  # Sending it again changes nothing.
    folder: str
    agent: str | None = None
    can_answer: bool = False
    files: tuple[File, ...] = ()


class Receipt(Struct, frozen=True):
    task: str | None
    reply: str | None  # A chat command's answer.
    other_text: bool = False  # The key was used before, with another text, which stands.


class Overview(Struct, frozen=True):
    agent: str  # Who answers in the session.
    model: str
    agents: tuple[str, ...]
    unfinished: tuple[str, ...]  # The session's requests that still owe an answer.
    workspace: str


class Ask(Struct, frozen=True):
    text: str
    approval: bool
    savable: bool
    options: tuple[str, ...]


class Standing(Struct, frozen=True, kw_only=True, tag=True):
    """How one task stands. A reconnect sends each again."""

    id: str
    parent: str | None
    assignee: str
    title: str
    status: Status
    waiting_on: Reason | None
    detail: str
    epoch: int
    answers: bool  # Its outcome is for the watcher, and not for another task.
    follow_up: bool
    text: str
    error: str
    ask: Ask | None  # While it waits for a person's answer.


class Step(Struct, frozen=True, tag=True):
    task: str
    calls: tuple[tuple[str, str], ...]  # Each a tool's name and the start of its arguments.


class Piece(Struct, frozen=True, tag=True):
    task: str
    delta: Delta


class Finished(Struct, frozen=True, tag=True):
    """No more answers will come."""


Update = Standing | Step | Piece | Finished


class Line(Struct, frozen=True):
    """A stored reply, or what became of one of its calls. Results are shortened."""

    seq: int
    entry: Assistant | Started | Asked | ToolResult


class Link(Protocol):
    """Every call can safely be made again."""

    async def say(self, typed: Typed) -> Receipt: ...

    async def overview(self, session: str, folder: str, agent: str | None) -> Overview: ...

    async def posts(self, session: str) -> list[Post]:
        """The latest, oldest first."""

    async def lines(self, task_id: str, start: int) -> list[Line]: ...

    def watch(self, task_id: str) -> AsyncIterator[Update]:
        """The task and its descendants, up to `Finished`."""

    async def decide(self, task_id: str, approve: bool, scope: Scope, note: str) -> None: ...

    async def answer(self, task_id: str, text: str) -> None: ...

    async def stop(self, task_id: str) -> None: ...
