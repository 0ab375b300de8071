"""One agent file, Markdown or TOML, into a `Subagent`."""

import difflib
import functools
import re
import tomllib
from pathlib import Path
from typing import Any

from coterie.config.agent_files import tool_names
from coterie.config.shape import BOOLEANS
from coterie.domain.errors import Invalid
from coterie.domain.front_matter import Field, normal, split
from coterie.domain.subagents import Subagent

MAX_NAME = 100
MAX_TOOL_LIST = 20_000

_ALLOW = ("tools", "allowedtools")
_DENY = ("disallowedtools", "deniedtools")
_TEXTS = ("name", "description", "model")
_EFFORTS = {
    **{effort: effort for effort in ("low", "medium", "high", "max")},
    "none": "low",
    "minimal": "low",
    "xhigh": "max",
}
# For each key: the attribute that it sets, and the values that are acted on.
_CHOICES: dict[str, tuple[str, dict[str, Any]]] = {
    "background": ("background", BOOLEANS),
    "effort": ("effort", _EFFORTS),
    "modelreasoningeffort": ("effort", _EFFORTS),
    "isolation": ("worktree", {"worktree": True, "none": False}),
    "permissionmode": ("read_only", {"plan": True}),
    "readonly": ("read_only", BOOLEANS),
}
_NOT_ACTED_ON = ("color", "hooks", "mcpservers", "memory", "initialprompt")
_KNOWN = frozenset(
    {*_ALLOW, *_DENY, *_TEXTS, *_CHOICES, *_NOT_ACTED_ON, "maxturns", "skills", "sandboxmode"}
)
_STRAY_LIMIT = re.compile(
    r"^[ \t*-]*(?:(?:dis)?allowed[-_ ]?)?tools(?:[ \t]*[:=]|[ \t]+(?-i:[A-Z\[]))",
    re.IGNORECASE,
)
_READ_ONLY_LINE = re.compile(r"^[ \t]*sandbox\w*[ \t]*=[ \t]*.read.only", re.MULTILINE)


def parse(text: str, path: Path) -> Subagent | None:
    """None if the file is not an agent. Raises `Invalid` if it is one but cannot be read."""
    return _from_toml(text, path) if path.suffix.lower() == ".toml" else _from_markdown(text, path)


def parse_toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"Not valid TOML: {error}. Correct it there.") from error


def _from_markdown(text: str, path: Path) -> Subagent | None:
    if (parts := split(text, _KNOWN)) is None:
        return None
    fields, body = parts
    if not any(normal(field.key) in _KNOWN for field in fields):
        return None
    draft = _Draft(path, body)
    for field in fields:
        key = normal(field.key)
        if key in (*_ALLOW, *_DENY, "skills"):
            draft.add(field.key, field.uncommented)
        elif key:
            draft.add(field.key, field.text(prose=key == "description"))
        if _may_hide_a_limit(field) and any(map(_is_stray_limit, field.more)):
            draft.close("a tools line that is indented, misspelt or lacks its colon")
    before_rule, rule, _ = body.partition("\n---")
    if rule and "```" not in before_rule and re.search(r"(?m)^(disallowedT|t)ools:", before_rule):
        draft.close("a tools line below the first closing '---'")
    return draft.finish()


def _may_hide_a_limit(field: Field) -> bool:
    """Whether the lines under `field` are neither deliberate text nor its own nested settings."""
    if not field.more or field.is_block or field.first[:1] in ("'", '"'):
        return False
    return bool(field.first) or not field.key


def _is_stray_limit(line: str) -> bool:
    if _STRAY_LIMIT.match(line):
        return True
    key, colon, value = line.partition(":")
    if not (colon and len(key) < 30 and _resembles_a_limit(normal(key))):
        return False
    return bool(tool_names.allowed(tool_names.entries(value[:200]))[0])


def _from_toml(text: str, path: Path) -> Subagent | None:
    table = parse_toml(text)
    role = next((key for key in table if normal(key) == "developerinstructions"), None)
    if role is None and not any(normal(key) in _KNOWN for key in table):
        return None
    if role is None or not isinstance(table[role], str):
        raise Invalid("developer_instructions must hold the agent's role, above any [table].")
    draft = _Draft(path, table.pop(role).strip())
    for key, value in table.items():
        if isinstance(value, dict) and normal(key) not in _DENY:
            draft.ignored.append(key)
        else:
            draft.add(key, ", ".join(map(str, value)) if isinstance(value, list) else str(value))
    # Written below a [table], or misspelt, the line is not a field; it still shows the intent.
    if "sandbox_mode" not in table and _READ_ONLY_LINE.search(text):
        draft.values["read_only"] = True
    return draft.finish()


class _Draft:
    def __init__(self, path: Path, role: str) -> None:
        self.path = path
        self.values: dict[str, Any] = {"role": role, "source": str(path)}
        self.ignored: list[str] = []
        self.tools: tuple[str, ...] | None = None
        self.disallowed: tuple[str, ...] = ()

    def add(self, written: str, value: str) -> None:
        key, value = normal(written), value.strip()
        if key in _TEXTS:
            if value:
                self.values.setdefault(key, value)
        elif key in _ALLOW or key in _DENY:
            self._limit(written, value)
        elif key == "skills":
            self.values[key] = tuple(tool_names.entries(value))
        elif key == "maxturns" and re.fullmatch(r"0*[1-9][0-9]{0,8}(\.0+)?", value):
            turns = int(float(value))
            self.values["max_turns"] = min(turns, self.values.get("max_turns", turns))
        elif key == "sandboxmode":
            self._sandbox(written, normal(value))
        elif key in _CHOICES and value.lower() in _CHOICES[key][1]:
            attribute, choices = _CHOICES[key]
            self.values[attribute] = self.values.get(attribute) or choices[value.lower()]
        else:
            self.ignored.append(written)
            if key not in _KNOWN and _resembles_a_limit(key):
                self.close(f"'{written}' is not tools or disallowedTools")

    def close(self, reason: str) -> None:
        """The author meant a limit that cannot be read, so only the narrowest one is safe."""
        self.tools = ()
        self.ignored.append(f"all tools ({reason})")

    def _limit(self, written: str, value: str) -> None:
        if len(value) > MAX_TOOL_LIST:
            raise Invalid(f"{written} is over {MAX_TOOL_LIST:,} characters. Shorten it.")
        items = tool_names.entries(value)
        if normal(written) in _DENY:
            denied, unknown = tool_names.denied(items)
            self.disallowed += denied
        else:
            if not value:
                self.close(f"'{written}' is empty; remove the line to inherit")
            tools, unknown = tool_names.allowed(items)
            if self.tools is None:
                self.tools = tools
            elif tools is not None:
                self.tools = tuple(tool for tool in self.tools if tool in tools)
        self.ignored += unknown

    def _sandbox(self, written: str, mode: str) -> None:
        if mode not in ("workspacewrite", "dangerfullaccess"):
            self.values["read_only"] = True
        if mode not in ("workspacewrite", "readonly"):
            self.ignored.append(written)

    def finish(self) -> Subagent:
        name = " ".join(self.values.pop("name", self.path.stem).split())
        if not name or len(name) > MAX_NAME or re.search(r"[\x00-\x1f\x7f-\x9f]", name):
            raise Invalid(f"The name must be plain text of up to {MAX_NAME} characters.")
        return Subagent(
            name=name,
            tools=self.tools,
            disallowed=self.disallowed,
            ignored=tuple(dict.fromkeys(self.ignored)),
            **self.values,
        )


@functools.lru_cache(maxsize=256)
def _resembles_a_limit(key: str) -> bool:
    return bool(difflib.get_close_matches(key, (*_ALLOW, *_DENY, "toolsallowed"), cutoff=0.78))
