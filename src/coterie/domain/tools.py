"""What a tool is, and what it is told about the task that calls it."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any, Protocol

from msgspec import Struct

from coterie.domain.approvals import Approval
from coterie.domain.entries import Entry
from coterie.domain.errors import CoterieError
from coterie.domain.files import File
from coterie.domain.home import Home
from coterie.domain.models import ToolSpec
from coterie.domain.settings import AgentSettings, Permission, Settings, lowest
from coterie.domain.tasks import Outcome, Request, Task, is_peer
from coterie.domain.transcript import Transcript


class Risk(Enum):
    NONE = "none"  # Touches only Coterie's records, under the call's key, so it can be repeated.
    READ = "read"
    WEB = "web"  # Reads from the network.
    WRITE = "write"
    COMMAND = "command"
    EXTERNAL = "external"  # May change something in another system.

    @property
    def has_effects(self) -> bool:
        """Such a call is recorded before it starts, and never repeated silently."""
        return self in (Risk.WRITE, Risk.COMMAND, Risk.EXTERNAL)


class ToolError(CoterieError):
    """The call failed. The model reads the message."""


class Intent(Struct, frozen=True, kw_only=True):
    """What one call is about to do, for the policy to judge."""

    tool: str
    risk: Risk
    paths: tuple[Path, ...] = ()  # Absolute, with symlinks resolved.
    url: str | None = None
    command: str | None = None
    unsandboxed: bool = False
    preview: str = ""


class Output(Struct, frozen=True):
    text: str
    error: bool = False
    files: tuple[File, ...] = ()
    outside: bool = False  # It holds text from the web or another system, which taints.
    tainted: bool = False  # It holds what a tainted task wrote.
    attachment: File | None = None  # For the requester, where `files` are for the model.


@dataclass(frozen=True, slots=True)
class Seat:
    """Who runs a task, and where."""

    task: Task
    agent: AgentSettings
    workspace: Path
    home: Home
    settings: Settings

    @property
    def permission(self) -> Permission:
        """The lowest of its own, its grant's and its requesters', as configured right now."""
        grant = self.task.spec.grant
        agents = self.settings.config.agents
        return lowest(
            grant.ceiling,
            *(
                agents[name].permission if name in agents else Permission.READ_ONLY
                for name in (self.task.spec.agent, *grant.under)
            ),
        )

    @property
    def leads(self) -> bool:
        """Whether it may open tasks. A sub-agent may not, even one that a person runs directly."""
        return not (self.task.spec.grant.subagent or self.task.spec.subagent)

    @property
    def toolsets(self) -> tuple[str, ...]:
        granted = () if is_peer(self.task.assignee) else self.task.spec.grant.toolsets
        return tuple(name for name in self.agent.toolsets if granted is None or name in granted)


@dataclass(frozen=True, slots=True)
class Call:
    """One tool call's surroundings."""

    seat: Seat
    key: str  # The same each time this stored call is carried out, and for no other.
    tainted: bool = False
    approved: frozenset[str] = frozenset()  # Rules that were approved for this very call.
    standing: frozenset[str] = frozenset()  # Rules saved for this request or for always.
    supplied: Callable[[str], bool] = lambda url: False  # Did a person or outside text give it?


Arguments = Mapping[str, Any]
Returned = str | Output | Request | Approval | Outcome
"""A result; a task to wait on; leave to ask for before it runs again; or the caller's own end."""


@dataclass(frozen=True, slots=True)
class Tool:
    spec: ToolSpec
    risk: Risk
    run: Callable[[Call, Arguments], Awaitable[Returned]]
    intent: Callable[[Call, Arguments], Intent]
    pure: bool = False  # It writes nothing itself, which saves storing the call before it runs.


class Toolset(Protocol):
    """A named group of tools. Subclass it to keep the defaults."""

    async def tools(self, seat: Seat) -> Sequence[Tool]:
        """The tools that can work for this seat. Called for every run, so keep it cheap."""

    async def briefing(self, seat: Seat) -> str:
        """Text for the system prompt. Read when a session starts or is compacted."""
        return ""

    async def news(self, seat: Seat, transcript: Transcript) -> Sequence[Entry]:
        """Entries to go ahead of each new task's brief, which leave the system prompt as it is."""
        return ()

    async def close(self) -> None:
        return None
