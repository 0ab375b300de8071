"""A task is a request from one member to another."""

from collections.abc import Mapping
from enum import StrEnum
from typing import Any

import msgspec
from msgspec import Struct

from coterie.domain.approvals import Approval
from coterie.domain.files import FileRef
from coterie.domain.settings import Permission
from coterie.domain.subagents import Subagent
from coterie.domain.text import shortened

# A member is an agent's name, `person:ID`, `peer:NAME` or `reviewer:AGENT`.
OWNER = "person:owner"
PERSON = "person:"
PEER = "peer:"
SILENT = "[SILENT]"
APPROVED = "approve"
DECLINED = "decline"
STOPPED = "Stopped by a person."


def is_person(member: str) -> bool:
    return member.startswith(PERSON)


def is_peer(member: str) -> bool:
    return member.startswith(PEER)


def headline(text: str) -> str:
    """The start of a text, on one line."""
    return shortened(text[:1000].strip().partition("\n")[0].rstrip(), 120)


class Status(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"

    @property
    def settled(self) -> bool:
        return self in (Status.DONE, Status.FAILED, Status.CANCELLED)


class Reason(StrEnum):
    """Why a task waits."""

    CHILDREN = "children"
    PERSON = "person"
    DEPENDENCY = "dependency"
    QUOTA = "quota"
    BUDGET = "budget"
    PEER = "peer"


class Ending(StrEnum):
    """How a task ended, as the runtime saw it."""

    ANSWERED = "answered"
    ERROR = "error"
    TURN_LIMIT = "turn_limit"
    REPEATING = "repeating"
    EMPTY = "empty"
    SCHEMA_MISMATCH = "schema_mismatch"
    CHECK_FAILED = "check_failed"
    BLOCKED = "blocked"
    LIMIT = "limit"
    CRASHED = "crashed"
    CANCELLED = "cancelled"


class Outcome(Struct, frozen=True, omit_defaults=True):
    ending: Ending
    text: str = ""  # The answer, or whatever was produced before it failed.
    error: str = ""
    tainted: bool = False
    files: tuple[FileRef, ...] = ()

    @property
    def status(self) -> Status:
        if self.ending is Ending.ANSWERED:
            return Status.DONE
        return Status.CANCELLED if self.ending is Ending.CANCELLED else Status.FAILED

    def report(self) -> str:
        """The outcome as its requester reads it."""
        if self.ending is Ending.ANSWERED:
            return self.text
        partial = f"\n\nPartial output:\n{self.text}" if self.text else ""
        return f"[{self.status}: {self.ending}] {self.error}{partial}"


class Wait(Struct, frozen=True):
    """Ends a run. The task is queued again once every task in `on` has settled, or at `until`."""

    reason: Reason
    on: tuple[str, ...] = ()
    until: float | None = None
    detail: str = ""


class Interrupt(Exception):
    """Ends the run from deep inside it, as a quota or a budget does."""

    def __init__(self, result: Wait | Outcome) -> None:
        super().__init__(result)
        self.result = result


class Grant(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a task may do. Permission is read at each call, so an edit applies at once."""

    workspace: str = ""
    linked: tuple[str, ...] = ()
    origin: str | None = None  # The folder that the request came from, if it had one.
    ceiling: Permission = Permission.FULL
    under: tuple[str, ...] = ()  # Requesters whose configured permission also caps it.
    toolsets: tuple[str, ...] | None = None  # None is all of the agent's.
    approver: str | None = None  # The person who can be asked, if any.
    account: str | None = None  # All the work under one account shares the two daily caps.
    daily_usd: float | None = None
    daily_tokens: int | None = None
    subagent: bool = False  # A sub-agent opens no tasks and asks no questions.


class Spec(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How a task is to be done. It is fixed when the task opens."""

    agent: str = ""  # The configured agent whose settings it runs on.
    grant: Grant = Grant()
    subagent: Subagent | None = None
    models: tuple[str, ...] = ()  # Tried before the agent's own chain.
    output_schema: Mapping[str, Any] | None = None
    worktree: bool = False
    base: str | None = None  # The branch or commit that its worktree starts from. None is HEAD.
    check: str | None = None  # A command that must pass before the task is done.
    files: tuple[FileRef, ...] = ()
    instructions: str = ""  # The caller's addition to the system prompt.
    approval: Approval | None = None
    options: tuple[str, ...] = ()  # Suggested answers to a question.
    labels: Mapping[str, str] = {}  # For the feature that opened it; the engine reads none.

    @property
    def answer_format(self) -> str:
        """What follows the brief when the answer must match a schema."""
        if self.output_schema is None:
            return ""
        schema = msgspec.json.encode(self.output_schema).decode()
        return f"\n\nYour final answer must be only JSON that matches this schema:\n{schema}"


class Request(Struct, frozen=True, kw_only=True):
    """What opens a task. A tool that needs someone else returns one."""

    to: str
    brief: str
    kind: str  # A label for views, such as `message`, `delegate` or `card`.
    spec: Spec = Spec()
    session: str | None = None  # None is a fresh session.
    thread: str | None = None  # Where it shows. None is the parent's thread.
    project: str | None = None  # None is the parent's project.
    replies: bool = False  # Its outcome is posted in the thread.
    background: bool = False  # Nobody waits; its outcome gives the parent one new turn.
    awaited: bool = True  # It stops when its parent ends, unless this is off or it is background.
    pool: str | None = None  # At most `pool_size` tasks of a pool run at once.
    pool_size: int = 0
    priority: int = 0  # Higher goes first within a pool.
    after: tuple[str, ...] = ()  # Tasks that must be done first.
    counted: bool = True  # Toward `limits.tasks`.
    nested: bool = True  # Toward `limits.depth`.
    tainted: bool = False


class Task(Struct, frozen=True, kw_only=True):
    id: str
    seq: int
    kind: str
    requester: str
    assignee: str
    brief: str
    spec: Spec
    parent_id: str | None
    root_id: str
    depth: int
    session_id: str | None  # People have none.
    thread_id: str | None
    project_id: str | None
    replies: bool
    background: bool
    pool: str | None
    pool_size: int
    priority: int
    tainted: bool
    status: Status
    waiting_on: Reason | None
    waiting_detail: str
    epoch: int  # Counts its runs; a write under an older epoch is refused.
    crashes: int  # Runs in a row that died without progress.
    first_entry: int | None  # Where its part of the session starts.
    outcome: Outcome | None
    created_at: float
    settled_at: float | None

    @property
    def title(self) -> str:
        return headline(self.brief)
