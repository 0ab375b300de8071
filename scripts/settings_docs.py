"""Write docs/settings.md from the types and comments of `coterie.domain.settings`.

.venv/bin/python scripts/settings_docs.py
"""

import ast
import inspect
from itertools import takewhile
from pathlib import Path

import msgspec
from msgspec import inspect as types

from coterie.domain.settings import FILLED_IN, Config

PAGE = Path(__file__).parent.parent / "docs" / "settings.md"
INTRODUCTION = """\
# Settings

<!-- Written by scripts/settings_docs.py. Edit src/coterie/domain/settings.py, then run it. -->

Every field of `config.yaml`. [Configuration](configuration.md) covers the file itself, and secrets.
Numbers must be above 0, and prices may be 0.
"""
PLAIN = {
    types.StrType: "text",
    types.IntType: "whole number",
    types.FloatType: "number",
    types.BoolType: "`true`, `false`",
    types.VarTupleType: "list",
    types.DictType: "mapping",
}


def comments(struct):
    """What is written beside or above each field."""
    source = inspect.getsource(struct)
    lines = [line.strip() for line in source.splitlines()]
    found = {}
    for node in ast.parse(source).body[0].body:
        if isinstance(node, ast.AnnAssign):
            above = takewhile(lambda line: line.startswith("#"), lines[node.lineno - 2 :: -1])
            beside = lines[node.end_lineno - 1].partition("  # ")[2]
            found[node.target.id] = beside or " ".join(line[2:] for line in reversed([*above]))
    return found


def takes(kind):
    match kind:
        case types.UnionType():
            return ", ".join(takes(t) for t in kind.types if not isinstance(t, types.NoneType))
        case types.LiteralType():
            return ", ".join(f"`{choice}`" for choice in kind.values)
        case types.EnumType():
            return ", ".join(f"`{choice}`" for choice in kind.cls)
    return PLAIN[type(kind)]


def default(field):
    if field.required:
        return "required"
    match value := field.default:
        case None | msgspec.NODEFAULT | "" | ():
            return ""
        case tuple():
            return f"`[{', '.join(value)}]`"
        case bool():
            return f"`{str(value).lower()}`"
    return f"`{value}`"


def sections(kind, path=(), about=""):
    """A table of the struct's own fields, and then those of the structs inside it."""
    notes, rows, inner = comments(kind.cls), [], []
    for field in kind.fields:
        note, nested = notes[field.name], getattr(field.type, "value_type", field.type)
        if isinstance(nested, types.StructType):
            key = field.name if nested is field.type else f"{field.name}.NAME"
            inner += sections(nested, (*path, key), note)
        elif field.name not in FILLED_IN.get(kind.cls, ()):
            rows.append(f"| `{field.name}` | {takes(field.type)} | {default(field)} | {note} |")
    lines = [f"## {'.'.join(path) or 'Top level'}", ""]
    if about := " ".join(filter(None, [about, kind.cls.__doc__])):
        lines += [about, ""]
    lines += ["| Field | Takes | Default | Meaning |", "|---|---|---|---|", *rows, ""]
    return ["\n".join(lines), *inner]


def page():
    return "\n".join([INTRODUCTION, *sections(types.type_info(Config))])


if __name__ == "__main__":
    PAGE.write_text(page())
