"""read_file, write_file, edit_file, grep and glob."""

import asyncio
import os
import re
import threading
from collections.abc import Callable
from pathlib import Path
from weakref import WeakValueDictionary

from msgspec.structs import replace

from coterie.domain.approvals import Approval
from coterie.domain.settings import REDACTED, Permission
from coterie.domain.tools import Call, Intent, Returned, Risk, ToolError
from coterie.tools.define import tool
from coterie.tools.files import editing
from coterie.tools.files.disk import explained, replace_file
from coterie.tools.files.reading import read
from coterie.tools.places import places_of, real
from coterie.tools.policy import judge
lazy from coterie.tools.files.searching import Search

_FIXED_FOLDERS = re.compile(r"(?:[^*?\[{/]*/)*")


class FileTools:
    def __init__(self) -> None:
        # Parallel edits of one file take turns, or the later would undo the earlier.
        self._turns: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()

    def _reading(self, call: Call, path: str, **_: object) -> Intent:
        return intent_for(call, "read_file", Risk.READ, path)

    def _grepping(self, call: Call, path: str, **_: object) -> Intent:
        return intent_for(call, "grep", Risk.READ, path)

    def _globbing(self, call: Call, pattern: str, path: str) -> Intent:
        return intent_for(call, "glob", Risk.READ, _split_glob(pattern, path)[0])

    def _writing(self, call: Call, path: str, content: str) -> Intent:
        def diff(target: Path) -> str:
            if editing.is_too_large_to_compare(target):
                what = f"all {target.stat().st_size:,} bytes of the file are replaced"
                return editing.uncompared(target, what, "", content)
            before = editing.load_or_empty(target)
            return editing.diff(target, before, editing.rewritten(before, content))

        return _with_diff(intent_for(call, "write_file", Risk.WRITE, path), call, diff)

    def _editing(self, call: Call, path: str, old: str, new: str, all: bool) -> Intent:
        def diff(target: Path) -> str:
            # Whether `old` is found must not tell the model about a file that it may not read.
            if not places_of(call.seat).readable(target) or editing.is_too_large_to_compare(target):
                return editing.uncompared(target, "every match" if all else "one match", old, new)
            before = editing.load(target)
            return editing.diff(target, before, editing.edited(before, old, new, all)[0])

        return _with_diff(intent_for(call, "edit_file", Risk.WRITE, path), call, diff)

    @tool(Risk.READ, _reading)
    async def read_file(
        self, call: Call, path: str, offset: int = 1, limit: int | None = None
    ) -> Returned:
        """Read a text file, image or PDF. offset and limit count lines."""
        return await read(cleared(self._reading(call, path), call), offset, limit)

    @tool(Risk.WRITE, _writing)
    async def write_file(self, call: Call, path: str, content: str) -> Returned:
        """Create or replace a file."""

        def write() -> str:
            before, secrets = editing.load_or_empty(target), call.seat.settings.secrets
            if REDACTED in content and secrets.redact(before) != before:
                raise ToolError(
                    f"{path} holds a secret, which you see as {REDACTED}. Writing that would "
                    "destroy it. Use edit_file on the other lines."
                )
            data = editing.encoded(editing.rewritten(before, content))
            replace_file(target, data)
            return f"Wrote {len(data):,} bytes to {path}."

        target = cleared(intent_for(call, "write_file", Risk.WRITE, path), call)
        return await self._in_turn(target, write)

    @tool(Risk.WRITE, _editing)
    async def edit_file(
        self, call: Call, path: str, old: str, new: str, all: bool = False
    ) -> Returned:
        """Replace exact text, which must occur once unless all is set."""

        def edit() -> str:
            after, count = editing.edited(editing.load(target), old, new, all)
            replace_file(target, editing.encoded(after))
            return f"Edited {path}." if count == 1 else f"Edited {path} in {count} places."

        target = cleared(intent_for(call, "edit_file", Risk.WRITE, path), call)
        return await self._in_turn(target, edit)

    @tool(Risk.READ, _grepping)
    async def grep(
        self, call: Call, pattern: str, path: str = ".", glob: str | None = None
    ) -> Returned:
        """Find lines by regex; (?i) ignores case. Skips git-ignored files."""
        root = cleared(self._grepping(call, path), call)
        return await _search(call, root, lambda search: search.grep(pattern, glob))

    @tool(Risk.READ, _globbing)
    async def glob(self, call: Call, pattern: str, path: str = ".") -> Returned:
        """List paths matching e.g. * or src/**/*.py. Skips git-ignored files."""
        root = cleared(self._globbing(call, pattern, path), call)
        rest = _split_glob(pattern, path)[1]
        return await _search(call, root, lambda search: search.glob(rest))

    async def _in_turn(self, path: Path, change: Callable[[], str]) -> str:
        async with self._turns.setdefault(path, asyncio.Lock()):
            with explained(path):
                return await asyncio.to_thread(change)


def intent_for(call: Call, name: str, risk: Risk, path: str) -> Intent:
    try:
        target = real(os.path.join(call.seat.workspace, os.path.expanduser(path)))
    except (ValueError, OSError) as error:
        raise ToolError(f"That is not a valid path: {error}.") from None
    return Intent(tool=name, risk=risk, paths=(target,), preview=f"{name} {target}")


def _with_diff(intent: Intent, call: Call, diff: Callable[[Path], str]) -> Intent:
    """The diff is made only if someone will be asked."""
    if not isinstance(judge(intent, call), Approval):
        return intent
    (path,) = intent.paths
    with explained(path):
        return replace(intent, preview=diff(path))


def cleared(intent: Intent, call: Call) -> Path:
    """The path, judged again: a symlink may lead elsewhere than it did a moment ago."""
    if verdict := judge(intent, call):
        raise ToolError(verdict.reason)
    return intent.paths[0]


def _split_glob(pattern: str, path: str) -> tuple[str, str]:
    """The folder to search, which the policy can judge, and the pattern within it."""
    fixed = _FIXED_FOLDERS.findall(pattern)[0]
    return os.path.join(path, os.path.expanduser(fixed)), pattern[len(fixed) :] or "*"


async def _search(call: Call, root: Path, run: Callable[[Search], str]) -> str:
    places = places_of(call.seat)
    # Leave to search a folder does not cover the credentials somewhere below it.
    credentials_too = call.seat.permission is Permission.FULL or root in places.credentials

    def visible(path: str) -> bool:
        return not places.hidden(path) and (credentials_too or path not in places.credentials)

    def search() -> str:
        with explained(root):
            root.stat()
        workspace = places.roots.paths[0]
        return run(Search(root, workspace, places.home.root, visible, cancelled))

    cancelled = threading.Event()
    try:
        return await asyncio.to_thread(search)
    finally:
        cancelled.set()
