"""What an executor is given for one run."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from coterie.domain.approvals import Approval, Denial
from coterie.domain.entries import Entry, ToolCall, ToolResult
from coterie.domain.files import File, FileRef
from coterie.domain.models import Delta, Meter, ToolSpec
from coterie.domain.settings import Effort
from coterie.domain.tasks import Outcome, Request, Wait
from coterie.domain.tools import Seat, Tool
from coterie.domain.transcript import Progress, Transcript


class Journal(Meter, Protocol):
    """A run's only way to storage. Any write raises `LeaseLost` once the run is stale."""

    @property
    def transcript(self) -> Transcript: ...

    @property
    def progress(self) -> Progress: ...

    def record(self, *entries: Entry) -> None:
        """Append to the transcript. It is on disk by the next write, or within moments."""

    async def sync(self) -> None:
        """Return once everything recorded is on disk."""

    async def ask(self, key: str, request: Request) -> str:
        """Open a child task and return its id. A repeated `key` finds the same task.

        Raises `Interrupt` when the request's limits do not allow another.
        """

    async def outcome(self, task_id: str) -> Outcome | None:
        """How a task that this one asked has ended, if it has."""

    async def take_steering(self) -> bool:
        """Record the extra instructions that have arrived, and say whether there were any."""

    async def store(self, file: File) -> FileRef: ...

    async def load(self, file_id: str) -> File: ...

    def show(self, delta: Delta) -> None:
        """Pass a piece of a reply to whoever is watching. It is not stored."""


class Approvers(Protocol):
    async def standing(self, seat: Seat) -> frozenset[str]:
        """The rules that a person saved for this request, or for always."""

    def route(self, seat: Seat, approval: Approval, tainted: bool) -> Request | Denial:
        """The task that asks whoever decides for this seat, or why nobody can."""


class Toolbox(Protocol):
    @property
    def specs(self) -> Sequence[ToolSpec]:
        """Sorted by name."""

    async def resolve(self) -> Wait | Outcome | None:
        """Carry out the task's open calls. None means that each now has its result."""

    async def carry_out(
        self, call: ToolCall, tool: Tool | None = None
    ) -> ToolResult | Wait | Outcome:
        """Carry out one open call, with `tool` if it is not one of `specs`."""


@dataclass(frozen=True, slots=True)
class Job:
    """One run. The brief is already in the transcript."""

    seat: Seat
    journal: Journal
    toolbox: Toolbox
    chain: tuple[str, ...]
    window: int  # Of the first model, in tokens.
    result_bytes: int  # A longer result reaches the model as an excerpt.
    max_turns: int
    effort: Effort | None
    persona: str  # The system prompt's part that the owner wrote; an edit applies at once.
    briefing: Callable[[], Awaitable[str]]  # The rest, which stays frozen until compaction.


class Executor(Protocol):
    async def run(self, job: Job) -> Outcome | Wait:
        """Carry the task on from wherever its transcript stands. Cancelled to stop it."""
