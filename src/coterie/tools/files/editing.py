"""New content for a file, in the line endings and byte order mark that it already has."""

import difflib
import re
from pathlib import Path

from coterie.domain.tools import ToolError
from coterie.tools.files.disk import open_file

MAX_BYTES = 32 << 20
_BOM = "\ufeff"
_LINE_END = r"(?:\r\n|(?<!\r)\n)"  # Never half of a CRLF, which would count as a second match.
MAX_COMPARED_BYTES = 256 << 10  # An approval's diff is made on the event loop.
_MAX_COMPARED_LINES = 500  # difflib's time grows with the square of this.


def load(path: Path) -> str:
    """Bytes that are not UTF-8 survive the trip through `encoded`."""
    file, size = open_file(path)
    with file:
        if size > MAX_BYTES:
            raise ToolError(f"{path} is over 32 MiB. Change it with shell.")
        return file.read(size).decode(errors="surrogateescape")


def load_or_empty(path: Path) -> str:
    try:
        return load(path)
    except FileNotFoundError:
        return ""


def encoded(text: str) -> bytes:
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError as error:
        raise ToolError(f"The text is not valid Unicode: {error.reason}.") from None


def rewritten(before: str, content: str) -> str:
    mark = _BOM if before.startswith(_BOM) and not content.startswith(_BOM) else ""
    return mark + _with_endings_of(before, content)


def edited(before: str, old: str, new: str, every: bool) -> tuple[str, int]:
    """The text with `old` replaced, and how many times. LF in `old` also matches CRLF."""
    if not old:
        raise ToolError("`old` is empty. To make or replace a whole file, use write_file.")
    if old == new:
        raise ToolError("`old` and `new` are the same, so nothing would change.")
    pattern = re.compile(_LINE_END.join(map(re.escape, re.split(r"\r?\n", old))))
    replacement = _with_endings_of(before, new)
    after, count = pattern.subn(lambda _: replacement, before)
    if not count:
        raise ToolError("`old` is not in the file. Read it again and copy the text exactly.")
    first = pattern.search(before)
    if not every and first and pattern.search(before, first.start() + 1):
        raise ToolError(
            f"`old` is in the file {max(count, 2)} times. Add the lines around it, or set all=true."
        )
    return after, count


def diff(path: Path, before: str, after: str) -> str:
    """A unified diff that leaves out no changed line, however large the change."""
    old, new = before.splitlines(), after.splitlines()
    start = max(_common(old, new) - 3, 0)
    old, new = old[start:], new[start:]
    if end := max(_common(old[::-1], new[::-1]) - 3, 0):
        old, new = old[:-end], new[:-end]
    if max(len(old), len(new)) > _MAX_COMPARED_LINES:
        groups = [[("replace", 0, len(old), 0, len(new))]]
    else:
        groups = list(map(list, difflib.SequenceMatcher(None, old, new).get_grouped_opcodes()))
    lines = [f"--- {path}", f"+++ {path}"]
    for group in groups:
        (_, a, _, b, _), (_, _, a_end, _, b_end) = group[0], group[-1]
        lines.append(f"@@ -{start + a + 1},{a_end - a} +{start + b + 1},{b_end - b} @@")
        for kind, a, a_end, b, b_end in group:
            lines += ((" " if kind == "equal" else "-") + line for line in old[a:a_end])
            if kind != "equal":
                lines += ("+" + line for line in new[b:b_end])
    return encoded("\n".join(lines)).decode(errors="replace")


def uncompared(path: Path, what: str, old: str, new: str) -> str:
    """In place of a diff, all that the call itself gives."""
    lines = [f"--- {path}", f"+++ {path}", f"@@ {what} @@"]
    lines += (sign + line for sign, text in (("-", old), ("+", new)) for line in text.splitlines())
    return encoded("\n".join(lines)).decode(errors="replace")


def is_too_large_to_compare(path: Path) -> bool:
    """A file over `MAX_BYTES` is left to `load`, which refuses it."""
    return path.is_file() and MAX_COMPARED_BYTES < path.stat().st_size <= MAX_BYTES


def _common(old: list[str], new: list[str]) -> int:
    differing = (index for index, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differing, min(len(old), len(new)))


def _with_endings_of(before: str, text: str) -> str:
    if before.count("\r\n") * 2 > before.count("\n"):
        return text.replace("\r\n", "\n").replace("\n", "\r\n")
    return text
