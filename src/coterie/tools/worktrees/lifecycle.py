"""The start and the end of a task's worktree. Both can be repeated after a crash."""

from pathlib import Path

from coterie.domain.errors import Conflict, Invalid
from coterie.tools.worktrees import folder as folders
from coterie.tools.worktrees.git import Git, GitError
from coterie.tools.worktrees.state import (
    Worktree,
    beside,
    check_name,
    load,
    locked,
    printable,
    require,
    save,
    some,
)


async def prepare(
    parent_workspace: Path, folder: Path, task_id: str, base: str | None = None
) -> Worktree:
    """The worktree as it was left, else made from its branch, `base` or the parent's HEAD."""
    check_name(task_id)
    folder = folder.absolute()
    async with locked(beside(folder, "lock")) as lock:
        worktree = await load(folder) or await _plan(parent_workspace, folder, task_id, base)
        if not (worktree.git_dir and folders.exists(worktree)):
            return await folders.check_out(worktree, lock)
        for left_by_killed_git in ("index.lock", "HEAD.lock"):
            (worktree.git_dir / left_by_killed_git).unlink(missing_ok=True)
        return await save(worktree, finished=False) if worktree.finished else worktree


async def finish(folder: Path) -> str:
    """Commit what the task left, and report on it. A failure raises, and deletes nothing."""
    async with locked(beside(folder, "lock")) as lock:
        worktree = await save(await require(folder), finished=True)
        try:
            kept = await folders.snapshot(worktree, lock) if folders.exists(worktree) else []
        except GitError as error:
            raise Conflict(f"The work is not committed, and stays in {folder}. {error}") from None
        if not kept:
            await folders.remove(worktree)
        git = worktree.git(lock)
        tip = await git.commit(worktree.ref) or worktree.base
        lines = [f"Branch {worktree.branch}, from base {worktree.base[:12]}."]
        if tip == worktree.base and not kept:
            if await git.commit(worktree.ref):
                await git("update-ref", "--no-deref", "-d", worktree.ref, tip)
            lines.append("No changes, so the branch was not kept.")
        else:
            stat = await git("diff-tree", "-r", "--stat=100", "--stat-count=40", worktree.base, tip)
            lines.append(printable(stat) or "No changes.")
        if worktree.left_out:
            lines.append(f"Uncommitted in the parent, so left out: {some(worktree.left_out)}")
        if kept:
            lines.append(f"Ignored or in a nested repository, so kept in {folder}: {some(kept)}")
        return "\n".join(lines)


async def _plan(parent: Path, folder: Path, task_id: str, base: str | None) -> Worktree:
    if folder.exists() or folder.is_symlink():
        raise Conflict(f"{folder} exists and is not this task's worktree. Move it away.")
    git = Git(parent)
    try:
        repository = Path(await git("rev-parse", "--show-toplevel"))
    except GitError as error:
        raise Invalid(
            f"A worktree needs a git repository, and {parent} is not in a usable one. "
            f"Run `git init` and commit, or delegate without a worktree. ({error})"
        ) from None
    commit = await git.commit(base or "HEAD")
    if not commit:
        missing = f"no commit '{base}'" if base else "no commit yet"
        raise Invalid(f"{repository} has {missing}. Commit first, or delegate without a worktree.")
    left_out = await (await git.unfiltered()).changed("--untracked-files=normal")
    return Worktree(
        task_id=task_id,
        folder=folder,
        repository=repository,
        common_dir=(parent / await git("rev-parse", "--git-common-dir")).resolve(),
        subfolder=await git("rev-parse", "--show-prefix"),
        base=commit,
        left_out=tuple(map(printable, left_out)),
    )
