"""Real work in a real repository, in the sandbox, on default settings."""

import io
import os
import shlex
import sys
import zipfile

import pytest

from coterie.actions.control import retry, stop
from coterie.tasks.settling import cancel
from coterie.tools.worktrees import merge
from coterie.tools.worktrees.state import load
from tests.engine.scripts import (
    answer_to,
    asked,
    crash,
    delegate,
    kinds,
    need_sandbox,
    play,
    shell,
    write,
)
from tests.fakes.provider import Gate, HttpError, Reply
from tests.support.local_tools import git, make_repository, put
from tests.support.sites import answer, serving
from tests.support.team import eventually

# The environment's own link is out of the sandbox's sight when the checkout is under /tmp.
PYTHON = shlex.quote(os.path.realpath(sys.executable))


@pytest.fixture
def in_worktree(start):
    need_sandbox()

    async def in_worktree(*child):
        team = await start(play({"Go": [delegate("Child", worktree=True)], "Child": child}))
        make_repository(team.workspace)
        return team

    return in_worktree


async def child_of(team, task_id):
    return (await team.tree(task_id))[1].id


async def finished(team, child):
    async def probe():
        worktree = await load(team.core.home.worktrees / child)
        return worktree.finished and not worktree.folder.exists()

    await eventually(probe)


def wheel():
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr("tiny.py", "ANSWER = 42\n")
        info = "tiny-1.0.dist-info"
        archive.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{info}/RECORD", "")
    return data.getvalue()


async def test_a_default_agent_edits_installs_tests_and_commits_without_a_question(start):
    need_sandbox()
    name = "tiny-1.0-py3-none-any.whl"
    pages = {"/tiny/": f'<a href="/{name}">{name}</a>', f"/{name}": answer(wheel())}
    async with serving(pages) as index:
        pip = f"PIP_CONFIG_FILE=/dev/null {PYTHON} -m pip --isolated --disable-pip-version-check"
        steps = [
            write("check.py", "import tiny\nassert tiny.ANSWER == 42\n"),
            shell(f"{pip} install -t /tmp/lib -i {index.url()} tiny"),
            shell(f"PYTHONPATH=/tmp/lib {PYTHON} check.py && git add . && git commit -m Checked"),
        ]
        team = await start(play({"Go": steps}), network={"allow_private": [index.address]})
        make_repository(team.workspace)
        text = await answer_to(team, "Go")
    assert git(team.workspace, "log", "-1", "--format=%s") == "Checked", text
    assert await kinds(team) == ["message", "reply"]


async def test_a_sub_agent_tests_and_commits_on_its_own_branch(in_worktree):
    team = await in_worktree(
        write("check.py", "assert open('second').read()"),
        shell(f"{PYTHON} check.py && git add . && git commit -qm Tested"),
        write("loose"),
        "done",
    )
    put(team.workspace / "second")
    git(team.workspace, "add", ".")
    git(team.workspace, "commit", "-m", "Second")
    put(team.workspace / "unsaved")
    head = git(team.workspace, "rev-parse", "HEAD")
    task = await team.ask("Go")
    branch = f"coterie/{await child_of(team, task.id)}"
    assert all(part in task.outcome.text for part in (branch, head[:12], "loose", "out: unsaved"))
    assert git(team.workspace, "log", "-1", "--format=%s %P", f"{branch}~") == f"Tested {head}"
    assert git(team.workspace, "status", "--porcelain") == "?? unsaved"
    assert await kinds(team) == ["message", "reply"]


async def test_with_no_repository_the_child_fails_and_shares_no_folder(start):
    need_sandbox()
    team = await start(play({"Go": [delegate("Child", worktree=True)], "Child": [write("x")]}))
    assert "needs a git repository" in await answer_to(team, "Go")
    assert not asked(team, "Child") and not list(team.workspace.iterdir())


async def test_a_failed_childs_work_is_committed_and_no_change_leaves_no_branch(in_worktree):
    team = await in_worktree(write("half"), HttpError(400))
    task = await team.ask("Go")
    assert "[failed: error]" in task.outcome.text and "half" in task.outcome.text
    assert git(team.workspace, "show", f"coterie/{await child_of(team, task.id)}:half") == "text"
    team = await in_worktree("nothing to do")
    assert "not kept" in await answer_to(team, "Go")
    assert git(team.workspace, "branch", "--list", "coterie/*") == ""


async def test_a_crash_in_mid_worktree_loses_nothing(in_worktree):
    gate = Gate()
    team = await in_worktree(write("before"), Reply(calls=[write("after")], hold=gate))
    task_id = await team.say("Go")
    await gate.reached()
    await crash(team)
    gate.release()
    await team.settled(task_id)
    files = git(
        team.workspace, "ls-tree", "--name-only", f"coterie/{await child_of(team, task_id)}"
    )
    assert files.split() == ["README.md", "after", "before"]


@pytest.mark.parametrize("heard", [True, False], ids=["running", "as-the-process-died"])
async def test_a_stopped_childs_work_is_committed_and_can_be_merged(in_worktree, heard):
    gate = Gate()
    team = await in_worktree(write("half"), Reply("done", hold=gate))
    task_id = await team.say("Go")
    await gate.reached()
    child = await child_of(team, task_id)
    if heard:
        await stop(team.core, task_id)
    else:
        await team.app.worker.stop()
        team.core.feed.close()
        await team.core.engine.write(lambda tx: cancel(tx, task_id, "Stopped."))
        await crash(team)
    await finished(team, child)
    await merge(team.core.home.worktrees, child)
    assert (team.workspace / "half").exists()


async def test_a_retry_straight_after_a_stop_goes_on_from_the_work_so_far(in_worktree):
    gate = Gate()
    team = await in_worktree(write("half"), Reply(calls=[shell("cp half whole")], hold=gate))
    task_id = await team.say("Go")
    await gate.reached()
    child = await child_of(team, task_id)
    await stop(team.core, task_id)
    await retry(team.core, child)
    gate.release()
    await team.settled(child)
    assert git(team.workspace, "show", f"coterie/{child}:whole") == "text"
