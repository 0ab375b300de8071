"""Outcomes, stopping, retrying, steering, leases and slots."""

import asyncio
import os
import subprocess

import pytest

from coterie.actions.control import retry, steer, stop
from coterie.domain.entries import User
from coterie.domain.errors import Conflict, Invalid, LeaseLost, Overloaded
from coterie.domain.tasks import Ending, Outcome, Reason, Request, Wait
from coterie.domain.transcript import MAX_FAILING_REPEATS, PENDING, UNKNOWN, Progress, Transcript
from coterie.tasks.opening import open_task
from coterie.tasks.waiting import wait
from coterie.worker.journal import RunJournal
from tests.engine.scripts import (
    answer_to,
    asked,
    crash,
    delegate,
    kinds,
    need_sandbox,
    one_item,
    play,
    shell,
    value,
)
from tests.fakes.provider import Gate, HttpError, Reply, call, in_order
from tests.support.clock import FakeClock
from tests.support.outside import need_program
from tests.support.team import Team, eventually

NUMBER = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


@pytest.mark.parametrize(
    ("replies", "options", "report"),
    [
        ([Reply("so far", [call("glob", pattern="*")]), HttpError(400, "Refused")], {}, "error"),
        ([Reply("so far", [call("glob", pattern=str(n))]) for n in range(9)], {}, "turn_limit"),
        ([Reply("so far", [call("glob", pattern="*")]), ""], {}, "empty"),
        (["so far"] * 9, {"output_schema": NUMBER}, "schema_mismatch"),
        ([Reply("so far", [call("read_file", path="absent")])] * 9, {}, "repeating"),
    ],
    ids=lambda part: part if isinstance(part, str) else "",
)
async def test_a_childs_failure_reaches_the_parent_as_what_it_is(start, replies, options, report):
    script = play({"Go": [delegate("Child", **options)], "Child": replies})
    team = await start(script, agents={"lead": {"max_turns": MAX_FAILING_REPEATS + 1}})
    text = await answer_to(team, "Go")
    assert text.startswith(f"[failed: {report}]")
    assert text.endswith("Partial output:\nso far")


async def test_a_cut_off_answer_is_continued_but_not_for_ever(start):
    team = await start(in_order(Reply("one ", truncated=True), "two", Reply("x", truncated=True)))
    assert await answer_to(team, "Go") == "one two"
    assert "output limit" in (await team.ask("Again")).outcome.error


async def test_a_repeated_key_is_one_message_and_one_answer(start):
    team = await start()
    ids = await asyncio.gather(*(team.say("Hi", key="k") for _ in range(5)))
    await team.settled(ids[0])
    await team.restart()
    assert {*ids, await team.say("Hi", key="k")} == {ids[0]}
    assert await kinds(team) == ["message", "reply"]


async def test_messages_in_one_session_are_answered_once_each_in_order(start):
    team = await start(lambda seen: seen.last_user.split()[0])
    for n in range(30):
        last = await team.say(str(n))
        await asyncio.sleep(n % 7 / 1000)  # Some land just as a run ends.
    await team.settled(last)
    replies = [post.text for post in await team.posts() if post.kind == "reply"]
    assert replies == [str(n) for n in range(30)]
    assert len(team.fake.requests) == 30


async def test_interleaved_threads_each_get_their_own_answer(start):
    gate = Gate()
    fan = [lambda seen: [delegate(f"Child {seen.last_user[3]}")] * 2]
    team = await start(play({"Go": fan, "Child": [lambda seen: Reply(seen.last_user, hold=gate)]}))
    ids = [await team.say(f"Go {name}", f"web:{name}") for name in "ab"]
    await gate.reached(4)
    gate.release()
    for name, task_id in zip("ab", ids, strict=True):
        await team.settled(task_id)
        assert (await team.posts(f"web:{name}"))[-1].text == f"Child {name} | Child {name}"


async def test_bad_input_and_overload_are_refused_with_nothing_stored(start):
    gate = Gate()
    team = await start(lambda seen: Reply("ok", hold=gate), workers={"max_queued": 1})
    for text in (" \n", "\ud800", "x" * (4 * 2**20 + 1)):
        with pytest.raises(Invalid):
            await team.say(text)
    await team.say("Runs")
    await gate.reached()
    await team.say("Queues")
    with pytest.raises(Overloaded, match="max_queued"):
        await team.say("Too many")
    assert [post.text for post in await team.posts()] == ["Runs", "Queues"]
    assert await team.say("/stop") == "Stopped 2 tasks."


async def test_a_stop_in_a_fan_out_ends_every_process_and_nothing_revives(start):
    need_sandbox()
    need_program("ps")
    gate, sleep = Gate(), f"sleep 600.{os.getpid()}"
    script = play(
        {
            "Go": [[delegate("Run"), delegate("Later", background=True), *[delegate("Slow")] * 6]],
            "Run": [shell(sleep)],
            "Slow": [Reply("late", hold=gate)],
            "Later": [Reply("late", hold=gate)],
        }
    )

    def sleeping():
        return sleep in subprocess.check_output(["ps", "-eo", "args"], text=True).splitlines()

    team = await start(script)
    task_id = await team.say("Go")
    await gate.reached(4)
    await eventually(sleeping)
    await stop(team.core, task_id)
    await eventually(lambda: not sleeping() and not team.app.worker.running)
    calls = len(team.fake.requests)
    gate.release()
    await crash(team)
    await team.app.worker.tick()
    assert [task.status for task in await team.tree(task_id)] == ["cancelled"] * 9
    assert len(team.fake.requests) == calls == 6
    assert await kinds(team) == ["message", "error"]


async def test_a_retry_goes_on_from_the_last_step_and_is_told_of_an_unfinished_effect(start):
    need_sandbox()
    team = await start(play({"Go": [shell("echo x >> log; sleep 600"), "done"]}))
    task_id = await team.say("Go")
    with pytest.raises(Conflict):
        await retry(team.core, task_id)
    log = team.workspace / "log"
    await eventually(lambda: log.exists() and log.read_text())
    await stop(team.core, task_id)
    await retry(team.core, task_id)
    assert (await team.settled(task_id)).outcome.text == "done"
    assert team.fake.requests[-1].results == [UNKNOWN]
    assert log.read_text() == "x\n"
    assert await kinds(team) == ["message", "error", "reply"]


async def test_a_retry_is_given_the_results_that_had_come_before_the_stop(start):
    fan = [delegate("Quick"), delegate("Slow")]
    scenes = {"Go": [fan, "done"], "Quick": ["found"], "Slow": [Reply("late", hold=Gate())]}
    team = await start(play(scenes))
    task_id = await team.say("Go")
    await team.until(task_id, "waiting")
    await team.settled((await team.tree(task_id))[1].id)
    await stop(team.core, task_id)
    await retry(team.core, task_id)
    await team.settled(task_id)
    notes = [text for text in team.fake.requests[-1].user_texts if "did finish" in text]
    assert [note.split("\n")[1] for note in notes] == ["found"]


async def test_stopping_one_waiting_task_leaves_anothers_calls_pending(start):
    gate = Gate()
    scenes = {"First": [delegate("Slow")], "Second": [delegate("Slow")]}
    team = await start(play({**scenes, "Slow": [Reply("found", hold=gate)]}))
    first = await team.say("First")
    await team.until(first, "waiting")
    second = await team.say("Second")
    await team.until(second, "waiting")
    await stop(team.core, first)
    gate.release()
    await team.settled(second)
    assert team.fake.requests[-1].last_user.endswith("found")
    assert team.fake.requests[-1].results == [PENDING]


@pytest.mark.parametrize("last_reply", ["first", HttpError(400, "Refused")], ids=["done", "failed"])
async def test_steering_that_lands_as_a_run_ends_is_acted_on_once(start, last_reply):
    gate = Gate()

    async def script(seen):
        await gate.enter()
        return "steered" if seen.last_user.endswith("Also this") else last_reply

    team = await start(script)
    task_id = await team.say("Go")
    await gate.reached()
    await steer(team.core, task_id, "Also this", key="k")
    await steer(team.core, task_id, "Also this", key="k")
    gate.release()
    assert (await team.settled(task_id)).outcome.text == "steered"
    assert team.fake.requests[-1].raw.count(b"Also this") == 1
    assert await kinds(team) == ["message", "steer", "reply"]


async def test_steering_a_finished_task_continues_it(start):
    team = await start(play({"Go": ["first"], "More": ["second"]}))
    task = await team.ask("Go")
    await steer(team.core, task.id, "More")
    assert (await team.settled(task.id)).outcome.text == "second"


async def test_steering_an_executor_that_takes_none_does_not_loop(start):
    gate = Gate()
    team = await start(lambda seen: Reply("ok", hold=gate if "Summarize" in seen.system else None))
    await team.ask("Hi")
    task_id = await team.say("/compact")
    await gate.reached()
    await steer(team.core, task_id, "Keep the names")
    gate.release()
    assert (await team.settled(task_id)).epoch == 1


async def test_a_stale_runs_write_is_refused(start):
    gate = Gate()
    team = await start(lambda seen: Reply("fresh", hold=gate))
    task_id = await team.say("Go")
    old = await team.until(task_id, "running")
    await crash(team)
    stale = RunJournal(team.core, old, Transcript(50), Progress())
    stale.record(User("stale"))
    with pytest.raises(LeaseLost):
        await stale.finish(Outcome(Ending.ANSWERED, "stale"), lambda stored: None)
    gate.release()
    assert (await team.settled(task_id)).outcome.text == "fresh"
    assert not await value(team, "SELECT count(*) FROM entries WHERE seq = 50")


async def test_a_long_call_keeps_its_lease_and_a_hung_worker_loses_it(start):
    clock, gate = FakeClock(), Gate()
    team = await start(lambda seen: Reply("ok", hold=gate), clock=clock)
    task_id = await team.say("Go")
    await gate.reached()
    rival = Team(team.home.parent, team.fake, team.environ, FakeClock(clock.time))
    await team.core.db.write(lambda tx: None)  # Opening blocks the loop that both share here.
    await rival.start()
    try:
        for _ in range(5):
            clock.advance(15)
            await team.app.worker.tick()
            rival.clock.advance(15)
            await rival.app.worker.tick()
        assert (await team.task(task_id)).epoch == 1
        rival.clock.advance(60)  # For the first worker no time passes, so it renews nothing.
        await gate.reached(2)
        gate.release()
        assert (await team.settled(task_id)).epoch == 2
        assert await kinds(team) == ["message", "reply"]
    finally:
        await rival.stop()


async def test_waiting_on_a_person_for_days_costs_no_call_and_no_slot(start):
    clock = FakeClock()
    script = play({"Go": [call("ask", question="Which?")], "Other": ["fine"]})
    team = await start(script, clock=clock, workers={"concurrency": 1})
    task_id = await team.say("Go")
    await team.until(task_id, "waiting")
    for restart in (team.restart, lambda: crash(team)):
        clock.advance(30 * 86_400)
        await restart()
    assert await answer_to(team, "Other", address="web:other") == "fine"
    assert (await one_item(team)).text == "Which?"
    task = await team.task(task_id)
    assert (task.waiting_on, task.epoch, len(asked(team, "Go"))) == ("person", 1, 1)


@pytest.mark.parametrize(("children", "slots", "most"), [(200, 4, 4), (3, 1, 1), (12, 256, 5)])
async def test_many_children_pass_through_few_slots(start, children, slots, most):
    gate = Gate()
    fan = [delegate(f"Child {n}") for n in range(children)]
    script = play({"Go": [fan], "Child": [lambda seen: Reply(seen.last_user[6:], hold=gate)]})
    team = await start(script, workers={"concurrency": slots}, limits={"tasks": 500})
    task_id = await team.say("Go")
    await gate.reached(most)
    await team.until(task_id, "waiting")
    await team.app.worker.tick()
    assert await value(team, "SELECT count(*) FROM tasks WHERE status = 'running'") == most
    gate.release()
    assert (await team.settled(task_id)).outcome.text == " | ".join(map(str, range(children)))


async def test_a_spent_quota_waits_says_why_and_continues_from_the_last_step(start):
    clock = FakeClock()
    limited = HttpError(429, "Quota spent", {"retry-after": 5 * 3600})
    script = in_order(Reply(calls=[call("glob", pattern="*")]), limited, "done")
    team = await start(script, clock=clock)
    task_id = await team.say("Go")
    task = await team.until(task_id, "waiting")
    assert task.waiting_on == "quota" and "Quota spent" in task.waiting_detail
    clock.advance(4 * 3600)
    await crash(team)
    assert (await team.task(task_id)).status == "waiting"
    clock.advance(3601)
    assert (await team.settled(task_id)).outcome.text == "done"
    assert team.fake.requests[2].body["messages"] == team.fake.requests[1].body["messages"]
    assert await kinds(team) == ["message", "notice", "reply"]


async def test_a_cycle_of_waits_is_refused(start):
    team = await start()

    def cycle(tx):
        request = Request(to="person:owner", brief="?", kind="question")
        first, second = (open_task(tx, key, request, "lead") for key in "ab")
        wait(tx, first.id, Wait(Reason.CHILDREN, on=(second.id,)))
        wait(tx, second.id, Wait(Reason.CHILDREN, on=(first.id,)))

    with pytest.raises(Conflict, match="already waits"):
        await team.core.engine.write(cycle)
    assert await team.inbox() == []


async def test_a_commit_callback_that_breaks_holds_up_no_work(start, caplog):
    team = await start()
    team.core.engine.observers.append(lambda tx, task: tx.after(lambda committed: 1 / 0))
    assert (await asyncio.wait_for(team.ask("Hi"), 10)).outcome.text == "ok"
    assert "ZeroDivisionError" in caplog.text


async def test_a_workspace_is_found_anew_once_a_link_leads_to_it(start, tmp_path):
    (workspace := tmp_path / "code/shop").mkdir(parents=True)
    (workspace / "note.txt").write_text("The note")

    def script(seen):
        if seen.messages[-1].role == "tool":
            return seen.messages[-1].text
        return Reply(calls=[call("read_file", path="note.txt")])

    clock = FakeClock()
    team = await start(script, clock=clock, agents={"lead": {"workspace": str(workspace)}})
    assert "The note" in (await asyncio.wait_for(team.ask("Read"), 10)).outcome.text
    workspace.parent.symlink_to(workspace.parent.rename(tmp_path / "elsewhere"))
    clock.advance(1)
    assert "The note" in (await asyncio.wait_for(team.ask("Read"), 10)).outcome.text
