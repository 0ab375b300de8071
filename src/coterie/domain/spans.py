"""Spans as plain values. Ids derive from task ids, so no process has to tell another."""

import hashlib
from collections.abc import Callable

from msgspec import Struct

from coterie.domain.tasks import Task

Attributes = dict[str, str | int | float | list[str]]


class Span(Struct, frozen=True, kw_only=True):
    name: str
    request: str
    key: str | None = None  # What its id derives from. None gives a random one.
    parent: str | None  # The parent's key.
    start: float
    end: float
    attributes: Attributes
    error: str | None = None  # A kind of error, never its message, which may quote a prompt.
    remote: bool = False


Export = Callable[[Span], None]


def trace_id(request: str) -> str:
    return hashlib.blake2b(request.encode(), digest_size=16).hexdigest()


def span_id(key: str) -> str:
    return hashlib.blake2b(key.encode(), digest_size=8).hexdigest()


def run_key(task_id: str, epoch: int) -> str:
    return f"{task_id}/{epoch}"


def about(task: Task) -> Attributes:
    found: Attributes = {"coterie.task.id": task.id, "coterie.request.id": task.root_id}
    if task.session_id:
        found |= {"gen_ai.agent.name": task.assignee, "gen_ai.conversation.id": task.session_id}
    return found
