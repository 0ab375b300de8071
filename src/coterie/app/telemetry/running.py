"""The task that the current run is for, since a library's log record cannot be handed it."""

from contextvars import ContextVar

from coterie.domain.tasks import Task

RUNNING: ContextVar[Task | None] = ContextVar("running", default=None)
