"""Other products' tool names into ours. A doubtful entry is never allowed, and always denied."""

import difflib
import re
from collections.abc import Iterator

_OURS = {
    "read_file": ("read", "notebookread"),
    "write_file": ("write",),
    "edit_file": ("edit", "multiedit"),
    "shell": ("bash",),
    "grep": (),
    "glob": ("ls",),
    "web_fetch": ("webfetch",),
    "web_search": ("websearch",),
    "skill": (),
}
_BY_NAME = {name: ours for ours, theirs in _OURS.items() for name in (ours, *theirs)}
# Denying these narrows an agent that is run directly. A sub-agent never has them to allow.
_DENIABLE = {**_BY_NAME, "agent": "delegate", "task": "delegate", "askuserquestion": "ask"}
_OTHER_TOOLSETS = re.compile(r"(?:browser|memory)_[a-z_*]+|recall|record|search_tools|call_tool")
_MCP = re.compile(r"mcp__[\w.*-]+")
_EVERYTHING = ("*", "all", "all tools", "inherit")
_ENTRY = re.compile(r"([\w.*-]+)\s*(?:\((.*)\))?", re.DOTALL)
_SWITCH = re.compile(r"(.*?)[\"']?: *(true|false)", re.IGNORECASE)
_WRAPPING = " \t\"'`[]{}“”‘’"


def entries(text: str) -> list[str]:
    """The items of a comma string or of a YAML list. A comma inside brackets divides nothing."""
    items = []
    for piece in _divide(text, ",;\n"):
        item = piece.strip().removeprefix("- ").strip(_WRAPPING)
        words = [word for word in _divide(item, " ") if word]
        # `Read Grep` is a list; `everything but Bash` is not.
        items += words if all(_translate(word) for word in words) else [item]
    return items


def allowed(items: list[str]) -> tuple[tuple[str, ...] | None, list[str]]:
    """Our names, or None for all of the caller's, and the items that grant nothing."""
    if any(item.lower() in _EVERYTHING for item in items):
        return None, []
    tools, unknown = [], []
    for item in items:
        if switch := _SWITCH.fullmatch(item):
            if switch[2].lower() == "false":
                continue
            item = switch[1]
        if tool := _translate(item):
            tools.append(tool)
        else:
            unknown.append(item)
    return tuple(dict.fromkeys(tools)), unknown


def denied(items: list[str]) -> tuple[tuple[str, ...], list[str]]:
    """Our names, and the items that match no tool that we know."""
    tools, unknown = [], []
    for item in items:
        if tool := "*" if item.lower() in _EVERYTHING else _translate(item):
            tools.append(tool)
            continue
        if item.lower() in ("notebookedit", "lsp"):
            unknown.append(item)  # Tools of their own, not misspellings of `NotebookRead` or `LS`.
            continue
        # A misspelt or scoped entry, such as `Read(.env)`, denies the whole tool that it means.
        meant = [
            _DENIABLE[near]
            for word in re.findall(r"\w+", item.lower())
            for near in difflib.get_close_matches(word, _DENIABLE, n=1, cutoff=0.75)
        ]
        meant += filter(None, map(_translate, _MCP.findall(item)))
        if re.fullmatch(r"[a-z0-9_*]+", item):
            meant.append(item)  # It may be a tool of another toolset.
        if not meant:
            unknown.append(item)
        tools += meant
    return tuple(dict.fromkeys(tools)), unknown


def _translate(item: str) -> str | None:
    if not (match := _ENTRY.fullmatch(item)):
        return None
    name, scope = match.groups()
    tool = _BY_NAME.get(name.lower())
    if scope is not None and scope.strip() != "*":
        if tool != "shell" or not (scope := scope.strip()):
            return None
        if name != "shell":  # In Claude Code's patterns only `*` is special.
            scope = re.sub(r"[?\[]", r"[\g<0>]", re.sub(r" *:\*$", " *", scope))
        return f"shell({scope})"
    if _MCP.fullmatch(name):
        return f"{name}__*" if name.count("__") == 1 and not name.endswith("*") else name
    return name if _OTHER_TOOLSETS.fullmatch(name) else tool


def _divide(text: str, separators: str) -> Iterator[str]:
    depth = start = 0
    for mark in re.finditer(f"[(){separators}]", text):
        if mark[0] in "()":
            depth = depth + 1 if mark[0] == "(" else max(depth - 1, 0)
        elif depth == 0:
            yield text[start : mark.start()]
            start = mark.end()
    yield text[start:]
