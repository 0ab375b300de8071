"""A workspace's standing instructions for agents."""

import os
from functools import partial
from pathlib import Path

from coterie.domain.tools import ToolError
from coterie.tools.guidance import read_guidance
from coterie.tools.places import real

MAX_BYTES = 32_000
# Spellings are tried rather than looked for, because a workspace may be a huge folder.
_NAMES = (
    *("AGENTS.md", "AGENTS.MD", "Agents.md", "agents.md"),
    *("CLAUDE.md", "CLAUDE.MD", "Claude.md", "claude.md", ".claude/CLAUDE.md"),
)


def workspace_instructions(workspace: Path) -> str:
    """The first of AGENTS.md and CLAUDE.md that has text, under a heading, for a system prompt.

    A file that cannot be read gives the reason instead, so that it is not ignored in silence.
    """
    problem, folder = "", str(workspace)
    for name in _NAMES:
        if not os.access(path := f"{folder}/{name}", os.F_OK, follow_symlinks=False):
            continue
        try:
            text = read_guidance(Path(path), partial(_is_prose_inside, workspace), MAX_BYTES)
        except ToolError as error:
            problem = problem or f"Tell the user that the workspace's {name} was not read: {error}"
            continue
        if text.strip():
            return f"The workspace's {name}:\n\n{text}"
    return problem


def _is_prose_inside(workspace: Path, target: Path) -> bool:
    # The ending matters too: a workspace may hold keys, or Coterie's own home.
    prose = target.name.lower().endswith((".md", ".mdc", "rules"))
    return prose and target.is_relative_to(real(workspace))
