"""Cutting long Markdown into messages that each stand alone."""

import re
from collections.abc import Callable, Iterator

_FENCE = re.compile(r"( {0,12})(`{3,20}(?!.*`)|~{3,20}(?!~))(.{0,40})")
_SMALLEST = 200  # Leaves room for a fence's opening and closing lines.


def utf16_length(text: str) -> int:
    """The strictest way in which platforms count characters."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def split(markdown: str, limit: int, render: Callable[[str], str]) -> list[str]:
    """Pieces that each render to between 1 and `limit` characters.

    Cuts fall between paragraphs, else lines, else words. A code block that is cut is closed and
    opened again.
    """

    def fitting(text: str, room: int) -> Iterator[str]:
        for piece in _pieces(text, room):
            rendered = render(piece)
            size = utf16_length(rendered)
            if size > limit and room > _SMALLEST:
                # Escapes and table padding make text grow.
                smaller = int(min(room, len(piece)) * limit / size * 0.9)
                yield from fitting(piece, max(smaller, _SMALLEST))
            elif rendered.strip():
                yield piece

    return list(fitting(markdown.replace("\r\n", "\n"), limit))


def _pieces(text: str, room: int) -> Iterator[str]:
    if len(text) <= room:
        yield text
        return
    lines: list[str] = []
    size = 0
    paragraph = 0  # How many of the lines come before the last gap between paragraphs.
    fence: re.Match[str] | None = None
    for line in _lines(text, room - _SMALLEST // 2 - 10):
        closes = fence is not None and _closes(fence, line)
        while lines and not closes and size + len(line) > room - 35:
            if sum(map(len, lines[:paragraph])) > room // 2:
                yield "".join(lines[:paragraph]).rstrip()
                lines = lines[paragraph:]
            elif fence:
                yield "".join(lines).removesuffix("\n") + f"\n{fence[1]}{fence[2]}"
                lines = [f"{fence[0]}\n"]
                size, paragraph = len(lines[0]), 0
                break
            else:
                yield "".join(lines).rstrip()
                lines = []
            size, paragraph = sum(map(len, lines)), 0
        starts_line = not lines or lines[-1].endswith("\n")
        lines.append(line)
        size += len(line)
        if closes:
            fence = None
        elif not fence and starts_line:
            fence = _FENCE.match(line)
            if not line.strip():
                paragraph = len(lines)
    yield "".join(lines)


def _closes(fence: re.Match[str], line: str) -> bool:
    mark = line.strip()
    return len(line) < 35 and mark.startswith(fence[2]) and not mark.strip(fence[2][0])


def _lines(text: str, longest: int) -> Iterator[str]:
    for match in re.finditer(r".*\n|.+", text):
        start, end = match.span()
        while end - start > longest:
            cut = text.rfind(" ", start + longest // 2, start + longest) + 1 or start + longest
            yield text[start:cut]
            start = cut
        yield text[start:end]
