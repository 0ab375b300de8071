"""A server's tools, under names and schemas that every model provider accepts."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from coterie.domain.models import ToolSpec
from coterie.domain.settings import McpServerSettings
from coterie.domain.tools import Risk

_MAX_NAME, _MAX_DESCRIPTION = 64, 2_000
_NOT_AT_THE_TOP = frozenset(("anyOf", "oneOf", "allOf", "not", "enum", "$ref"))


class NotSent(Exception):
    """The server certainly did not carry the call out, so it may be sent again."""


@dataclass(frozen=True)
class Launch:
    """Everything that a connection depends on. When it changes, the server is restarted."""

    settings: McpServerSettings
    secrets: Mapping[str, str] = field(repr=False)


@dataclass(frozen=True)
class RemoteTool:
    name: str
    description: str
    schema: Mapping[str, Any]
    read_only: bool


@dataclass(frozen=True)
class Entry:
    remote_name: str
    spec: ToolSpec
    risk: Risk
    size: int
    portable: bool  # Providers refuse a whole request over one schema with a choice at its top.


def tool_name(server: str, tool: str, *, clashes: bool = False) -> str:
    full = f"mcp__{server}__{tool}"
    name = re.sub(r"[^A-Za-z0-9_-]", "_", full)
    if len(name) > _MAX_NAME or (clashes and name != full):
        return f"{name[: _MAX_NAME - 9]}_{hashlib.sha256(full.encode()).hexdigest()[:8]}"
    return name


def catalog(server: str, tools: Iterable[RemoteTool]) -> dict[str, Entry]:
    by_name = {tool.name: tool for tool in tools}
    uses = Counter(tool_name(server, name) for name in by_name)
    entries = {}
    for remote_name, tool in sorted(by_name.items()):
        name = tool_name(server, remote_name, clashes=uses[tool_name(server, remote_name)] > 1)
        schema = {"properties": {}, **tool.schema, "type": "object"}
        schema.pop("$schema", None)
        spec = ToolSpec(name, tool.description[:_MAX_DESCRIPTION], schema)
        entries[name] = Entry(
            remote_name,
            spec,
            Risk.WEB if tool.read_only else Risk.EXTERNAL,
            len(msgspec.json.encode(spec)),
            _NOT_AT_THE_TOP.isdisjoint(schema),
        )
    return entries
