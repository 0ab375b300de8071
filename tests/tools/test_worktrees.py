import asyncio
import os
import subprocess
import sys

import pytest

from coterie.domain.errors import Conflict, Invalid, NotFound
from coterie.tools.worktrees import branches, discard, finish, merge, prepare
from tests.support.outside import need_program


def git(folder, *arguments):
    identity = ("-c", "user.name=T", "-c", "user.email=t@example.org")
    return subprocess.check_output(["git", *identity, *arguments], cwd=folder, text=True).strip()


def commit(folder, name, text):
    (folder / name).write_text(text)
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", name)


@pytest.fixture
def repo(tmp_path, monkeypatch):
    need_program("git")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path))
    repo = tmp_path / "repo"
    (repo / "src").mkdir(parents=True)
    git(repo, "init", "-qb", "main")
    git(repo, "config", "user.useConfigOnly", "true")
    (repo / ".gitignore").write_text("*.log\n__pycache__\n")
    commit(repo, "src/a.txt", "one\n")
    return repo


@pytest.fixture
def root(tmp_path):
    return tmp_path / "worktrees"


async def worked(repo, root, name="new.txt"):
    worktree = await prepare(repo, root / "t_1", "t_1")
    (worktree.folder / name).write_text("work\n")
    return await finish(worktree.folder)


async def test_work_is_committed_reported_and_picked_up_again(repo, root):
    (repo / "src/a.txt").write_text("dirty\n")
    worktree = await prepare(repo / "src", root / "t_1", "t_1")
    assert (worktree.workspace / "a.txt").read_text() == "one\n"
    (worktree.workspace / "a.txt").write_text("two\n")
    (worktree.workspace / "__pycache__").mkdir()
    (worktree.workspace / "__pycache__/a.pyc").touch()
    commit(repo, "later.txt", "x")
    assert await prepare(repo / "src", root / "t_1", "t_1") == worktree

    report = await finish(worktree.folder)
    for part in ("coterie/t_1", worktree.base[:12], "1 file changed", "left out: src/a.txt"):
        assert part in report
    assert not worktree.folder.exists()
    assert await finish(worktree.folder) == report
    await prepare(repo / "src", root / "t_1", "t_1")
    assert (worktree.workspace / "a.txt").read_text() == "two\n"


async def test_five_at_once_and_untouched_ones_leave_no_branch(repo, root):
    made = await asyncio.gather(*(prepare(repo, root / f"t_{n}", f"t_{n}") for n in range(5)))
    assert [git(w.folder, "branch", "--show-current") for w in made] == [w.branch for w in made]
    await asyncio.gather(*(finish(w.folder) for w in made))
    assert git(repo, "branch") == "* main"
    assert await branches(root) == []


async def test_it_needs_a_repository_a_commit_and_a_free_folder(repo, root, tmp_path):
    (plain := tmp_path / "plain").mkdir()
    with pytest.raises(Invalid, match="needs a git repository"):
        await prepare(plain, root / "t_1", "t_1")
    git(plain, "init", "-q")
    with pytest.raises(Invalid, match="no commit yet"):
        await prepare(plain, root / "t_1", "t_1")
    (root / "t_1").mkdir()
    with pytest.raises(Conflict, match="Move it away"):
        await prepare(repo, root / "t_1", "t_1")


async def test_nothing_in_the_folder_runs_a_program(repo, root, tmp_path):
    script = tmp_path / "script"
    script.write_text(f"#!/bin/sh\necho $0 >> {tmp_path}/ran\ncat\n")
    script.chmod(0o755)
    for hook in ("post-checkout", "reference-transaction", "post-index-change", "post-merge"):
        (repo / ".git/hooks" / hook).symlink_to(script)
    git(repo, "config", "filter.own.clean", str(script))
    folder = (await prepare(repo, root / "t_1", "t_1")).folder
    (nested := folder / "nested").mkdir()
    git(nested, "init", "-q")
    commit(nested, ".gitattributes", "* filter=own\n")
    quiet = ("-c", f"core.hooksPath={os.devnull}")
    git(folder, *quiet, "update-index", "--add", "nested")
    git(folder, *quiet, "commit", "-qm", "Link the nested repository")
    (nested / ".gitattributes").write_text("* filter=own\n\n")
    git(nested, "config", "core.fsmonitor", str(script))
    git(nested, "config", "filter.own.clean", str(script))
    (folder / ".git").write_text(f"gitdir: {nested}/.git\n")
    (folder / ".gitattributes").write_text("*.txt filter=own\n")
    (folder / "new.txt").write_text("work\n")
    assert "nested/.git/" in await finish(folder)
    await merge(root, "t_1")
    assert not (tmp_path / "ran").exists()
    assert git(repo, "show", "coterie/t_1:new.txt") == "work"
    assert (nested / ".git").exists()


async def test_commits_off_the_branch_and_odd_changes_are_kept(repo, root):
    folder = (await prepare(repo, root / "t_1", "t_1")).folder
    git(folder, "checkout", "-q", "--detach")
    commit(folder, "mine.txt", "x")
    detached = git(folder, "rev-parse", "HEAD")
    (folder / "src").rename(folder / "lib")
    (folder / "src").symlink_to("lib")
    await finish(folder)
    assert detached in git(repo, "rev-list", "coterie/t_1")
    files = git(repo, "ls-tree", "-r", "--name-only", "coterie/t_1").split()
    assert files == [".gitignore", "lib/a.txt", "mine.txt", "src"]


@pytest.mark.parametrize("how", ["exit 128", "kill -9 $PPID; exit 1"], ids=["fails", "killed"])
async def test_no_git_step_can_lose_work(repo, root, tmp_path, how):
    """The fault follows the first use of each git command, one a round."""
    shim = tmp_path / "bin/git"
    shim.parent.mkdir()
    shim.write_text(
        f'#!/bin/sh\n{need_program("git")} "$@"; status=$?\n'
        f"[ -e {tmp_path}/seen-$1 ] && exit $status\ntouch {tmp_path}/seen-$1; {how}\n"
    )
    shim.chmod(0o755)
    program = f"""
import asyncio, pathlib
from coterie.tools.worktrees import finish, prepare
folder = pathlib.Path({str(root / "t_1")!r})
asyncio.run(prepare(pathlib.Path({str(repo)!r}), folder, "t_1"))
with open(folder / "new.txt", "a") as file: file.write("x")
print(end="x", flush=True)
asyncio.run(finish(folder))
"""
    env = {**os.environ, "PATH": f"{shim.parent}:{os.environ['PATH']}"}
    written = ""
    for _ in range(20):
        run = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True)
        written += run.stdout.decode()
        if run.returncode == 0:
            break
    assert run.returncode == 0, run.stderr
    assert len(written) > 4
    assert git(repo, "show", "coterie/t_1:new.txt") == written


async def test_merge_refuses_a_dirty_tree_then_succeeds(repo, root):
    await worked(repo, root)
    assert [(b.name, b.state) for b in await branches(root)] == [("coterie/t_1", "unmerged")]
    (repo / "src/a.txt").write_text("dirty\n")
    with pytest.raises(Conflict, match="uncommitted"):
        await merge(root, "t_1")
    git(repo, "commit", "-qam", "mine")
    await merge(root, "coterie/t_1")
    assert (repo / "new.txt").read_text() == "work\n"
    assert await branches(root) == []


async def test_a_conflict_changes_nothing_and_discard_needs_force(repo, root):
    await worked(repo, root, "src/a.txt")
    commit(repo, "src/a.txt", "mine\n")
    with pytest.raises(Conflict, match=r"conflicts in src/a\.txt"):
        await merge(root, "t_1")
    assert git(repo, "status", "--porcelain") == ""
    with pytest.raises(Conflict, match="not merged"):
        await discard(root, "t_1")
    await discard(root, "t_1", force=True)
    assert git(repo, "branch") == "* main"
    with pytest.raises(NotFound):
        await discard(root, "t_1")


async def test_ignored_files_keep_the_folder(repo, root):
    assert "result.log" in await worked(repo, root, "result.log")
    with pytest.raises(Conflict, match=r"result\.log"):
        await discard(root, "t_1")
    assert (root / "t_1/result.log").exists()


async def test_listing_runs_no_git_for_each_task_that_changed_nothing(repo, root, monkeypatch):
    await worked(repo, root)
    started, real = [], asyncio.create_subprocess_exec

    async def cost():
        started.clear()
        assert [branch.task_id for branch in await branches(root)] == ["t_1"]
        return len(started)

    monkeypatch.setattr(
        asyncio, "create_subprocess_exec", lambda *a, **k: started.append(a) or real(*a, **k)
    )
    before = await cost()
    for name in ("t_2", "t_3", "t_4"):
        await finish((await prepare(repo, root / name, name)).folder)
    assert await cost() == before
