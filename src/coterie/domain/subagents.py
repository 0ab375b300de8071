"""Sub-agents: the built-in kinds, and those that agent files define."""

from msgspec import Struct

from coterie.domain.settings import Effort

# Where agent files are looked for, in order. The same folders are protected from agents' edits.
AGENT_FOLDERS = (".coterie/agents", ".hum/agents", ".claude/agents", ".codex/agents")


class Subagent(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A kind of helper. It can only narrow the grant of whoever calls it.

    An entry of `tools` or `disallowed` is a tool's name, `shell(PATTERN)` for the commands that
    match a glob, or a glob of names such as `mcp__github__*`.
    """

    name: str
    description: str = ""
    role: str = ""
    source: str = "built-in"  # Or the path of its file.
    tools: tuple[str, ...] | None = None  # None inherits the caller's.
    disallowed: tuple[str, ...] = ()
    read_only: bool = False
    max_turns: int | None = None
    model: str | None = None
    effort: Effort | None = None
    worktree: bool = False
    background: bool = False
    skills: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()  # Fields and tool names that are not acted on.


EXPLORE = Subagent(
    name="explore",
    description="Read-only: finds things out.",
    role="Find out what is asked. Change nothing. Cite files and lines.",
    read_only=True,
)
GENERAL = Subagent(name="general", description="An independent piece of work, edits included.")
BUILT_IN = (EXPLORE, GENERAL)
