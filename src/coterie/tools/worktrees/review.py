"""Lists, merges and discards the branches that tasks left. `root` is `Home.worktrees`."""

import os
from pathlib import Path

from msgspec import Struct

from coterie.domain.errors import Conflict
from coterie.tools.worktrees import folder as folders
from coterie.tools.worktrees.git import IDENTITY, Git, GitError
from coterie.tools.worktrees.state import Worktree, beside, check_name, load, locked, require, some


class Branch(Struct, frozen=True):
    task_id: str
    name: str
    repository: str
    base: str
    state: str  # `working`, `unmerged`, `merged`, or `unreadable` if git fails on the repository.
    changes: str
    folder: str | None


async def branches(root: Path) -> list[Branch]:
    found = []
    refs: dict[Path, set[str]] = {}
    for path in sorted(root.glob("*.state")):
        worktree = await load(path.with_suffix(""))
        if worktree and (standing := await _standing(worktree, refs)):
            folder = str(worktree.folder) if worktree.git_dir else None
            where = str(worktree.repository)
            found.append(
                Branch(worktree.task_id, worktree.branch, where, worktree.base, *standing, folder)
            )
    return found


async def merge(root: Path, task: str) -> str:
    """Merge into whatever the parent's checkout is on. A refusal leaves both as they were."""
    folder = await _folder(root, task)
    async with locked(beside(folder, "lock")) as lock:
        worktree = await require(folder)
        if not worktree.finished:
            raise Conflict(f"Task {worktree.task_id} is still at work. Wait for it, or stop it.")
        kept = await folders.snapshot(worktree, lock) if folders.exists(worktree) else []
        git = Git(worktree.repository, (lock,))
        tip = await git.commit(worktree.ref) or worktree.base
        target = await git.answer("symbolic-ref", "--quiet", "--short", "HEAD")
        if not target:
            raise Conflict(f"{worktree.repository} is on no branch. Switch to one, then merge.")
        await _check_clean(git, tip)
        if not await git.contains("HEAD", tip):
            await _merge(git, worktree.branch, tip)
        done = f"Merged {worktree.branch} into {target}."
        if kept:
            return f"{done} Files that git does not track stay in {folder}: {some(kept)}"
        await _forget(worktree, lock)
        return done


async def discard(root: Path, task: str, *, force: bool = False) -> str:
    folder = await _folder(root, task)
    async with locked(beside(folder, "lock")) as lock:
        worktree = await require(folder)
        if not force and (loss := await _loss(worktree, lock)):
            raise Conflict(f"{worktree.branch} {loss}. To delete it anyway, use --force.")
        tip = await _forget(worktree, lock)
        return f"Discarded {worktree.branch}" + (f", which was at {tip[:12]}." if tip else ".")


async def _folder(root: Path, task: str) -> Path:
    task_id = task.removeprefix("coterie/")
    check_name(task_id)
    return (await require(root / task_id)).folder


async def _standing(worktree: Worktree, refs: dict[Path, set[str]]) -> tuple[str, str] | None:
    """`refs` gathers each repository's branches, since most past tasks have none."""
    git, repository = worktree.git(), worktree.common_dir
    try:
        if repository not in refs:
            listed = await git("for-each-ref", "--format=%(refname)", "refs/heads/coterie")
            refs[repository] = set(listed.split("\n"))
        tip = await git.commit(worktree.ref) if worktree.ref in refs[repository] else None
        if not tip and not worktree.git_dir:
            return None
        tip = tip or worktree.base
        merged = await _is_merged(worktree, tip)
        # A branch that began on another task's brings that one's changes too.
        fork = None if merged else await Git(worktree.repository).answer("merge-base", "HEAD", tip)
        changes = (await git("diff-tree", "-r", "--shortstat", fork or worktree.base, tip)).strip()
        if not worktree.finished:
            return "working", changes
        return "merged" if merged else "unmerged", changes
    except Conflict as error:
        return "unreadable", str(error)


async def _is_merged(worktree: Worktree, tip: str) -> bool:
    return tip == worktree.base or await Git(worktree.repository).contains("HEAD", tip)


async def _loss(worktree: Worktree, lock: int) -> str | None:
    if not worktree.finished:
        return "belongs to a task that is still at work"
    if folders.exists(worktree) and (kept := await folders.snapshot(worktree, lock)):
        return f"has files in {worktree.folder} that are in no commit: {some(kept)}"
    tip = await worktree.git().commit(worktree.ref)
    return "is not merged" if tip and not await _is_merged(worktree, tip) else None


async def _check_clean(git: Git, tip: str) -> None:
    if await git.commit("MERGE_HEAD"):
        raise Conflict(f"A merge is under way in {git.cwd}. Finish or abort it first.")
    if dirty := await git.changed("--untracked-files=no"):
        raise Conflict(f"{git.cwd} has uncommitted changes: {some(dirty)}. Commit or stash them.")
    # Git itself overwrites an ignored file without a word.
    added = ("diff", "-z", "--name-only", "--no-renames", "--diff-filter=A", f"HEAD...{tip}")
    if present := [path for path in await git.names(*added) if os.path.lexists(git.cwd / path)]:
        tracked = set(await git.names("ls-files", "-z"))
        tracked |= {str(parent) for path in tracked for parent in Path(path).parents}
        if clashes := [path for path in present if path not in tracked]:
            raise Conflict(f"The merge would overwrite {some(clashes)}. Move them away first.")


async def _merge(git: Git, branch: str, tip: str) -> None:
    try:
        await git("var", "GIT_COMMITTER_IDENT")
    except GitError:
        git = git.using(**IDENTITY)
    plainly = ("--ff", "--commit", "--no-squash", "--no-gpg-sign", "--no-verify-signatures")
    try:
        await git("merge", *plainly, "--no-edit", "-m", f"Merge {branch}", tip)
    except GitError:
        if not await git.commit("MERGE_HEAD"):
            raise
        clashes = await git.names("diff-files", "-z", "--name-only", "--diff-filter=U")
        await git("merge", "--abort")
        if not clashes:
            raise
        raise Conflict(
            f"{branch} conflicts in {some(sorted(set(clashes)))}, so nothing was merged. "
            f"To resolve it yourself, run `git merge {branch}`."
        ) from None


async def _forget(worktree: Worktree, lock: int) -> str | None:
    git = worktree.git(lock)
    tip = await git.commit(worktree.ref) if worktree.common_dir.exists() else None
    await folders.remove(worktree)
    if tip:
        # Unlike `update-ref`, this refuses a branch that a person has checked out.
        await git("branch", "--quiet", "-D", worktree.branch)
    beside(worktree.folder, "state").unlink()
    return tip
