"""Makes, snapshots and removes a worktree's folder. Nothing inside it is trusted."""

import asyncio
import os
import shutil
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from coterie.domain.errors import Conflict
from coterie.system.files import remove_tree
from coterie.tools.worktrees.git import IDENTITY, Git
from coterie.tools.worktrees.state import Worktree, beside, locked, save

_CACHES = frozenset(
    ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".venv", "node_modules")
)


async def check_out(worktree: Worktree, lock: int) -> Worktree:
    """Make the folder afresh from the branch."""
    worktree = await remove(worktree)
    git, folder = worktree.git(lock), worktree.folder
    _free_ref(worktree)
    if not await git.commit(worktree.ref):
        await git("update-ref", "--no-deref", worktree.ref, worktree.base, "")
    # Git fails on meeting another worktree that is half made.
    async with locked(folder.with_name(".lock")) as shared:
        adding = await worktree.git(lock, shared).unfiltered()
        await adding("worktree", "add", "--no-checkout", folder, worktree.branch)
    git_dir = Path(await Git(folder)("rev-parse", "--absolute-git-dir"))
    inside = await Git(folder, (lock,)).using(GIT_DIR=git_dir, GIT_WORK_TREE=folder).unfiltered()
    await inside("read-tree", "--reset", "-u", worktree.ref)
    # Our own copy of the index lets a snapshot skip the files that did not change.
    await asyncio.to_thread(shutil.copy2, git_dir / "index", beside(folder, "index"))
    await asyncio.to_thread(worktree.workspace.mkdir, parents=True, exist_ok=True)
    return await save(worktree, git_dir=git_dir, finished=False)


def exists(worktree: Worktree) -> bool:
    if worktree.folder.is_symlink():
        raise Conflict(f"{worktree.folder} is a symbolic link, not a worktree. Remove the link.")
    return worktree.git_dir is not None and worktree.folder.is_dir()


async def snapshot(worktree: Worktree, lock: int) -> list[str]:
    """Commit the folder to the branch, and return what it holds that the commit does not.

    Only plumbing is used: `git add` and `git status` run git again in a nested repository.
    """
    assert worktree.git_dir
    folder, index = worktree.folder, beside(worktree.folder, "index")
    git = worktree.git(lock).using(GIT_WORK_TREE=folder, GIT_INDEX_FILE=index, **IDENTITY)
    git = await replace(git, cwd=folder).unfiltered()
    beside(folder, "index.lock").unlink(missing_ok=True)
    _free_ref(worktree)
    tip = await git.commit(worktree.ref)
    parents = [tip or worktree.base]
    # The task may have committed on another branch, or on none.
    head = await git.commit(f"worktrees/{worktree.git_dir.name}/HEAD")
    if head and not await git.contains(parents[0], head):
        parents.append(head)

    await git("read-tree", "--reset", parents[-1])
    differing = ("diff-files", "-z", "--name-only", "--ignore-submodules=all")
    gone = await git.names(*differing, "--diff-filter=D")
    await git("update-index", "--force-remove", "-z", "--stdin", paths=gone)
    paths = await git.names(*differing)
    paths += await git.names("ls-files", "-z", "--others", "--exclude-standard")
    files = [path for path in paths if not path.endswith("/")]  # A slash marks a repository.
    await git("update-index", "--add", "--replace", "-z", "--stdin", paths=files)
    tree = await git("write-tree")

    commit = parents[0]
    if len(parents) > 1 or tree != await git("rev-parse", f"{commit}^{{tree}}"):
        message = f"Save the work of task {worktree.task_id}"
        flags = [f"-p{parent}" for parent in parents]
        commit = await git("commit-tree", "--no-gpg-sign", *flags, "-m", message, tree)
    if commit != tip:
        await git("update-ref", "--no-deref", worktree.ref, commit, tip or "")
    committed = set(await git.names("ls-files", "-z"))
    await asyncio.to_thread(_share_index, index, worktree.git_dir)
    return await asyncio.to_thread(_uncommitted, folder, committed)


async def remove(worktree: Worktree) -> Worktree:
    """Delete the folder. The caller knows that it holds nothing to keep."""
    # Saved first, so that a half-deleted folder is never taken for the task's changes.
    worktree = await save(worktree, git_dir=None)
    await asyncio.to_thread(_delete, worktree.folder)
    async with locked(worktree.folder.with_name(".lock")):
        await asyncio.to_thread(_unregister, worktree)
    return worktree


def _free_ref(worktree: Worktree) -> None:
    """Only this task writes its branch, so a lock on it now is from a killed git."""
    with suppress(FileNotFoundError, NotADirectoryError):
        (worktree.common_dir / f"{worktree.ref}.lock").unlink()


def _share_index(index: Path, git_dir: Path) -> None:
    """Make `git status` in a kept folder agree with the new commit."""
    if git_dir.is_dir() and not git_dir.is_symlink():
        with tempfile.NamedTemporaryFile(dir=git_dir, delete=False) as draft:
            draft.write(index.read_bytes())
            draft.flush()
            times = index.stat()
            os.utime(draft.fileno(), ns=(times.st_atime_ns, times.st_mtime_ns))
        os.replace(draft.name, git_dir / "index")


def _uncommitted(folder: Path, committed: set[str]) -> list[str]:
    found: list[str] = []
    pending = [""]
    while pending:
        prefix = pending.pop()
        try:
            entries = list(os.scandir(folder / prefix))
        except OSError:
            found.append(prefix)
            continue
        for entry in entries:
            path = prefix + entry.name
            if not entry.is_dir(follow_symlinks=False):
                if path not in committed and path != ".git":
                    found.append(path)
            elif entry.name == ".git":
                found.append(f"{path}/")
            elif entry.name not in _CACHES:
                pending.append(f"{path}/")
    return sorted(found)


def _delete(folder: Path) -> None:
    if folder.exists():
        remove_tree(folder)
    beside(folder, "index").unlink(missing_ok=True)


def _unregister(worktree: Worktree) -> None:
    """`git worktree prune` would also drop other people's worktrees on unmounted disks."""
    for git_dir in worktree.common_dir.glob(f"worktrees/{worktree.folder.name}*"):
        pointer = git_dir / "gitdir"
        target = os.fsdecode(pointer.read_bytes()).strip() if pointer.is_file() else ""
        if target:
            ours = (git_dir / target).parent.resolve() == worktree.folder.resolve()
        else:
            ours = git_dir.name == worktree.folder.name
        if ours:
            shutil.rmtree(git_dir)
