"""Front matter as people write it, which strict YAML often rejects."""

import json
import re
import textwrap
from collections.abc import Collection
from dataclasses import dataclass, field

from coterie.domain.errors import Invalid

_COLOUR = re.compile(r"\x1b\[[0-9;:]*[mK]")  # Copied from a terminal.
_OPENING = re.compile(r"\s*-{3,}[ \t]*\n")
_CLOSING = re.compile(r"^(?:-{3,}|\.\.\.)[ \t]*$", re.MULTILINE)
_LATE_OPENING = re.compile(r"^---[ \t]*\n(?:name|description):", re.MULTILINE)
_KEY = re.compile(r"""["']?([A-Za-z][\w-]*(?: [A-Za-z]+)?)["']?[ \t]*[:：](.*)""")
_BLOCK = re.compile(r"[|>][-+0-9]{0,2}(?:[ \t]+#.*)?")
_COMMENT = re.compile(r"(?:^|[ \t])#(?![^(\n]{0,200}\)).*", re.MULTILINE)
_QUOTED = re.compile(r"""("(?:[^"\\]|\\.)*+"|'(?:[^']|'')*+')\s*+(?:#.*\s*+)*+""", re.DOTALL)
# The speakers of the example dialogues that descriptions often hold.
_PROSE_KEYS = frozenset({"context", "user", "assistant", "example", "examples", "commentary"})


@dataclass
class Field:
    key: str  # As written.
    first: str
    more: list[str] = field(default_factory=list)

    @property
    def is_block(self) -> bool:
        return _BLOCK.fullmatch(self.first) is not None

    @property
    def raw(self) -> str:
        return "\n".join(self.more if self.is_block else [self.first, *self.more]).strip()

    @property
    def uncommented(self) -> str:
        return _COMMENT.sub("", self.raw).strip()

    def text(self, *, prose: bool = False) -> str:
        """The value as one string. In `prose`, a `#` is part of the text."""
        if self.is_block:
            block = textwrap.dedent("\n".join(self.more)).strip()
            return block if self.first[0] == "|" else _fold(block)
        if quoted := _QUOTED.fullmatch(self.raw):
            return _unquote(_fold(quoted[1])).strip()
        return _fold(self.raw if prose else self.uncommented)


def normal(key: str) -> str:
    """One spelling for maxTurns, max_turns and Max-Turns."""
    return key.lower().replace("-", "").replace("_", "").replace(" ", "")


def split(text: str, known: Collection[str]) -> tuple[list[Field], str] | None:
    """The fields and the body, or None if the text has no front matter.

    Inside a description that runs on over unindented lines, only a `known` key starts a field.
    """
    text = _COLOUR.sub("", text)
    if not (opening := _OPENING.match(text)):
        if (late := _LATE_OPENING.search(text, 0, 300)) and "```" not in text[: late.start()]:
            raise Invalid("The front matter must come first. Remove what is above its '---'.")
        return None
    if not (closing := _CLOSING.search(text, opening.end())):
        raise Invalid("The front matter never ends. Add a line of '---' after its last field.")
    head = text[opening.end() : closing.start()].replace("\xa0", " ")  # Pasted from a page.
    if head.lstrip("\n")[:1] in (" ", "\t"):
        head = textwrap.dedent(head)
    fields = [Field("", "")]  # Holds any lines before the first key.
    in_prose = False
    for line in head.split("\n"):
        describing = normal(fields[-1].key) == "description"
        if match := _KEY.match(line):
            key = normal(match[1])
            if key in known or not (in_prose or (describing and key in _PROSE_KEYS)):
                fields.append(Field(match[1], match[2].strip()))
                in_prose = False
                continue
        if line.startswith("#") and not in_prose:
            continue
        in_prose = in_prose or (describing and bool(line[:1].strip()))
        fields[-1].more.append(line)
    return fields, text[closing.end() :].strip()


def _fold(text: str) -> str:
    if "\n" not in text:
        return text
    return "\n".join(" ".join(part.split()) for part in re.split(r"\n\s*\n", text))


def _unquote(quoted: str) -> str:
    if quoted[0] == "'":
        return quoted[1:-1].replace("''", "'")
    try:
        text: str = json.loads(quoted, strict=False)
        text.encode()  # Half of a surrogate pair could not be stored or sent.
    except ValueError:
        return quoted[1:-1].replace('\\"', '"')
    return text
