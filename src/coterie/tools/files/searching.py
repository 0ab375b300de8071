"""grep and glob. Both block, so they run in a thread. RE2 takes linear time on any pattern."""

import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import re2  # type: ignore[import-untyped]

from coterie.domain.tools import ToolError
from coterie.tools.files.disk import explained, open_file
from coterie.tools.files.walking import walk

MAX_MATCHES = 500
MAX_PATHS = 1_000
SECONDS = 30
_BLOCK_BYTES = 4 << 20
_LINE_BYTES = 300
_GLOB_TOKEN = re.compile(r"\*\*/|\*\*|\[[!^]?[^\]]+\]|.", re.DOTALL)
_GLOB_MEANING = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


class _OutOfTime(Exception):
    pass


@dataclass
class Search:
    root: Path
    workspace: Path
    home: Path
    visible: Callable[[str], bool]
    cancelled: threading.Event

    def __post_init__(self) -> None:
        self._deadline = time.monotonic() + SECONDS

    def glob(self, pattern: str) -> str:
        depth = None if "**" in pattern else pattern.removesuffix("/").count("/") + 1
        found = (
            self._shown(entry.path) + "/" * entry.is_dir(follow_symlinks=False)
            for entry in self._entries(pattern, depth)
        )
        hint = "" if depth is None else " `**/` matches at any depth."
        return _listing(found, MAX_PATHS) or f"No files match.{hint}"

    def grep(self, pattern: str, glob: str | None) -> str:
        expression = _compiled(f"(?m){pattern}")
        if self.root.is_dir():
            names = glob.removeprefix("./") if glob and "/" in glob else f"**/{glob or '*'}"
            paths: Iterator[str] = (
                entry.path
                for entry in self._entries(names, None)
                if entry.is_file(follow_symlinks=False)
            )
        else:
            with explained(self.root), open_file(self.root)[0] as file:
                if _is_binary(file):
                    raise ToolError(f"{self.root} is not UTF-8 text. Inspect it with shell.")
            paths = iter([str(self.root)])
        found = (line for path in paths for line in self._matches(expression, path))
        return _listing(found, MAX_MATCHES) or "No matches."

    def _entries(self, pattern: str, depth: int | None) -> Iterator[os.DirEntry[str]]:
        everything, folders_only = pattern == "**/*", pattern.endswith("/")
        expression = _compiled(_glob_expression(pattern))
        start = len(str(self.root).rstrip("/")) + 1
        for entry in walk(self.root, self.home, self.visible, depth):
            self._check_time()
            if folders_only and not entry.is_dir(follow_symlinks=False):
                continue
            name = entry.path[start:] + "/" * folders_only
            if everything or expression.fullmatch(os.fsencode(name)):
                yield entry

    def _matches(self, expression: Any, path: str) -> Iterator[str]:
        with suppress(OSError, ToolError), open_file(path)[0] as file:
            if _is_binary(file):
                return
            file.seek(0)
            number = 1
            while block := file.read(_BLOCK_BYTES):
                self._check_time()
                block = (block + file.readline(_BLOCK_BYTES)).removeprefix(b"\xef\xbb\xbf")
                if b"\r" in block:
                    block = block.replace(b"\r\n", b"\n")
                position = 0
                while position < len(block) and (match := expression.search(block, position)):
                    at = match.start()
                    if at == len(block) and block.endswith(b"\n"):
                        break
                    number += block.count(b"\n", position, at)
                    end = block.find(b"\n", at)
                    end = len(block) if end < 0 else end
                    yield f"{self._shown(path)}:{number}:{_excerpt(block, at, end)}"
                    position, number = end + 1, number + 1
                if file.peek(1):
                    number += block.count(b"\n", position)

    def _shown(self, path: str) -> str:
        return os.fsencode(path.removeprefix(f"{self.workspace}/")).decode(errors="replace")

    def _check_time(self) -> None:
        if self.cancelled.is_set() or time.monotonic() > self._deadline:
            raise _OutOfTime


def _is_binary(file: BinaryIO) -> bool:
    return b"\0" in file.read(4096)


def _excerpt(block: bytes, at: int, end: int) -> str:
    """The line around a match. Minified files have lines of megabytes."""
    start = block.rfind(b"\n", 0, at) + 1
    if end - start <= _LINE_BYTES:
        return block[start:end].decode(errors="replace")
    start = max(start, at - _LINE_BYTES // 3)
    return f"…{block[start : min(end, start + _LINE_BYTES)].decode(errors='replace')}…"


def _listing(found: Iterator[str], limit: int) -> str:
    lines: list[str] = []
    try:
        for line in found:
            if len(lines) == limit:
                lines.append(f"[Stopped at {limit} results. Narrow the search.]")
                break
            lines.append(line)
    except _OutOfTime:
        lines.append(f"[Stopped after {SECONDS} s. Narrow the search.]")
    return "\n".join(lines)


def _compiled(pattern: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    options.never_nl = options.never_capture = True
    try:
        return re2.compile(pattern.encode(errors="replace"), options)
    except re2.error as error:
        cause = os.fsdecode(error.args[0])
        raise ToolError(
            f"Bad pattern: {cause}. Escape special characters; "
            "lookaround and backreferences are not supported."
        ) from None


def _glob_expression(pattern: str) -> str:
    parts, braces = [], 0
    for token in _GLOB_TOKEN.findall(pattern):
        if token == "{" and "}" in pattern:
            braces += 1
            parts.append("(?:")
        elif braces and token in ",}":
            braces -= token == "}"
            parts.append("|" if token == "," else ")")
        elif len(token) > 2 and token[0] == "[":
            # Frameworks name folders like `[id]`, so a class also matches its own spelling.
            parts.append(f"(?:{token.replace('[!', '[^', 1)}|{re2.escape(token)})")
        else:
            parts.append(_GLOB_MEANING.get(token) or re2.escape(token))
    return "".join(parts)
