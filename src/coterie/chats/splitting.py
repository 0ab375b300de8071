"""Cutting long Markdown into messages that each stand alone."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

_FENCE = re.compile(r"( {0,12})(`{3,20}(?!.*`)|~{3,20}(?!~))(.{0,40})")
_TABLE_RULE = re.compile(r"(?=.*\|)[ |:]*-[ |:-]*\n")
_CLOSING = 35  # Characters for the line that closes a fence.
_SMALLEST = 200  # Leaves room for a fence's opening and closing lines.


class _Cut(NamedTuple):
    piece: str
    used: int  # How much of the text it covers.
    reopening: str = ""  # A fence's first line or a table's head, which the next piece repeats.


def utf16_length(text: str) -> int:
    """The strictest way in which platforms count characters."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def split(
    markdown: str,
    limit: int,
    render: Callable[[str], str],
    size_of: Callable[[str], int] = utf16_length,
) -> list[str]:
    """Rendered pieces, each of a size between 1 and `limit`.

    Cuts fall between paragraphs, else lines, else words. A code block or a table that is cut
    starts again in the next piece.
    """
    text, pieces = markdown.replace("\r\n", "\n"), []
    start, opening, room = 0, "", limit
    while start < len(text):
        if len(opening) > room // 2:
            opening = ""
        cut = _cut(opening + text[start : start + room + _CLOSING], len(opening), room)
        rendered = render(cut.piece)
        size = size_of(rendered)
        if size <= limit or room == _SMALLEST:
            if rendered.strip():
                pieces.append(rendered)
            start, opening = start + cut.used - len(opening), cut.reopening
        # Escapes and padding make text grow, and what follows probably grows as this did.
        fitting = min(room, len(cut.piece)) * limit * 0.95 / max(size, 1)
        room = max(min(int(fitting), limit), _SMALLEST)
    return pieces


def _cut(text: str, at_least: int, room: int) -> _Cut:
    """The first piece of `text`. It covers more than `at_least` characters."""
    if len(text) <= room:
        return _Cut(text, len(text))
    used = paragraph = 0
    previous, head = "\n", ""
    fence: re.Match[str] | None = None
    for line in _lines(text, room - _SMALLEST // 2 - 10):
        starts_line = previous.endswith("\n")
        closes = starts_line and fence and _closes(fence, line)
        rules = starts_line and not (fence or head) and "|" in previous and _TABLE_RULE.match(line)
        if used > at_least and used + len(line) > room - _CLOSING and not (closes or rules):
            head = head if starts_line and "|" in line else ""
            break
        used += len(line)
        if closes:
            fence = None
        elif rules:
            head = previous + line
        elif starts_line and not fence:
            fence, head = _FENCE.match(line), head if "|" in line else ""
            paragraph = paragraph if line.strip() else used
        previous = line
    if paragraph > room // 2:
        return _Cut(text[:paragraph].rstrip(), paragraph)
    if fence:
        code = text[:used].removesuffix("\n")
        return _Cut(f"{code}\n{fence[1]}{fence[2]}", used, f"{fence[0]}\n")
    return _Cut(text[:used].rstrip(), used, head)


def _closes(fence: re.Match[str], line: str) -> bool:
    mark = line.strip()
    return len(line) < _CLOSING and mark.startswith(fence[2]) and not mark.strip(fence[2][0])


def _lines(text: str, longest: int) -> Iterator[str]:
    for match in re.finditer(r".*\n|.+", text):
        start, end = match.span()
        while end - start > longest:
            cut = text.rfind(" ", start + longest // 2, start + longest) + 1 or start + longest
            yield text[start:cut]
            start = cut
        yield text[start:end]
