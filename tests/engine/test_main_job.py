"""A lead answers, fans out, and stays reachable while it waits."""

import pytest

from coterie.actions.approvals import decide
from coterie.domain.transcript import PENDING
from tests.fakes.provider import Gate, Reply, call
from tests.support.team import eventually, running


def fan_out(gate=None):
    def script(seen):
        if "sub-agent" in seen.system:
            if seen.results:
                return Reply(f"found {seen.results[0]}", hold=gate)
            return Reply(calls=[call("read_file", path=seen.last_user)])
        if seen.last_user.startswith("Survey") and not seen.results:
            files = [f"{n}.txt" for n in range(5)]
            return Reply(calls=[call("delegate", task=file, agent="explore") for file in files])
        return (
            "Hello"
            if seen.last_user.startswith("Hi")
            else f"Summary of {seen.results or seen.last_user}"
        )

    return script


def write_files(workspace):
    for n in range(5):
        (workspace / f"{n}.txt").write_text(f"fact-{n}")


@pytest.mark.parametrize("wire", ["openai", "anthropic", "responses"])
async def test_five_sub_agents_work_at_once_and_the_lead_sums_up(tmp_path, wire):
    gate = Gate()
    async with running(tmp_path, fan_out(gate), wire=wire) as team:
        write_files(team.workspace)
        task_id = await team.say("Survey the files")
        await gate.reached(5)
        assert (await team.until(task_id, "waiting")).waiting_on == "children"
        gate.release()
        task = await team.settled(task_id)
        assert all(f"fact-{n}" in task.outcome.text for n in range(5))
        assert [post.kind for post in await team.posts()] == ["message", "reply"]
        assert len(team.fake.requests) == 12


async def test_a_message_during_a_wait_is_answered_and_the_results_follow(tmp_path):
    gate = Gate()
    async with running(tmp_path, fan_out(gate)) as team:
        write_files(team.workspace)
        survey = await team.say("Survey the files")
        await gate.reached(5)
        assert (await team.ask("Hi")).outcome.text == "Hello"
        assert str(team.fake.requests[-1].body).count(PENDING) == 5
        gate.release()
        assert (await team.settled(survey)).status == "done"
        assert all(f"fact-{n}" in str(team.fake.requests[-1].body) for n in range(5))


async def test_an_approved_call_runs_once_across_a_restart(tmp_path):
    def script(seen):
        return "Written" if seen.results else Reply(calls=[call("shell", command="echo x >> log")])

    async with running(tmp_path, script, agents={"lead": {"permission": "ask"}}) as team:
        task_id = await team.say("Write")
        (item,) = await eventually(team.inbox)
        await team.restart()
        await decide(team.core, item.id, True)
        await decide(team.core, item.id, True)
        assert (await team.settled(task_id)).outcome.text == "Written"
        assert (team.workspace / "log").read_text() == "x\n"
