"""Changing one value in YAML text, and no other byte.

Loading and dumping would re-indent the file, move comments and turn +15551234 into a number.
"""

import functools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import YAMLError

from coterie.domain.errors import Conflict

Key = Sequence[str]

_PLAIN = re.compile(r"(?:[^\W\d]|~?/)[\w ./-]*(?<! )")
_KEYWORDS = ("null", "true", "false", "yes", "no", "on", "off", "y", "n")
_ABSENT = sentinel("_ABSENT")


@dataclass
class _Node:
    start: int
    end: int
    kind: str = "scalar"  # Or mapping, list, alias.
    flow: bool = False
    text: str = ""
    children: list[_Node] = field(default_factory=list)

    @property
    def pairs(self) -> dict[str, tuple[_Node, _Node]]:
        names, values = self.children[::2], self.children[1::2]
        return {name.text: (name, value) for name, value in zip(names, values, strict=True)}


def get(text: str, key: Key) -> Any:
    """What is written at `key`, with every scalar as a string; None if nothing is."""
    found: Any = _data(text)
    for name in key:
        found = found.get(name) if isinstance(found, dict) else None
    return found


def put(text: str, key: Key, value: Any) -> str:
    """Set `key`, making the mappings above it. A mapping is changed entry by entry."""
    current, wanted = get(text, key), _data(f"value: {render(value)}")["value"]
    if current == wanted:
        return text
    if isinstance(current, dict) and isinstance(value, Mapping) and value:
        for name, item in value.items():
            text = put(text, [*key, name], item)
        for name in current.keys() - value.keys():
            text = remove(text, [*key, name])
        return text
    return _verified(text, _put(text, key, value), key, wanted)


def append(text: str, key: Key, item: str) -> str:
    """Add to a list that is written at `key`."""
    current = get(text, key)
    _, node, rest = _find(text, key)
    if rest or node.kind != "list" or not node.children:
        return put(text, key, [*current, item])
    if node.flow:
        edited = _insert(text, node.children[-1].end, f", {render(item)}")
    else:
        edited = _add_lines(text, node.end, f"{_indent(text, node.start)}- {render(item)}")
    return _verified(text, edited, key, [*current, item])


def remove(text: str, key: Key) -> str:
    if get(text, key) is None:
        return text
    parent, node, rest = _find(text, key)
    if rest or parent is None:
        raise _by_hand(key)
    start, end = parent.pairs[key[-1]][0].start, node.end
    if parent.flow:
        after = re.compile(r"\s*,[ \t]*").match(text, end)
        before = re.search(r",\s*\Z", text[parent.start : start])
        if after:
            end = after.end()
        elif before:
            start -= len(before[0])
    else:
        start, end = text.rfind("\n", 0, start) + 1, _line_end(text, end) + 1
    return _verified(text, text[:start] + text[end:], key, _ABSENT)


def _put(text: str, key: Key, value: Any) -> str:
    parent, node, rest = _find(text, key)
    if rest and node.kind == "alias":
        raise _by_hand(key)
    for name in reversed(rest):
        value = {name: value}
    if rest and node.kind == "mapping" and node.children:
        if node.flow:
            return _insert(text, node.children[-1].end, f", {render(value)[1:-1]}")
        return _add_lines(text, node.end, _block(value, _indent(text, node.children[0].start)))
    if parent is None:
        head = (text[: node.start] + text[node.end :]).rstrip("\n")
        return f"{head}\n{_block(value, '')}\n".lstrip("\n")
    name_node = parent.pairs[key[len(key) - len(rest) - 1]][0]
    colon = text.index(":", name_node.end) + 1
    if isinstance(value, Mapping) and value and not parent.flow:
        lines = _block(value, _indent(text, name_node.start) + "  ")
        return _add_lines(text[:colon] + text[node.end :], colon, lines)
    if node.start == node.end or "\n" in text[colon : node.start]:
        # What follows the colon on its line is at most a comment.
        line_end = colon if node.start == node.end else _line_end(text, colon)
        return f"{text[:colon]} {render(value)}{text[colon:line_end]}{text[node.end :]}"
    return text[: node.start] + render(value) + text[node.end :]


def _find(text: str, key: Key) -> tuple[_Node | None, _Node, Key]:
    """The deepest node on the way to `key`, its parent, and the part of `key` left over."""
    stream = iter(YAML(typ="safe", pure=True).parse(text))
    first = next((event for event in stream if isinstance(event, events.NodeEvent)), None)
    parent, node = None, _build(first, stream, text) if first else _Node(0, 0)
    while key and node.kind == "mapping" and key[0] in node.pairs:
        parent, node, key = node, node.pairs[key[0]][1], key[1:]
    return parent, node, key


def _build(event: Any, stream: Iterator[Any], text: str) -> _Node:
    node = _Node(event.start_mark.index, event.end_mark.index)
    if isinstance(event, events.AliasEvent):
        node.kind = "alias"
    elif isinstance(event, events.ScalarEvent):
        node.text = event.value
        node.end = node.start + len(text[node.start : node.end].rstrip())
    else:
        node.kind = "mapping" if isinstance(event, events.MappingStartEvent) else "list"
        node.flow = bool(event.flow_style)
        while not isinstance(event := next(stream), events.CollectionEndEvent):
            child = _build(event, stream, text)
            if child.start == child.end and node.kind == "mapping" and len(node.children) % 2:
                child.start = child.end = text.find(":", node.children[-1].end) + 1
            node.children.append(child)
        node.end = event.end_mark.index if node.flow else node.children[-1].end
        if node.kind == "list" and not node.flow:
            node.start = text.rfind("-", 0, node.children[0].start)
    return node


def _verified(before: str, after: str, key: Key, wanted: Any) -> str:
    """`after`, if it differs from `before` at `key` alone."""
    expected = holder = _data(before)
    for name in key[:-1]:
        if not isinstance(holder.get(name), dict):
            holder[name] = {}
        holder = holder[name]
    if wanted is _ABSENT:
        del holder[key[-1]]
    else:
        holder[key[-1]] = wanted
    try:
        if _data(after) == _blank_empty(expected):
            return after
    except Conflict:
        pass
    raise _by_hand(key)


def _data(text: str) -> dict[str, Any]:
    try:
        data = _parsed(text) or {}
        if isinstance(data, dict):
            return dict(_blank_empty(data))
    except YAMLError, RecursionError:
        pass
    raise Conflict("config.yaml cannot be read, so nothing was changed. Run `coterie doctor`.")


@functools.lru_cache(maxsize=2)  # An edit looks at the same text several times.
def _parsed(text: str) -> Any:
    return YAML(typ="base", pure=True).load(text)


def _blank_empty(data: Any) -> Any:
    """A copy that shares nothing through aliases, in which `key: {}` equals `key:`."""
    if isinstance(data, dict):
        return {name: _blank_empty(value) if value != {} else "" for name, value in data.items()}
    return [_blank_empty(item) for item in data] if isinstance(data, list) else data


def _by_hand(key: Key) -> Conflict:
    return Conflict(
        f"{'.'.join(key)} cannot be changed on its own, as happens with YAML anchors. "
        "Nothing was changed: edit config.yaml by hand."
    )


def render(value: Any) -> str:
    """`value` as YAML on one line."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{render(k)}: {render(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(render, value)) + "]"
    if isinstance(value, str) and _PLAIN.fullmatch(value) and value.lower() not in _KEYWORDS:
        return str(value)
    text = json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in text)


def _block(mapping: Mapping[str, Any], indent: str) -> str:
    return "\n".join(
        f"{indent}{render(name)}:\n{_block(value, indent + '  ')}"
        if isinstance(value, Mapping) and value
        else f"{indent}{render(name)}: {render(value)}"
        for name, value in mapping.items()
    )


def _indent(text: str, position: int) -> str:
    return " " * (position - text.rfind("\n", 0, position) - 1)


def _line_end(text: str, position: int) -> int:
    end = text.find("\n", position)
    return len(text) if end < 0 else end


def _add_lines(text: str, after: int, lines: str) -> str:
    return _insert(text, _line_end(text, after), f"\n{lines}")


def _insert(text: str, position: int, addition: str) -> str:
    return text[:position] + addition + text[position:]
