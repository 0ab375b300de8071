"""YAML into the Structs of `domain.settings`, guided by their types alone.

It reads YAML's nodes, not its values, so the field's type decides what a scalar means: `off`,
`+15551234` and `0123` stay text where text is wanted.
"""

import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import inspect as types
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from coterie.config.conventions import PASTED_SECRET, text_problem
from coterie.config.mistakes import KeyPath, Report
from coterie.config.secrets import holds_credential, is_secret_name
from coterie.domain.names import suggest
from coterie.domain.settings import FILLED_IN, Config

MAX_VALUES = 200_000  # Aliases can make a small file stand for a huge one.

BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NULL = "tag:yaml.org,2002:null"
_MERGE = "tag:yaml.org,2002:merge"
_BAD = sentinel("_BAD")


class _TooLarge(Exception):
    pass


def read_config(text: str, report: Report) -> tuple[Config, set[str]]:
    """The config, with defaults in place of its mistakes, and the variables that it names."""
    reader = _Reader(report)
    try:
        root = YAML(typ="safe", pure=True).compose(text)
        if root is not None:
            report.lines[()] = root.start_mark.line + 1
            return reader.read(root, types.type_info(Config), ()), reader.variables
    except MarkedYAMLError as error:
        report.error((), _syntax_message(error, text), error.problem_mark.line + 1)
    except YAMLError:
        report.error((), "Holds control characters. Save it as plain UTF-8 text.")
    except RecursionError, _TooLarge:
        report.error((), f"Nests too deeply or has over {MAX_VALUES:,} values. Simplify it.")
    return Config(), set()


def _syntax_message(error: MarkedYAMLError, text: str) -> str:
    # Not str(error): that quotes the line, which may hold a pasted key.
    if "'\\t'" in error.problem:
        return "YAML does not allow a tab here. Use spaces."
    if pasted := re.search(r"(?m)^ *(?:-|[\w-]+:)?\xa0", text):
        line = text.count("\n", 0, pasted.start()) + 1
        return f"Line {line} has a no-break space, as pasted text often does. Retype it."
    start = f" ({error.context}, line {error.context_mark.line + 1})" if error.context_mark else ""
    return (
        f"Not valid YAML: {error.problem}{start}. Check the indentation, "
        "and put quotes around text that holds ': ' or starts with a symbol."
    )


class _Reader:
    def __init__(self, report: Report) -> None:
        self.report = report
        self.variables: set[str] = set()
        self._budget = MAX_VALUES
        self._free: set[KeyPath] = set()

    def read(self, node: Node, kind: types.Type, key: KeyPath) -> Any:
        self._spend()
        match kind:
            case types.Metadata():
                return self.read(node, kind.type, key)
            case types.UnionType():
                return self._union(node, kind, key)
            case types.StructType():
                return self._struct(node, kind, key)
            case types.DictType():
                pairs = self._pairs(node, key)
                read = {k: self.read(v, kind.value_type, (*key, k)) for k, v in pairs.items()}
                return {name: value for name, value in read.items() if value is not _BAD}
            case types.CollectionType():
                return self._sequence(node, kind, key)
        if node.tag == _NULL:
            return self._bad(key, "Needs a value.")
        if not isinstance(node, ScalarNode):
            return self._bad(key, "Takes one value. If this is text, put quotes around it.")
        if not str(node.tag).startswith("tag:yaml.org,2002:"):
            return self._bad(key, "YAML tags are not supported. Put quotes around text with '!'.")
        if holds_credential(node.value):
            return self._bad(key, PASTED_SECRET)
        return self._scalar(node.value, kind, key)

    def _scalar(self, text: str, kind: types.Type, key: KeyPath) -> Any:
        match kind:
            case types.BoolType():
                if (flag := BOOLEANS.get(text.strip().lower())) is None:
                    return self._bad(key, f"Must be true or false, not '{text}'.")
                return flag
            case types.IntType() | types.FloatType():
                return self._number(text, kind, key)
            case types.LiteralType():
                return self._choice(text, kind.values, key)
            case types.EnumType():
                return self._choice(text, kind.cls, key)
        field = next(part for part in reversed(key) if isinstance(part, str))
        # The keys of a free mapping, such as a server's `env`, are not fields.
        if key[:-1] not in self._free:
            if problem := text_problem(field, text):
                return self._bad(key, problem)
            if field.endswith("_env"):
                self.variables.add(text)
        return text

    def _number(self, text: str, kind: types.IntType | types.FloatType, key: KeyPath) -> Any:
        whole = isinstance(kind, types.IntType)
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        if not math.isfinite(number) or (whole and not number.is_integer()):
            wanted = "a whole number, such as 20000" if whole else "a number, such as 2.5"
            return self._bad(key, f"Must be {wanted}, not '{text}'.")
        least = 0 if str(key[-1]).endswith("_price") else kind.ge
        if least is None and number <= 0:
            return self._bad(key, "Must be greater than 0.")
        if least is not None and number < least:
            return self._bad(key, f"Must be at least {least}.")
        if number > (most := 10**15 if kind.le is None else kind.le):
            return self._bad(key, f"Must be at most {most:,}.")
        return int(number) if whole else number

    def _choice(self, text: str, choices: Iterable[Any], key: KeyPath) -> Any:
        by_name = {str(choice).lower(): choice for choice in choices}
        name = text.strip().lower()
        if name == "false" and "off" in by_name:  # What a YAML 1.1 tool rewrites `off` as.
            name = "off"
        if name not in by_name:
            return self._bad(key, f"'{text}' is not a choice. {suggest(text, by_name)}")
        return by_name[name]

    def _union(self, node: Node, kind: types.UnionType, key: KeyPath) -> Any:
        if node.tag == _NULL and kind.includes_none:
            return None
        options = [option for option in kind.types if not isinstance(option, types.NoneType)]
        nested = (types.StructType, types.DictType, types.CollectionType)
        fitting = (o for o in options if isinstance(o, nested) != isinstance(node, ScalarNode))
        return self.read(node, next(fitting, options[0]), key)

    def _sequence(self, node: Node, kind: types.CollectionType, key: KeyPath) -> Any:
        if node.tag == _NULL:
            return self._bad(key, "Needs a list. Write [] for an empty one, or remove the line.")
        if not isinstance(node, SequenceNode):
            return self._bad(key, "Must be a list, such as [first, second].")
        items = []
        for index, item in enumerate(node.value):
            self.report.lines[*key, index] = item.start_mark.line + 1
            value = self.read(item, kind.item_type, (*key, index))
            items.append("" if value is _BAD else value)  # Later items keep their positions.
        return tuple(items)

    def _struct(self, node: Node, kind: types.StructType, key: KeyPath) -> Any:
        filled = FILLED_IN.get(kind.cls, ())  # type: ignore[arg-type]
        fields = {field.name: field for field in kind.fields if field.name not in filled}
        values: dict[str, Any] = dict.fromkeys(filled, "")
        pairs = self._pairs(node, key, free=False)
        hints = []
        for name, child in pairs.items():
            if name not in fields:
                hints.append(_unknown_field(name, fields, filled))
                self.report.error((*key, name), hints[-1])
            elif child.tag == _NULL and fields[name].default == "":
                continue
            elif (value := self.read(child, fields[name].type, (*key, name))) is not _BAD:
                values[name] = value
        for name, field in fields.items():
            if field.required and name not in values:
                if any(f"'{name}'?" in hint for hint in hints):
                    self.report.excuse((*key, name))
                self.report.check((*key, name), "This setting is required. Add it.")
                values[name] = ""
        return kind.cls(**values)

    def _pairs(self, node: Node, key: KeyPath, free: bool = True) -> dict[str, Node]:
        if free:
            self._free.add(key)
        if node.tag == _NULL:
            return {}
        if not isinstance(node, MappingNode):
            self._bad(key, "Must hold 'name: value' pairs, indented beneath it.")
            return {}
        pairs = {}
        for name, child in self._merged(node, key):
            pairs[name.value] = child
            self.report.lines[*key, name.value] = name.start_mark.line + 1
        return pairs

    def _merged(self, node: MappingNode, key: KeyPath) -> Iterator[tuple[Node, Node]]:
        """The mapping's pairs, after those that `<<` brings in, so that its own win."""
        own: dict[str, tuple[Node, Node]] = {}
        for name, child in node.value:
            self._spend()
            line = name.start_mark.line + 1
            if name.tag == _MERGE:
                for source in reversed(child.value) if isinstance(child, SequenceNode) else [child]:
                    if isinstance(source, MappingNode):
                        yield from self._merged(source, key)
                    else:
                        self.report.error(key, "'<<' takes an alias of a mapping.", line)
            elif not isinstance(name, ScalarNode):
                self.report.error(key, "A name must be plain text.", line)
            elif holds_credential(name.value):
                self.report.error(key, PASTED_SECRET, line)
            elif name.value in own:
                first = own[name.value][0].start_mark.line + 1
                message = f"Already set on line {first}. Keep one of the two."
                self.report.error((*key, name.value), message, line)
            else:
                own[name.value] = name, child
        yield from own.values()

    def _spend(self) -> None:
        self._budget -= 1
        if self._budget < 0:
            raise _TooLarge

    def _bad(self, key: KeyPath, message: str) -> Any:
        self.report.error(key, message)
        return _BAD


def _unknown_field(name: str, fields: Iterable[str], filled: Iterable[str]) -> str:
    if name in filled:
        return "Not set here: an agent's name is its key, and its soul is agents/NAME/SOUL.md."
    if is_secret_name(re.sub(r"\W", "_", name)) and not name.lower().startswith("max"):
        variables = " or ".join(field for field in fields if field.endswith("_env"))
        return f"Secrets go in .env, not here. Name the variable in {variables or 'a provider'}."
    return f"Unknown setting. {suggest(name, fields)}"
