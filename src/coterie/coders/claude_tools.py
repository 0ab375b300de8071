"""Claude Code's own tools, in the policy's terms."""

import os
from itertools import takewhile

import msgspec

from coterie.coders.link import Json
from coterie.coders.own_calls import Step, on_files
from coterie.domain.settings import Permission
from coterie.domain.tools import Intent, Risk, Seat
from coterie.tools.allowlist import permits
from coterie.tools.places import Folders, places_of

# Its web tools and sub-agents are left out: ours have the address guard, the taint and the limits.
_TOOLS = {
    "Bash": ("shell", Risk.COMMAND),
    "Read": ("read_file", Risk.READ),
    "Grep": ("grep", Risk.READ),
    "Glob": ("glob", Risk.READ),
    "Write": ("write_file", Risk.WRITE),
    "Edit": ("edit_file", Risk.WRITE),
    "NotebookEdit": ("edit_file", Risk.WRITE),
}
_PATHS = ("file_path", "notebook_path", "path")


def offered(seat: Seat) -> list[str]:
    read_only = seat.permission is Permission.READ_ONLY
    return [
        name
        for name, (ours, risk) in _TOOLS.items()
        if "core" in seat.toolsets
        and permits(seat.task.spec.subagent, ours)
        and not (read_only and risk.has_effects)
    ]


def step(seat: Seat, name: str, arguments: Json) -> Step:
    ours, risk = _TOOLS.get(name, (name, Risk.EXTERNAL))
    detail = "\n".join(f"{key}: {arguments[key]}" for key in sorted(arguments) if key not in _PATHS)
    if risk is Risk.EXTERNAL:
        return Step(name, arguments, Intent(tool=name, risk=risk, preview=f"{name}\n{detail}"))
    path = next((arguments[key] for key in _PATHS if arguments.get(key)), ".")
    if name == "Glob":
        parts = os.path.expanduser(arguments["pattern"]).split("/")
        fixed = list(takewhile(lambda part: not set(part) & set("*?[{"), parts[:-1]))
        path = os.path.join(path, "/".join([*fixed, ""]))
    intent = on_files(seat, ours, risk, [path], detail)
    if name == "Grep":
        # Unlike ours, it does not pass over the credentials below the folder that it searches.
        below = Folders(intent.paths)
        found = [str(p) for p in places_of(seat).credentials.paths if p in below and p.exists()]
        intent = on_files(seat, ours, risk, dict.fromkeys([path, *found]), detail)
    return Step(name, arguments, intent)


def shell_arguments(given: Json) -> str:
    milliseconds = given.get("timeout")
    arguments = {
        "command": given["command"],
        "timeout": milliseconds / 1000 if milliseconds else None,
        "unsandboxed": given.get("dangerouslyDisableSandbox"),
    }
    return msgspec.json.encode({name: value for name, value in arguments.items() if value}).decode()


def text_of(content: object) -> str:
    """A result as a person would read it."""
    match content:
        case str():
            return content
        case [*blocks]:
            return "".join(block.get("text", "") for block in blocks if isinstance(block, dict))
        case {"file": {"content": str(text)}}:
            return text
        case {"file": dict()}:
            return "(a file that is not text)"
        case {"filePath": str(path)}:
            return f"Changed {path}."
    return msgspec.json.encode(content).decode()
