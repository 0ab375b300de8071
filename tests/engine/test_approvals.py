"""Modes, approvals, questions and reviewers, through the runner."""

import re
from functools import partial

import pytest

from coterie.actions.approvals import answer, decide, forget_rule
from coterie.actions.control import steer, stop
from coterie.config.edit import Set, edit
from coterie.domain.approvals import Approval
from coterie.domain.errors import Conflict, Invalid
from coterie.domain.tasks import OWNER, Ending, Outcome, Reason, Request, Spec, Wait
from coterie.queries.inbox import saved_rules
from coterie.tasks.opening import open_task
from coterie.tasks.settling import cancel, settle
from coterie.tasks.waiting import wait
from coterie.tools.shell import proxy
from coterie.tools.web.guard import AddressGuard
from tests.engine.scripts import (
    answer_to,
    crash,
    delegate,
    need_sandbox,
    one_item,
    play,
    shell,
    write,
)
from tests.fakes.provider import Gate, HttpError, Reply, call
from tests.support.outside import need_program
from tests.support.sites import serving
from tests.support.team import eventually

ASKS = {"lead": {"permission": "ask"}}
WRITES = play({"Go": [write("note")], "Twice": [write("note", "1"), write("note", "2")]})


@pytest.mark.parametrize(
    ("permission", "written"),
    [("read-only", []), ("ask", []), ("workspace", ["in"]), ("full", ["in", "out"])],
)
async def test_with_nobody_to_ask_a_mode_does_only_what_needs_no_approval(
    start, permission, written
):
    script = play({"Go": [[write("in"), write("../out"), write("../home/config.yaml")]]})
    team = await start(script, agents={"lead": {"permission": permission}})
    text = await answer_to(team, "Go", can_answer=False)
    paths = (team.workspace / "in", team.workspace.parent / "out")
    assert [path.name for path in paths if path.exists()] == written
    assert text.count("Denied") == 3 - len(written)
    assert ("write_file" in team.fake.requests[0].tools) == (permission != "read-only")
    assert "ask" not in team.fake.requests[0].tools


async def test_ask_kill_restart_approve_twice_runs_the_stored_call_once(start):
    script = play({"Go": [call("edit_file", path="log", old="END", new="x END")]})
    team = await start(script, agents=ASKS)
    (team.workspace / "log").write_text("END\n")
    task_id = await team.say("Go")
    item = await one_item(team)
    assert all(part in item.text for part in ("lead asks", "`ask`", "-END", "+x END"))
    await crash(team)
    await decide(team.core, item.id, True)
    await team.settled(task_id)
    await decide(team.core, item.id, True)
    with pytest.raises(Conflict):
        await decide(team.core, item.id, False)
    assert (team.workspace / "log").read_text() == "x END\n"
    assert len(team.fake.requests) == 2


async def test_only_a_decision_resolves_an_approval(start):
    team = await start(WRITES, agents=ASKS)
    task_id = await team.say("Go")
    item = await one_item(team)
    for word in ("approve", "yes"):
        await answer_to(team, word)
    await steer(team.core, task_id, "approve")
    with pytest.raises(Invalid):
        await answer(team.core, item.id, "approve")
    with pytest.raises(Conflict):
        await steer(team.core, item.id, "approve")
    with pytest.raises(Invalid):
        await decide(team.core, task_id, True)
    assert await team.inbox() == [item]
    assert not (team.workspace / "note").exists()
    await decide(team.core, item.id, True)
    await team.settled(task_id)
    assert (team.workspace / "note").exists()
    assert "[Outcome of the pending write_file call" in team.fake.requests[-1].user_texts[-2]


async def test_a_decline_carries_its_note_and_a_stop_withdraws_the_approval(start):
    team = await start(WRITES, agents=ASKS)
    task_id = await team.say("Go")
    await decide(team.core, (await one_item(team)).id, False, note="Not there")
    assert (await team.settled(task_id)).outcome.text == "Declined. Not there"
    task_id = await team.say("Go")
    item = await one_item(team)
    await stop(team.core, task_id)
    with pytest.raises(Conflict, match="no longer open"):
        await decide(team.core, item.id, True)
    assert not (team.workspace / "note").exists()


async def test_no_call_overtakes_one_that_waits_for_approval(start):
    team = await start(play({"Go": [[write("../out", "new"), write("in")]]}))
    task_id = await team.say("Go")
    await team.until(task_id, "waiting")
    assert not (team.workspace / "in").exists()
    await decide(team.core, (await one_item(team)).id, True)
    await team.settled(task_id)
    assert (team.workspace / "in").exists()


@pytest.mark.parametrize(("scope", "questions"), [("once", 4), ("request", 2), ("always", 1)])
async def test_how_long_an_approval_lasts(start, scope, questions):
    team = await start(WRITES, agents=ASKS)
    for _ in range(2):
        task_id = await team.say("Twice")
        while not (await team.task(task_id)).status.settled:
            await team.idle()
            for item in await team.inbox():
                await decide(team.core, item.id, True, scope)
    assert [post.kind for post in await team.posts()].count("approval") == questions
    rules = await team.core.db.read(saved_rules)
    assert [rule.rule for rule in rules] == [f"write:{team.workspace}/note"] * (scope == "always")
    for rule in rules:
        await forget_rule(team.core, rule.id)
    await team.until(await team.say("Go"), "waiting")


async def test_a_protected_file_is_allowed_once_only(start):
    team = await start(play({"Go": [write(".claude/agents/x.md")]}))
    await team.say("Go")
    item = await one_item(team)
    with pytest.raises(Invalid, match="only be allowed once"):
        await decide(team.core, item.id, True, "always")
    assert await team.inbox() == [item]


async def test_always_for_a_host_edits_allow_hosts(start):
    async with serving({"/": "<p>Hello</p>"}) as site:
        script = play({"Go": [call("web_fetch", url=site.url())]})
        team = await start(script, agents=ASKS, network={"allow_private": [site.address]})
        task_id = await team.say("Go")
        item = await one_item(team)
        assert site.seen == []
        await decide(team.core, item.id, True, "always")
        assert "Hello" in (await team.settled(task_id)).outcome.text
        await team.restart()
        assert team.core.config.network.allow_hosts == ("127.0.0.1",)
        assert "Hello" in await answer_to(team, "Go")


async def test_a_wildcard_that_a_model_wrote_never_enters_allow_hosts(start):
    team = await start()
    spec = Spec(agent="lead", approval=Approval(rules=("host:*.invalid",), reason="", preview=""))
    request = Request(to=OWNER, brief="?", kind="approval", spec=spec)
    item = await team.core.engine.write(lambda tx: open_task(tx, "k", request, "lead"))
    await decide(team.core, item.id, True, "always")
    assert team.core.config.network.allow_hosts == ()


async def test_a_lowered_permission_beats_an_approval_and_applies_mid_run(start):
    gate = Gate()
    script = play({"Go": [write("note")], "Slow": [Reply(calls=[write("note")], hold=gate)]})
    team = await start(script, agents={**ASKS, "free": {}})
    tasks = [await team.say("Go"), await team.say("Slow", "web:other", agent="free")]
    item = await one_item(team)
    await gate.reached()
    lowered = (Set(("agents", name, "permission"), "read-only") for name in ("lead", "free"))
    await edit(team.core.settings, *lowered)
    gate.release()
    await decide(team.core, item.id, True)
    for task_id in tasks:
        assert "read-only" in (await team.settled(task_id)).outcome.text
    assert not (team.workspace / "note").exists()


async def test_a_question_survives_a_crash_and_takes_text(start):
    team = await start(play({"Go": [call("ask", question="Which?", options=["red", "blue"])]}))
    task_id = await team.say("Go")
    item = await one_item(team)
    assert (item.kind, item.options) == ("question", ("red", "blue"))
    await crash(team)
    with pytest.raises(Invalid):
        await decide(team.core, item.id, True)
    await answer(team.core, item.id, "green")
    assert (await team.settled(task_id)).outcome.text == "green"


def reviewed(verdict, script=WRITES):
    return lambda seen: verdict if seen.model == "judge" else script(seen)


def with_reviewer(approvals):
    return {"lead": {"permission": "ask", "approvals": approvals, "reviewer_model": "local/judge"}}


@pytest.mark.parametrize("approvals", ["reviewer", "reviewer_then_human"])
@pytest.mark.parametrize(
    ("verdict", "meaning"),
    [
        ("**Allow**\nIt is the task.", "allow"),
        ("deny: needless", "deny"),
        ("unsure", "unsure"),
        ("I would not allow this", "unsure"),
        ("Allow?\nI do not think so.", "unsure"),
        ("allow or deny, hard to say", "unsure"),
        (HttpError(400), "unsure"),
    ],
    ids=str,
)
async def test_a_reviewer_decides_only_when_it_is_plain(start, approvals, verdict, meaning):
    team = await start(reviewed(verdict), agents=with_reviewer(approvals))
    task_id = await team.say("Go")
    await team.idle()
    escalates = meaning == "unsure" and approvals == "reviewer_then_human"
    assert len(await team.inbox()) == escalates
    if escalates:
        await crash(team)
        await decide(team.core, (await one_item(team)).id, True)
    await team.settled(task_id)
    assert (team.workspace / "note").exists() == (meaning == "allow" or escalates)
    assert [seen.model for seen in team.fake.requests] == ["m", "judge", "m"]


async def test_a_reviewer_never_decides_for_a_tainted_task(start):
    team = await start(reviewed("allow"), agents=with_reviewer("reviewer"))
    await team.say("Go", tainted=True)
    assert (await one_item(team)).tainted
    assert [seen.model for seen in team.fake.requests] == ["m"]


LEAVES = play({"Go": [delegate("Child")], "Child": [write("../out")]})


async def test_a_sub_agent_is_denied_with_a_reason_that_it_can_act_on(start):
    team = await start(LEAVES)
    text = await answer_to(team, "Go")
    assert "a sub-agent cannot ask" in text and "say in your answer" in text
    assert not {"ask", "delegate"} & set(team.fake.requests[1].tools)


async def test_a_sub_agents_approval_can_pass_to_the_person_or_a_reviewer(start):
    team = await start(LEAVES, subagents={"approvals": "ask"})
    task_id = await team.say("Go")
    await decide(team.core, (await one_item(team)).id, True)
    await team.settled(task_id)
    assert (team.workspace.parent / "out").exists()

    team = await start(reviewed("allow", LEAVES), agents=with_reviewer("reviewer"))
    await answer_to(team, "Go")
    assert (team.workspace.parent / "out").exists()


async def test_a_command_that_leaves_the_sandbox_shows_itself_whole(start):
    need_sandbox()
    command = "echo '```'; echo hidden"
    team = await start(play({"Go": [shell(command, unsandboxed=True)]}))
    task_id = await team.say("Go")
    item = await one_item(team)
    assert item.text.endswith(f"\n````\n{command}\n````")
    await decide(team.core, item.id, True)
    assert (await team.settled(task_id)).outcome.text == "```\nhidden"


async def test_an_approved_call_does_not_wait_for_the_rest_of_its_reply(start):
    gate = Gate()
    calls = [delegate("Child"), write("../first"), write("../second")]
    team = await start(play({"Go": [calls], "Child": [Reply("late", hold=gate)]}))
    task_id = await team.say("Go")
    await team.until(task_id, "waiting")
    for item in sorted(await team.inbox(), key=lambda item: item.seq):
        await decide(team.core, item.id, True)
        await eventually((team.workspace.parent / re.findall("first|second", item.text)[0]).exists)
    gate.release()
    assert (await team.settled(task_id)).outcome.text.startswith("late | Wrote")
    assert len(team.fake.requests) == 3


async def test_an_approval_given_as_the_run_ends_is_not_slept_through(start):
    team = await start()
    approval = Approval(rules=(), reason="", preview="")
    request = Request(
        to=OWNER, brief="?", kind="approval", spec=Spec(agent="lead", approval=approval)
    )

    def race(tx):
        task, *asked = (open_task(tx, key, request, "lead") for key in "abc")
        settle(tx, asked[0].id, Outcome(Ending.ANSWERED))
        status = wait(tx, task.id, Wait(Reason.PERSON, on=tuple(each.id for each in asked))).status
        cancel(tx, task.id, "Over")
        return status

    assert await team.core.engine.write(race) == "queued"


@pytest.mark.parametrize("permission", ["workspace", "ask"])
@pytest.mark.parametrize(
    ("answer", "asks"), [("once", 4), ("request", 2), ("always", 1), ("decline", 4)]
)
async def test_a_commands_new_host_is_an_approval(start, monkeypatch, permission, answer, asks):
    async def lookup(host, port):
        return ["127.0.0.1"]

    need_sandbox()
    need_program("curl")
    monkeypatch.setattr(proxy, "AddressGuard", partial(AddressGuard, lookup=lookup))
    async with serving({"/": "Hello"}) as site:
        fetch = shell(f"echo tried; curl -sf http://docs.test:{site.port}/")
        team = await start(
            play({"Go": [fetch, fetch]}),
            agents={"lead": {"permission": permission}},
            network={"allow_private": [site.address]},
        )
        hosts = 0
        for _ in range(2):
            task_id = await team.say("Go")
            while not (task := await team.task(task_id)).status.settled:
                await team.idle()
                for item in await team.inbox():
                    if "tried to reach docs.test" not in item.text:
                        await decide(team.core, item.id, True)
                        continue
                    if not hosts:
                        await crash(team)
                    hosts += 1
                    yes = answer != "decline"
                    await decide(team.core, item.id, yes, answer if yes else "once")
    assert hosts == asks and len(site.seen) == 4 * yes and task.tainted == yes
    assert task.outcome.text == ("tried\nHello" if yes else "tried\n[Exit code 22.]\nDeclined.")
    assert team.core.config.network.allow_hosts == ("docs.test",) * (answer == "always")
