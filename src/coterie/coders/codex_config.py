"""The user's Codex config, and what Coterie lays over it for one thread."""

import asyncio
import contextlib
import os
import tomllib
from collections.abc import AsyncIterator
from pathlib import Path

from coterie.coders.link import Json, ProgramError
from coterie.coders.team_server import NAME, Launch
from coterie.domain.settings import Permission
from coterie.domain.tools import Seat
from coterie.tools.places import places_of
from coterie.tools.sandbox.layout import ROOT, Access, for_command, is_placeholder
from coterie.tools.shell.environment import Scratch
from coterie.tools.shell.upkeep import guarded

_DAY = 86_400
_MOUNT_POINTS = (".git", ".codex", ".agents", ".aws")
# Each would act past the policy, the limits or the taint.
FEATURES_OFF = (
    "hooks", "plugins", "apps", "multi_agent", "multi_agent_v2",
    "goals", "memories", "browser_use", "computer_use",
    "image_generation", "tool_suggest", "shell_snapshot", "skill_mcp_dependency_install",
    "unbounded_connection_retries",
)  # fmt: skip


def own_config() -> Json:
    path = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex") / "config.toml"
    try:
        return tomllib.loads(path.read_text("utf-8-sig")) if path.exists() else {}
    except (OSError, ValueError) as error:
        raise ProgramError(f"{path} cannot be read: {error}. Fix it, then retry.") from None


def own_provider(own: Json) -> Json:
    """The entry of the user's chosen model provider, unless that is a built-in one."""
    return dict(own.get("model_providers", {}).get(own.get("model_provider"), {}))


def sign_in(own: Json) -> list[str]:
    return [
        "CODEX_API_KEY",
        "CODEX_ACCESS_TOKEN",
        *filter(None, [own_provider(own).get("env_key")]),
    ]


@contextlib.asynccontextmanager
async def file_access(
    seat: Seat, scratch: Scratch, own_tools: bool
) -> AsyncIterator[dict[str, str]]:
    """The layout of Coterie's own `shell`, for Codex's sandbox. Hold it while Codex runs."""
    places = places_of(seat)
    access = {":root": "read"}
    access |= {str(path): "deny" for path in places.credentials.paths if path.exists()}
    if not own_tools or seat.permission not in (Permission.WORKSPACE, Permission.FULL):
        yield access
        return
    layout = await asyncio.to_thread(for_command, places, False, scratch.cache, scratch.temp)
    # Codex makes these to mount over, and leaves them if it is stopped. Ours are cleared away.
    for path in (root / name for root in places.roots.paths for name in _MOUNT_POINTS):
        if not os.path.lexists(path) or is_placeholder(path):
            layout.protect(path)
    guard = contextlib.ExitStack()
    guard.enter_context(guarded(layout, places.roots.paths, scratch.fixed))
    try:
        access[str(scratch.temp)] = "write"
        for path, rule in layout.ordered():
            if layout.writable(path):
                access[str(path)] = "write"
            elif rule is Access.READ and path != ROOT and layout.writable(path.parent):
                access[str(path)] = "read"
        yield access
    finally:
        await asyncio.shield(asyncio.to_thread(guard.close))


def overrides(
    seat: Seat, own: Json, server: Launch, scratch: Scratch, files: dict[str, str], own_tools: bool
) -> Json:
    team = {
        "command": server.command,
        "args": server.args,
        "env": server.env,
        "required": True,
        "tool_timeout_sec": _DAY,
        "default_tools_approval_mode": "approve",  # Coterie judges each call itself.
    }
    others = {name: {"enabled": False} for name in own.get("mcp_servers", {})}
    folders = map(str, (seat.workspace, *seat.workspace.parents))
    return {
        "default_permissions": NAME,
        "permissions": {NAME: {"filesystem": files, "network": {"enabled": False}}},
        "projects": {folder: {"trust_level": "untrusted"} for folder in folders},
        "mcp_servers": others | {NAME: team},
        "agents.enabled": False,  # Some models get sub-agents whatever the features say.
        "web_search": "disabled",
        "features.shell_tool": own_tools,
        "features.view_image": own_tools,
        "allow_login_shell": False,
        "project_doc_max_bytes": 0,  # The briefing holds AGENTS.md already.
        "shell_environment_policy.exclude": sign_in(own),
        "shell_environment_policy.set.TMPDIR": str(scratch.temp),
    }
