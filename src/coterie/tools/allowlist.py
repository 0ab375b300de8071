"""Which tools a sub-agent's allow and deny lists leave it."""

from fnmatch import fnmatchcase

from coterie.domain.subagents import Subagent


def permits(subagent: Subagent | None, tool_name: str) -> bool:
    """Whether the tool may be offered at all. A denial wins.

    `shell(PATTERN)` is about commands: allowing it offers `shell`, and denying it hides nothing.
    """
    if subagent is None:
        return True
    if any(fnmatchcase(tool_name, entry) for entry in subagent.disallowed):
        return False
    return subagent.tools is None or any(
        fnmatchcase(tool_name, entry.partition("(")[0]) for entry in subagent.tools
    )
