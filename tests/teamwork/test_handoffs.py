import pytest

from coterie.actions import approvals, control
from coterie.actions.projects import update_project
from tests.fakes.provider import Gate, HttpError, Reply, call
from tests.support.projects import hand, who
from tests.support.team import eventually

RING = {"lead": "builder", "builder": "reviewer", "reviewer": "lead"}


@pytest.mark.parametrize("max_runs", [1, 4])
async def test_the_asker_resumes_once_with_every_answer(room, max_runs):
    def script(seen):
        if who(seen) == "lead":
            if "thanks" in seen.last_user or seen.results:
                return f"Report on {len(seen.results)}"
            return hand("builder", "@Reviewer:style", "reviewer")
        if who(seen) == "reviewer" and "@reviewer:style" not in seen.system:
            return HttpError(400)
        return f"answer of {who(seen)}"

    async with room(script, max_runs=max_runs) as room:
        (task,) = await room.ask("@lead the-goal")
        lead, *others = await room.team.tree(task.id)
        assert (lead.result, len(lead.runs)) == ("Report on 3", 2)
        assert [other.status for other in others] == ["done", "done", "failed"]
        handoffs = [(m.author, m.text) for m in await room.messages("handoff")]
        assert handoffs[1] == ("lead", "@reviewer:style Do it")
        outcomes = await room.messages("reply", "error")
        assert [m.author for m in outcomes][3:] == ["lead"]
        heard = room.heard("builder")
        assert "the-goal" in heard
        assert "handoff from lead" in heard
        await room.ask("@lead thanks")
        assert room.heard("lead").count("answer of builder") == 1
        assert "Do it" not in room.heard("lead")


async def test_a_handoff_and_a_mention_share_the_roles_session(room):
    def script(seen):
        return hand("builder") if who(seen) == "lead" and not seen.results else "ok"

    async with room(script) as room:
        await room.ask("@builder remember-me")
        await room.ask("@lead go")
        first, second = (seen for seen in room.team.fake.requests if who(seen) == "builder")
        assert (second.system, second.messages[:1]) == (first.system, first.messages)


@pytest.mark.parametrize("retried", [True, False])
async def test_an_answer_that_a_stopped_asker_never_read_reaches_its_role_once(room, retried):
    gate = Gate()

    def script(seen):
        if who(seen) == "lead":
            return "Report" if len(seen.messages) > 1 else hand("builder", "reviewer")
        return Reply(f"answer of {who(seen)}", hold=gate if who(seen) == "reviewer" else None)

    async with room(script) as room:
        (task,) = (await room.post("@lead go")).tasks
        await eventually(lambda: room.messages("reply"))
        await room.team.until(task, "waiting")
        await control.stop(room.core, task)
        if retried:
            await control.retry(room.core, task)
        for _ in "12":
            await room.ask("@lead and now?")
        assert room.heard("lead").count("answer of builder") == 1


async def test_sub_agents_take_no_run_of_the_project_and_cannot_hand_off(room):
    gate = Gate()

    def script(seen):
        if "You are a sub-agent" in seen.system:
            return Reply("part", hold=gate)
        return "ok" if seen.results else Reply(calls=[call("delegate", task=t) for t in "abc"])

    async with room(script, max_runs=1) as room:
        await room.post("@lead go")
        await gate.reached(3)
        gate.release()
        lead, child = room.team.fake.requests[:2]
        assert {"handoff", "team"} <= set(lead.tools)
        assert not {"handoff", "team"} & set(child.tools)


async def test_the_tools_need_a_project_thread_and_the_delegate_toolset(room):
    async with room(agents={"lead": {}, "solo": {"toolsets": ["core"]}}) as room:
        await room.team.ask("In a chat")
        await room.ask("@solo in a thread")
        assert [{"handoff", "team"} & set(s.tools) for s in room.team.fake.requests] == [set()] * 2


@pytest.mark.parametrize(
    ("lead", "writes"),
    [
        ({"permission": "read-only"}, False),
        ({"permission": "read-only", "delegates_to": ["builder"]}, True),
    ],
)
async def test_a_handoff_widens_authority_only_by_name(room, lead, writes):
    def script(seen):
        if seen.results:
            return "ok"
        if who(seen) == "lead":
            return hand("builder")
        return Reply(calls=[call("write_file", path="a.txt", content="a")])

    async with room(script, agents={"lead": lead, "builder": {"workspace": "/nowhere"}}) as room:
        await room.ask("@lead go")
        assert (room.team.workspace / "a.txt").exists() == writes


async def test_the_butler_has_the_default_agents_model_and_permission(room):
    def script(seen):
        if seen.results:
            return seen.results[0]
        return Reply(calls=[call("team")])

    agents = {"lead": {"permission": "ask", "model": "local/big"}, "root": {"permission": "full"}}
    async with room(script, agents=agents, butler={"enabled": True}) as room:
        (task,) = await room.ask("Who is here?")
        assert "- root (permission ask)" in task.outcome.text
        assert "@butler running" in task.outcome.text
        assert room.team.fake.requests[0].model == "big"


async def test_linked_folders_are_writable_through_a_handoff(room, tmp_path):
    (linked := tmp_path / "docs").mkdir()

    def script(seen):
        write = Reply(calls=[call("write_file", path=str(linked / "a"), content="a")])
        return "ok" if seen.results else hand("builder") if who(seen) == "lead" else write

    async with room(script) as room:
        await update_project(room.core, "Shop", linked=[str(linked)])
        await room.ask("@lead go")
        assert (linked / "a").read_text() == "a"


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"agent": "bilder"}, "Did you mean 'builder'?"),
        ({"agent": "old"}, "archived"),
        ({"agent": "lead"}, "You are @lead"),
        ({"agent": "reviewer"}, "not in your delegates_to"),
        ({"agent": "builder", "role": "a/b"}, "short name"),
        ({"agent": "builder", "task": " "}, "empty"),
    ],
)
async def test_a_bad_handoff_says_why(room, arguments, error):
    def script(seen):
        return seen.results[0] if seen.results else hand(arguments["agent"], **rest)

    rest = {name: value for name, value in arguments.items() if name != "agent"}
    agents = {"lead": {"delegates_to": ["builder"]}, "builder": {}, "reviewer": {}}
    async with room(script, agents=agents | {"old": {"archived": True}}) as room:
        (task,) = await room.ask("@lead go")
        assert error in task.outcome.text
        assert len(await room.team.tree(task.id)) == 1


async def test_a_handoff_back_to_a_waiting_role_is_a_cycle(room):
    def script(seen):
        return seen.results[0] if seen.results else hand(RING[who(seen)])

    async with room(script, max_runs=1) as room:
        (task,) = await room.ask("@lead go")
        assert "cycle: @lead is waiting on you" in task.outcome.text
        assert len(await room.team.tree(task.id)) == 3


async def test_two_roles_that_hand_off_to_each_other_at_once_both_finish(room):
    gate = Gate()

    def script(seen):
        if "swap" in seen.last_user and len(seen.messages) == 1:
            other = "builder" if who(seen) == "lead" else "lead"
            return Reply(calls=hand(other).calls, hold=gate)
        return "ok"

    async with room(script) as room:
        tasks = (await room.post("@lead @builder swap")).tasks
        await gate.reached(2)
        gate.release()
        assert [(await room.team.settled(task)).status for task in tasks] == ["done"] * 2


@pytest.mark.parametrize(
    ("reply", "limit", "tasks"),
    [
        (
            lambda seen, n: hand("builder", task=f"Job {n}") if who(seen) == "lead" else "ok",
            "tasks",
            100,
        ),
        (lambda seen, n: hand(RING[who(seen)], role=f"r{n}"), "depth", 7),
    ],
    ids=["always handing off", "a ring of three under ever new roles"],
)
async def test_runaway_handoffs_stop_at_the_default_limits_with_one_notice(
    room, reply, limit, tasks
):
    async with room(lambda seen: reply(seen, len(room.team.fake.requests))) as room:
        (task,) = (await room.post("@lead go")).tasks
        await eventually(room.team.inbox)
        await room.team.idle()
        await room.team.restart()
        await room.team.idle()
        calls = len(room.team.fake.requests)
        (notice,) = await room.messages("approval")
        assert f"limits.{limit}" in notice.text
        assert len(await room.messages("handoff")) == tasks - 1
        await approvals.decide(room.core, notice.tasks[0], False)
        assert all(each.status.settled for each in await room.team.tree(task))
        assert len(room.team.fake.requests) == calls


async def test_a_slow_ring_of_three_that_never_gives_up_ends(room):
    """Each lap comes after the last one has unwound, so it is never deep and never a repeat."""

    def script(seen):
        lap = len(room.team.fake.requests)
        if who(seen) != "lead" and seen.results:
            return f"Over to @{RING[who(seen)]} {lap}"
        return hand(RING[who(seen)], task=f"Lap {lap}")

    async with room(script, limits={"tasks": 12}) as room:
        await room.post("@lead go")
        await eventually(room.team.inbox)
        await room.team.idle()
        assert len(await room.messages("approval")) == 1
        assert len(await room.messages("handoff")) == 11
