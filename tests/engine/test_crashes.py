"""A fan-out gives one answer wherever the process dies, and repeats no finished step."""

import asyncio
import contextlib
import itertools
from collections import Counter

import pytest

from coterie.actions.approvals import decide
from coterie.actions.control import retry
from coterie.domain.entries import Assistant
from coterie.domain.errors import Unavailable
from coterie.domain.transcript import UNKNOWN
from coterie.tasks.leases import MAX_CRASHES
from coterie.tasks.rows import select_tasks
from coterie.tasks.sessions import entries_of
from tests.engine.scripts import (
    Fuse,
    asked,
    crash,
    delegate,
    echo,
    kinds,
    need_sandbox,
    play,
    position,
    shell,
    value,
)
from tests.fakes.provider import Gate, HttpError, Reply, call
from tests.support.server import serving, wait_for
from tests.support.team import eventually, running

BRIEFS = ("Survey", "Read a", "Read b", "Mark", "Aside", "[Report")
MARK = call("edit_file", path="log", old="END", new="x END")  # Twice would leave two marks.


def mark_once(seen):
    """What a careful model does: after an unknown outcome, it looks before it repeats."""
    last = "".join(seen.results)
    if last == UNKNOWN:
        return call("read_file", path="log")
    return MARK if not last or ("END" in last and "x END" not in last) else "marked"


FAN_OUT = play(
    {
        "Survey": [[delegate("Read a", agent="explore"), delegate("Read b"), delegate("Mark")]],
        "Read a": [call("read_file", path="a"), lambda seen: "A" * ("apples" in echo(seen))],
        "Read b": [call("read_file", path="b"), lambda seen: "B" * ("beans" in echo(seen))],
        "Mark": [mark_once] * 5,
    }
)
APPROVAL = play({"Survey": [mark_once] * 5})
BACKGROUND = play(
    {
        "Survey": [delegate("Mark", background=True), "started"],
        "Mark": [mark_once] * 5,
        "[Report": [lambda seen: seen.last_user.split("\n")[1]],
    }
)
STORIES = {  # The script, the lead's permission, the replies and the agents' tasks.
    "fan-out": (FAN_OUT, "workspace", ["A | B | marked"], 4),
    "approval": (APPROVAL, "ask", ["marked"], 1),
    "background": (BACKGROUND, "workspace", ["started", "marked"], 3),
}


async def act_as_the_person(team):
    """Says it and approves what is asked. Both can be repeated, as any client would."""
    await team.say("Survey", key="once")
    while await value(team, "SELECT count(*) FROM tasks WHERE settled_at IS NULL"):
        for item in await team.inbox():
            await decide(team.core, item.id, True)
        await asyncio.sleep(0.002)


def finished_steps(db):
    return Counter(
        next(brief for brief in BRIEFS if task.brief.startswith(brief))
        for task in select_tasks(db, "session_id IS NOT NULL")
        for _, entry in entries_of(db, task)
        if isinstance(entry, Assistant)
    )


async def die_and_recover(team, at, commits):
    """The steps that were stored when it died, or None if the work needed fewer writes."""
    fuse = Fuse(team.core.db, at, commits)
    person = asyncio.create_task(act_as_the_person(team))
    dying = asyncio.create_task(fuse.blown.wait())
    await asyncio.wait([person, dying], timeout=60, return_when="FIRST_COMPLETED")
    assert person.done() or dying.done()
    for task in (person, dying):
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError, Unavailable):
            await task
    if not fuse.blown.is_set():
        return None
    stored = await team.core.db.read(finished_steps)
    await team.restart()
    await asyncio.wait_for(act_as_the_person(team), 60)
    return stored


@pytest.mark.timeout(900)  # About 30 whole runs in one test, and each has its own time limits.
@pytest.mark.parametrize("commits", [False, True], ids=["before-commit", "after-commit"])
@pytest.mark.parametrize("story", STORIES)
async def test_a_crash_at_any_commit_ends_in_the_same_state(tmp_path, storage, story, commits):
    script, permission, replies, tasks = STORIES[story]
    for at in itertools.count(1):
        folder = tmp_path / str(at)
        folder.mkdir()
        agents = {"lead": {"permission": permission}}
        async with running(folder, script, agents=agents, **storage()) as team:
            for name, text in {"a": "apples", "b": "beans", "log": "END"}.items():
                (team.workspace / name).write_text(text)
            stored = await die_and_recover(team, at, commits)
            posts = await team.posts()
            assert [post.text for post in posts if post.kind == "reply"] == replies, at
            assert [post.kind for post in posts].count("message") == 1, at
            assert (team.workspace / "log").read_text() == "x END", at
            assert await value(team, "SELECT count(*) FROM tasks WHERE status <> 'done'") == 0, at
            agents_tasks = "SELECT count(*) FROM tasks WHERE session_id IS NOT NULL"
            assert await value(team, agents_tasks) == tasks, at
            steps = await team.core.db.read(finished_steps)
            assert await value(team, "SELECT count(*) FROM usage") >= steps.total(), at
            if stored is None:
                break
            calls = Counter(position(seen, BRIEFS) for seen in team.fake.requests)
            repeated = [key for key, times in calls.items() if times > 1]
            assert all(step >= stored[brief] for brief, step in repeated), at
    assert at > 6


async def test_three_children_end_apart_and_the_parent_wakes_once_with_all(start):
    second, third = Gate(), Gate()
    team = await start(
        play(
            {
                "Go": [[delegate("One"), delegate("Two"), delegate("Three")]],
                "One": [HttpError(400, "No such luck")],
                "Two": [Reply("second", hold=second)],
                "Three": [Reply("third", hold=third)],
            }
        )
    )
    task_id = await team.say("Go")
    settled = "SELECT count(*) = ? FROM tasks WHERE settled_at IS NOT NULL"
    await eventually(lambda: value(team, settled, 1))
    await crash(team)
    second.release()
    await eventually(lambda: value(team, settled, 2))
    await team.restart()
    third.release()
    failure, *answers = (await team.settled(task_id)).outcome.text.split(" | ")
    assert failure.startswith("[failed: error]") and "No such luck" in failure
    assert answers == ["second", "third"]
    assert len(asked(team, "Go")) == 2


async def test_a_task_that_kills_every_process_is_parked_and_its_requester_told(start):
    gate = Gate()
    team = await start(play({"Go": [delegate("Poison")], "Poison": [Reply("ok", hold=gate)]}))
    task_id = await team.say("Go")
    await team.until(task_id, "waiting")
    for run in range(1, MAX_CRASHES + 1):
        await gate.reached(run)
        await crash(team)
    assert "[failed: crashed]" in (await team.settled(task_id)).outcome.text
    child = (await team.tree(task_id))[1]
    assert len(child.runs) == MAX_CRASHES
    gate.release()
    await retry(team.core, child.id)
    assert (await team.settled(child.id)).status == "done"


async def test_clean_restarts_never_park_a_task(start):
    gate = Gate()
    team = await start(lambda seen: Reply("ok", hold=gate))
    task_id = await team.say("Go")
    for run in range(1, MAX_CRASHES + 2):
        await gate.reached(run)
        await team.restart()
    gate.release()
    assert (await team.settled(task_id)).status == "done"


async def test_finished_work_outlasts_storage_that_is_away_for_a_while(start):
    gate = Gate()
    team = await start(lambda seen: Reply("ok", hold=gate))
    task_id = await team.say("Go")
    await gate.reached()
    fuse = Fuse(team.core.db)
    gate.release()
    await fuse.blown.wait()
    del team.core.db.write
    assert (await team.settled(task_id)).outcome.text == "ok"
    assert len(team.fake.requests) == 1
    assert await kinds(team) == ["message", "reply"]


@pytest.mark.parametrize(("signal", "ending"), [("kill", "crashed"), ("stop", "handed_back")])
def test_a_real_server_dies_in_a_fan_out_and_answers_once(tmp_path, storage, signal, ending):
    need_sandbox()
    gate = Gate()
    script = play(
        {
            "Go": [[*(delegate(f"Slow {n}") for n in range(4)), delegate("Run")]],
            "Slow": [call("glob", pattern="*"), Reply("slow", hold=gate)],
            "Run": [shell("echo x >> log; sleep 600")],
        }
    )
    with serving(tmp_path, script, **storage()) as server:
        task_id = server.say("Go")
        gate.wait(4)
        log = server.workspace / "log"
        wait_for(lambda: log.exists() and log.read_text())
        first_steps = [seen for seen in server.fake.requests if not seen.results]
        getattr(server, signal)()
        gate.release()
        server.start()
        task = server.settled(task_id)
        assert task["result"] == " | ".join([*["slow"] * 4, UNKNOWN])
        assert log.read_text() == "x\n"
        assert [seen for seen in server.fake.requests if not seen.results] == first_steps
        assert len(server.get("/api/chat/main/messages")["messages"]) == 2
        runs = server.get(f"/api/tasks/{task['children'][0]}")["runs"]
        assert [run["ending"] for run in runs] == [ending, "answered"]
