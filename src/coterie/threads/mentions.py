"""Finding `@name` and `@name:role` in a message."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from functools import cache

from msgspec import Struct
lazy from markdown_it import MarkdownIt

from coterie.domain.errors import Invalid
from coterie.threads.projects import fold

MAX_MENTIONS = 20
MAX_ROLE_LENGTH = 64

# Scripts that put no space around a word, or join particles to it: Thai, Lao, Khmer, kana, Han
# and Hangul.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")
_URL = re.compile(r"://[!-~]+")
_MAY_HOLD_CODE = re.compile(r"[`\\\t]|~~~|    ")
_SIGN = re.compile("[@\uff20]")
_DOMAIN = re.compile(r"[\w-]{1,63}\.[a-z]{2}")
_NO_AGENT = re.compile(r"/\w|\.[a-z]|\(|@")  # What follows a package scope, a host or a decorator.


class Mention(Struct, frozen=True):
    name: str  # As written, in lower case.
    agents: tuple[str, ...]  # Those that go by it: none, or several that share a display name.
    role: str | None = None


def has_sign(text: str) -> bool:
    return bool(_SIGN.search(text))


def find_mentions(text: str, names: Mapping[str, tuple[str, ...]]) -> list[Mention]:
    """Each once, in order. `names` is keyed by `fold`. A long text takes long: use a thread."""
    lengths = sorted(set(map(len, names)), reverse=True)
    found: dict[Mention, None] = {}
    for prose in _prose(text):
        for sign in _SIGN.finditer(prose):
            if _in_address(prose, sign.start()):
                continue
            if mention := _read(prose, sign.end(), names, lengths):
                found[mention] = None
            if len(found) > MAX_MENTIONS:
                raise Invalid(
                    f"A message takes up to {MAX_MENTIONS} mentions. Split it, or put pasted "
                    "text between ``` lines."
                )
    return list(found)


def is_role_name(text: str) -> bool:
    return 0 < len(text) <= MAX_ROLE_LENGTH and _word_at(text, 0) == text


@cache
def _parser() -> MarkdownIt:
    rules = ["code", "fence", "backticks", "list", "blockquote", "escape"]
    return MarkdownIt("zero").enable(rules).disable("text_join")


def _prose(text: str) -> Iterator[str]:
    """The text without its code, its URLs and whatever a backslash escapes."""
    pieces = [text]
    if _MAY_HOLD_CODE.search(text):
        blocks = _parser().parse(text.lstrip("\ufeff \t"))
        pieces = [t.content for block in blocks for t in block.children or () if t.type == "text"]
    return (_URL.sub(" ", fold(piece)) for piece in pieces)


def _in_address(text: str, sign: int) -> bool:
    before = text[sign - 1 : sign] if sign else ""
    if _UNSPACED.match(before) or before in (".", "-", "_", "+", "/"):
        return bool(_DOMAIN.match(text, sign + 1))
    return before.isalnum()


def _read(
    text: str, start: int, names: Mapping[str, tuple[str, ...]], lengths: list[int]
) -> Mention | None:
    for length in lengths:
        name = text[start : start + length]
        end = start + len(name)
        if name in names and (_UNSPACED.match(text, end) or not _continues(text, end)):
            break
    else:
        name = _word_at(text, start)
        end = start + len(name)
        if not name or name[0].isdigit():
            return None
    if _NO_AGENT.match(text, end) and not (name in names and text[end] == "("):
        return None
    role = _word_at(text, end + 1) if text.startswith(":", end) else ""
    return Mention(name, names.get(name, ()), role or None)


def _word_at(text: str, start: int) -> str:
    end = start
    while end - start < MAX_ROLE_LENGTH and _continues(text, end):
        end += 1
    return text[start:end]


def _continues(text: str, at: int) -> bool:
    """A letter, a digit or a vowel mark; or `-` or `_` with one of those after it."""
    following = text[at : at + 3].lstrip("-_")
    return bool(following) and unicodedata.category(following[0])[0] in "LNM"
