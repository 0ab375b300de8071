"""What is remembered of a worktree. It is kept beside the folder, out of the task's reach."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

import msgspec

from coterie.domain.errors import Invalid, NotFound
from coterie.system.files import replacing, try_lock
from coterie.tools.worktrees.git import Git

_LISTED = 20


class Worktree(msgspec.Struct, frozen=True, kw_only=True):
    task_id: str
    folder: Path
    repository: Path  # The top of the parent's checkout.
    common_dir: Path  # Holds objects and refs.
    git_dir: Path | None = None  # Holds the worktree's HEAD and index. None while it has no folder.
    subfolder: str
    base: str
    left_out: tuple[str, ...]  # The parent's uncommitted files.
    finished: bool = False

    @property
    def workspace(self) -> Path:
        return self.folder / self.subfolder

    @property
    def branch(self) -> str:
        return f"coterie/{self.task_id}"

    @property
    def ref(self) -> str:
        return f"refs/heads/{self.branch}"

    def git(self, *locks: int) -> Git:
        """Git on the repository itself. It reads neither `.git` in the folder nor `git_dir`."""
        return Git(self.folder.parent, locks).using(GIT_DIR=self.common_dir)


def beside(folder: Path, suffix: str) -> Path:
    return folder.with_name(f"{folder.name}.{suffix}")


def check_name(task_id: str) -> None:
    if not re.fullmatch(r"\w[\w-]{0,99}", task_id, re.ASCII):
        raise Invalid(f"'{task_id}' is not a task id. Use one from `coterie worktrees`.")


async def load(folder: Path) -> Worktree | None:
    try:
        data = await asyncio.to_thread(beside(folder, "state").read_bytes)
    except FileNotFoundError:
        return None
    return msgspec.json.decode(data, type=Worktree, dec_hook=lambda _, path: Path(path))


async def require(folder: Path) -> Worktree:
    if worktree := await load(folder):
        return worktree
    raise NotFound(f"Task {folder.name} has no worktree. `coterie worktrees` lists them.")


async def save(worktree: Worktree, **changes: object) -> Worktree:
    worktree = msgspec.structs.replace(worktree, **changes)

    def write() -> None:
        draft = beside(worktree.folder, "draft")
        draft.unlink(missing_ok=True)  # A crash may have left one.
        with replacing(beside(worktree.folder, "state"), draft) as file:
            file.write(msgspec.json.encode(worktree, enc_hook=str))

    await asyncio.to_thread(write)
    return worktree


@asynccontextmanager
async def locked(path: Path) -> AsyncIterator[int]:
    """Exclude other tasks and processes. The system frees the lock when its holders die."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
    try:
        while not try_lock(descriptor):
            await asyncio.sleep(0.01)
        yield descriptor
    finally:
        os.close(descriptor)


def printable(text: str) -> str:
    """File names need not be UTF-8, but reports must."""
    return os.fsencode(text).decode(errors="replace")


def some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
    return printable(", ".join(names[:_LISTED])) + more
