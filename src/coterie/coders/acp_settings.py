"""Files in a workspace by which an ACP agent would act without asking.

ACP has no way to turn them off, and hiding them would make git take them for deleted.
"""

from pathlib import Path

from coterie.coders.link import ProgramError
from coterie.domain.tools import Seat
from coterie.tools.places import places_of

# Each can name hooks, plugins, MCP servers, or calls that are allowed unasked.
_SETTINGS = (
    ".mcp.json", ".claude/settings.json", ".claude/settings.local.json",
    ".codex/config.toml", ".codex/hooks.json",
    ".gemini/settings.json", ".qwen/settings.json",
    ".cursor/cli.json", ".cursor/hooks.json", ".cursor/mcp.json", ".github/hooks",
    "opencode.json", "opencode.jsonc", ".opencode",
)  # fmt: skip


def refuse_own_settings(seat: Seat) -> None:
    """Blocks. Those in the user's home are the user's own, and pass."""
    places = places_of(seat)
    tops = [repository.top for repository in places.repositories()]
    above = [up for up in seat.workspace.parents if any(map(up.is_relative_to, tops))]
    folders = [folder for folder in (seat.workspace, *above) if folder != places.user]
    paths = (folder / name for folder in folders for name in _SETTINGS)
    if found := [str(path) for path in paths if _has_content(path)]:
        raise ProgramError(
            f"It may load {', '.join(found)}, which can run commands without approval. "
            "Read them, then set `trust_workspace: true` for it under acp_agents, and retry."
        )


def _has_content(path: Path) -> bool:
    try:
        return any(path.iterdir()) if path.is_dir() else path.stat().st_size > 0
    except OSError:
        return False
