"""Commands, pages and JSON routes, each with a text that its answer must hold."""

import shlex
from functools import partial

from bench.large_store import LONG_THREAD, WIDE_TREE
from bench.surfaces.site import Site, Surface, timed

# A pair is for the small store, then the large one.
Holds = str | tuple[str, str]

COMMANDS: dict[str, Holds] = {
    "--help": "Commands:",
    "agents": "explore",
    "backup": "backups",
    "board": "A card",
    "board add Filed": "t_",
    "board show {card}": "A card",
    "channels": "telegram",
    "doctor": "database",
    "inbox": "Go on with",
    "memory list --agent lead tea": "likes tea",
    "projects": "bench",
    "projects show {thread}": "A thread to read",
    "route telegram:42": "lead",
    "rules --json": "[]",
    "run '[[say 0 abc]]'": "Done abc",
    "schedules": "Yearly report",
    "send telegram:42 Hello": "m_",
    "tasks list": "lead",
    "tasks show {tree}": ("In all: 3 tasks", f"In all: {WIDE_TREE + 3} tasks"),
    "tasks show --transcript {answered}": "read_file",
    "tasks wait {answered}": "Done",
    "tokens --json": "[]",
    "usage": "local/scripted",
    "worktrees --json": "[]",
}
PAGES: dict[str, Holds] = {
    "/board": "A card",
    "/cards/{card}": "A card",
    "/channels/{channel}": "A thread to read",
    "/chats/lead": "lead",
    "/context?project={project}": "bench",
    "/conversations": "[[",
    "/inbox": "Go on with",
    "/projects/{project}": "bench",
    "/schedules": "Yearly report",
    "/settings/agents": "local/scripted",
    "/settings/agents/lead": "local/scripted",
    "/settings/agents/lead/chats": "telegram",
    "/settings/agents/lead/memory": "likes tea",
    "/settings/projects": "bench",
    "/settings/rules": "Saved approvals",
    "/tasks/{answered}": "A thread to read",
    "/tasks/{tree}": "explore",
    "/threads/{thread}": "A thread to read",
    "/threads/{long_thread}": ("A thread to read", f"note{LONG_THREAD}"),
    "/usage": "local/scripted",
}
ROUTES: dict[str, Holds] = {
    "/api/agents": "lead",
    "/api/agents/lead/memories": "likes tea",
    "/api/agents/lead/memories?q=the+tea": "likes tea",
    "/api/board": "A card",
    "/api/board/done": "A card",
    "/api/cards/{card}": "A card",
    "/api/channels/{channel}/threads": "A thread to read",
    "/api/chat/fan/messages": "Done",
    "/api/inbox": "Go on with",
    "/api/projects": "bench",
    "/api/schedules": "Yearly report",
    "/api/tasks": "lead",
    "/api/tasks/{answered}": "Done",
    "/api/tasks/{tree}": "Done",
    "/api/tasks/{tree}/tree": "explore",
    "/api/threads/{long_thread}/messages": ("A thread to read", f"note{LONG_THREAD}"),
    "/api/threads/{thread}/tasks": "tasks",
    "/api/usage": "lead",
    "/metrics": "coterie_",
    "/v1/models": "coterie/lead",
}
# Last, since a large store is still being indexed after it.
SEARCH: dict[str, Holds] = {"/search?q=note9999+thread": "/threads/{long_thread}?at="}


def _wanted(site: Site, holds: Holds) -> str:
    return site.named(holds if isinstance(holds, str) else holds[site.large])


async def _run(line: str, holds: Holds, site: Site) -> float:
    return await timed(site.command(*shlex.split(site.named(line))), _wanted(site, holds))


async def _get(path: str, holds: Holds, site: Site) -> float:
    return await timed(site.get(site.named(path)), _wanted(site, holds))


def commands() -> list[Surface]:
    return [Surface(f"`coterie {c}`", partial(_run, c, h), 1) for c, h in COMMANDS.items()]


def requests(paths: dict[str, Holds], times: int) -> list[Surface]:
    return [Surface(f"`GET {p}`", partial(_get, p, h), times) for p, h in paths.items()]
