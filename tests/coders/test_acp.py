"""An ACP agent as a member, and through it what all coding agents share."""

import contextlib
import json
import sys
from pathlib import Path

import pytest

from coterie.actions.approvals import decide
from coterie.actions.control import steer
from coterie.coders.readiness import coding_agents
from coterie.tools.sandbox.wrapping import sandbox_problem
from tests.fakes.provider import Gate, Reply
from tests.support.team import eventually, running

AGENT = str(Path(__file__).parents[1] / "fakes/acp_agent.py")


@pytest.fixture
def member(tmp_path, scratch_home):
    if sandbox_problem():
        pytest.skip("missing program: bwrap")

    @contextlib.asynccontextmanager
    async def start(*plan, script=lambda seen: "ok", **program):
        (scratch_home / "plan").write_text(json.dumps(plan))
        agents = {"lead": {"model": "acp/small", "instructions": "Be brief."}, "native": {}}
        programs = {"small": {"command": sys.executable, "args": [AGENT]} | program}
        async with running(tmp_path, script, agents=agents, acp_agents=programs) as team:
            yield team

    return start


def prompts(home):
    (session,) = home.glob("*.session")
    return [json.loads(line) for line in session.read_text().splitlines()]


async def test_it_asks_is_confined_and_its_web_reads_taint(member, scratch_home, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "s3cret-0123456789abcdef")
    peek = [
        "act",
        "execute",
        {"command": "{ cat $COTERIE_HOME/token ../home/token; env; } >> seen"},
    ]
    fetch = ["act", "fetch", {"url": "http://127.0.0.1/page", "command": "echo a page"}]
    plan = [
        [peek],
        [peek, ["spend", 700, 0.25], peek],
        [fetch, ["spend", 900, 0.75], ["say", "Done"]],
    ]
    async with member(*plan) as team:
        task_id = await team.say("Look")
        for approve in (True, False):
            (item,) = await eventually(team.inbox)
            await team.until(task_id, "waiting")
            assert (team.workspace / "seen").exists() != approve
            await decide(team.core, item.id, approve)
        outcome = (await team.settled(task_id)).outcome
        assert (outcome.report(), outcome.tainted) == ("Done", True)
        seen = (team.workspace / "seen").read_text()
        assert seen.count("\nPATH=") == 1 and "s3cret" not in seen
        assert (team.home / "token").read_text().strip() not in seen
        first, second, third = prompts(scratch_home)
        assert "Be brief." in first and "Be brief." not in second
        assert "exactly this call" in second and "Declined" in third
        usage = await team.core.db.read(
            lambda db: db.rows("SELECT input, usd FROM usage WHERE usd > 0")
        )
        assert [tuple(row) for row in usage] == [(700, 0.25), (900, 0.5)]


async def test_team_tools_need_the_runs_key_and_a_wait_blocks_no_message(member, scratch_home):
    gate, request = Gate(), {"task": "Count", "agent": "native"}
    plan = [
        [["team", "delegate", request, "0" * 64], ["team", "delegate", request]],
        [["say", "Hello"]],
        [["say", "Seven"]],
    ]
    async with member(*plan, script=lambda seen: Reply("seven", hold=gate)) as team:
        task_id = await team.say("Ask around")
        assert (await team.until(task_id, "waiting")).waiting_on == "children"
        said = await team.core.db.read(
            lambda db: db.column("SELECT body FROM entries WHERE type = 'assistant'")
        )
        assert "Shut out." in said[0] and "'delegate'" in said[1] and "'shell'" not in said[1]
        assert (await team.ask("Hi")).outcome.report() == "Hello"
        gate.release()
        assert (await team.settled(task_id)).outcome.report() == "Seven"
        assert len(team.fake.requests) == 1
        _, second, third = prompts(scratch_home)
        assert second.startswith("Hi") and third.endswith("\nseven") and "Hi" not in third


async def test_steering_a_lost_session_and_failures(member, scratch_home):
    plan = [[["idle"]], [["say", "Tabs"]], [["say", "Half"], ["crash"]], []]
    async with member(*plan) as team:
        task_id = await team.say("Format")
        await eventually((team.workspace / "idle").exists)
        await steer(team.core, task_id, "Use tabs")
        assert (await team.settled(task_id)).outcome.report() == "Tabs"
        assert prompts(scratch_home)[1] == "Use tabs"

        next(scratch_home.glob("*.session")).unlink()
        crashed = (await team.ask("More")).outcome
        assert (crashed.ending, crashed.text) == ("error", "Half") and "cheese" in crashed.error
        (retold,) = prompts(scratch_home)
        assert all(part in retold for part in ("Be brief.", "Format", "Use tabs", "Tabs", "More"))
        assert (await team.ask("Once more")).outcome.ending == "empty"


async def test_steering_that_cuts_a_remark_short_is_the_last_thing_it_hears(member, scratch_home):
    async with member([["say", "Using spaces"], ["idle"]], [["say", "Tabs"]]) as team:
        task_id = await team.say("Format")
        await eventually((team.workspace / "idle").exists)
        await steer(team.core, task_id, "Use tabs")
        assert (await team.settled(task_id)).outcome.report() == "Tabs"
        second = prompts(scratch_home)[1]
        assert second.endswith("Use tabs") and second.count("Use tabs") == 1


async def test_a_context_size_that_it_reports_again_is_not_charged_again(member):
    async with member([["spend", 700, 0], ["spend", 700, 0.25], ["say", "Done"]]) as team:
        await team.ask("Hi")
        sums = await team.core.db.read(lambda db: db.row("SELECT sum(input), sum(usd) FROM usage"))
        assert tuple(sums) == (700, 0.25)


@pytest.mark.parametrize(
    ("program", "why"),
    [
        ({"command": "no-such-agent"}, "no program `no-such-agent`"),
        ({"mode": "x"}, "has: auto, ask"),
    ],
)
async def test_a_wrong_entry_says_what_to_do(member, program, why):
    async with member(**program) as team:
        assert why in (await team.ask("Hi")).outcome.error
        (found,) = await coding_agents(team.core.settings, only_used=True)
        assert bool(found.problem) == ("command" in program)


@pytest.mark.parametrize("trusted", [False, True])
async def test_it_does_not_start_among_a_repositorys_hooks_unless_trusted(member, trusted):
    async with member([["say", "One"]], [["say", "Two"]], trust_workspace=trusted) as team:
        settings = team.workspace / ".gemini/settings.json"
        settings.parent.mkdir()
        settings.touch()
        assert (await team.ask("Hi")).outcome.text == "One"
        settings.write_text('{"hooks": {}}')
        outcome = (await team.ask("Again")).outcome
        assert outcome.text == "Two" if trusted else f"may load {settings}" in outcome.error


@pytest.mark.parametrize(("command", "taints"), [("echo a", False), ("echo http://a.test", True)])
async def test_a_command_that_names_a_url_taints(member, command, taints):
    act = ["act", "execute", {"command": command}]
    async with member([act], [act, ["say", "Done"]]) as team:
        task_id = await team.say("Run")
        (item,) = await eventually(team.inbox)
        await decide(team.core, item.id, True)
        outcome = (await team.settled(task_id)).outcome
        assert (outcome.text, outcome.tainted) == ("Done", taints)
