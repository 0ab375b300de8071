"""Every option of `delegate`, whose permission holds, and agent files."""

import json

import pytest

from coterie.worker.acceptance import MAX_CORRECTIONS
from tests.engine.scripts import answer_to, asked, crash, delegate, kinds, play, write
from tests.fakes.provider import Gate, HttpError, Reply, call
from tests.support.local_tools import put
from tests.support.sites import serving
from tests.support.team import eventually

NUMBER = {
    "$defs": {"n": {"type": "integer", "minimum": 1}},
    "type": "object",
    "properties": {"n": {"$ref": "#/$defs/n"}},
    "required": ["n"],
}


def delegating(*child, **options):
    return play({"Go": [delegate("Child", **options)], "Child": child})


async def test_a_child_sees_its_brief_alone_and_cannot_delegate(start):
    team = await start(delegating(delegate("Deeper")))
    assert "There is no tool 'delegate'" in await answer_to(team, "Go with private context")
    assert b"private context" not in asked(team, "Child")[0].raw


async def test_the_model_is_tried_first_and_then_the_agents_chain(start):
    child = [lambda seen: HttpError(404) if seen.model == "small" else "done"]
    team = await start(delegating(*child, model="local/small"))
    assert await answer_to(team, "Go") == "done"
    assert [seen.model for seen in asked(team, "Child")] == ["small", "m"]


async def test_toolsets_narrow_the_child(start):
    team = await start(delegating(write("note"), toolsets=["skills"]))
    assert "There is no tool 'write_file'" in await answer_to(team, "Go")


@pytest.mark.parametrize(
    ("options", "refusal"),
    [
        ({"toolsets": ["browser"]}, "must be a subset of yours"),
        ({"agent": "explor"}, "Did you mean 'explore'?"),
        ({"agent": "other"}, "not in your delegates_to"),
        ({"model": "nowhere/m"}, "leave `model` out"),
        ({"model": "claude-code"}, "you may not"),
        ({"output_schema": {"type": "wrong"}}, "not valid JSON Schema"),
        ({"output_schema": {"description": "x" * 100_001}}, "over 100,000 bytes"),
        ({"colour": "red"}, "This tool takes"),
    ],
    ids=lambda part: part if isinstance(part, str) else "",
)
async def test_a_bad_option_is_refused_before_any_child_starts(start, options, refusal):
    agents = {"lead": {"delegates_to": [], "toolsets": ["delegate"]}, "other": {}}
    team = await start(delegating(**options), agents=agents)
    task = await team.ask("Go")
    assert refusal in task.outcome.text
    assert len(await team.tree(task.id)) == 1


async def test_a_remote_ref_is_refused_and_not_fetched(start):
    async with serving({"/": "{}"}) as site:
        team = await start(delegating(output_schema={"$ref": site.url()}))
        assert "not valid JSON Schema" in await answer_to(team, "Go")
        assert site.seen == []


async def test_a_mismatch_goes_back_with_its_errors_and_the_parent_gets_just_json(start):
    replies = ["It is 3", '{"n": 0}', 'Here:\n```json\n{"n": 3}\n```']
    team = await start(delegating(*replies, output_schema=NUMBER))
    assert json.loads(await answer_to(team, "Go")) == {"n": 3}
    brief, first, second = asked(team, "Child")[-1].user_texts
    assert "$defs" in brief and "not JSON" in first and "/n: 0 is less than" in second


@pytest.mark.parametrize("wrong", ["{}", "[" * 400 + "]" * 400, "[" * 20_000], ids=len)
async def test_corrections_are_bounded(start, wrong):
    team = await start(delegating(*[wrong] * 9, output_schema=NUMBER))
    assert (await answer_to(team, "Go")).startswith("[failed: schema_mismatch]")
    assert len(asked(team, "Child")) == 1 + MAX_CORRECTIONS


def lists_of_lists(hops, ways):
    """Each level of a value is reached through `hops` references, with `ways` choices at each."""
    steps = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * ways} for n in range(hops)}
    steps[str(hops)] = {"type": "array", "items": {"$ref": "#"}}
    return {"$ref": "#/$defs/0", "$defs": steps}


@pytest.mark.parametrize(
    ("hops", "ways", "depth", "feedback"),
    [
        (0, 1, 20_000, "nests over 200 levels"),
        (1_000, 1, 200, "cannot be checked"),
        (60, 2, 1, "cannot be checked"),
    ],
)
async def test_no_schema_or_answer_hangs_or_ends_the_server(
    start, monkeypatch, hops, ways, depth, feedback
):
    monkeypatch.setattr("coterie.worker.acceptance.MATCH_SECONDS", 1)
    replies = ["[" * depth + "]" * depth, "prose", "prose"]
    team = await start(delegating(*replies, output_schema=lists_of_lists(hops, ways)))
    assert (await answer_to(team, "Go")).startswith("[failed: schema_mismatch]")
    assert feedback in asked(team, "Child")[-1].user_texts[1]


@pytest.mark.parametrize(
    ("lead", "named", "theirs", "writes"),
    [
        ("read-only", False, "full", []),
        ("workspace", False, "full", ["in"]),
        ("full", False, "read-only", []),
        ("read-only", True, "workspace", ["in"]),
        ("workspace", True, "full", ["in", "out"]),
    ],
)
async def test_asking_widens_nothing_unless_delegates_to_names_the_agent(
    start, tmp_path, lead, named, theirs, writes
):
    own = put(tmp_path / "theirs" / "README").parent
    agents = {
        "lead": {"permission": lead, "delegates_to": ["other"] if named else None},
        "other": {"permission": theirs, "workspace": str(own), "instructions": "Be other."},
    }
    team = await start(delegating([write("in"), write("../out")], agent="other"), agents=agents)
    await answer_to(team, "Go")
    assert [path.name for path in (own / "in", tmp_path / "out") if path.exists()] == writes
    assert "Be other." in asked(team, "Child")[0].system


async def test_explore_is_read_only_even_under_full(start):
    script = delegating(write("note"), agent="explore")
    team = await start(script, agents={"lead": {"permission": "full"}})
    assert "You are read-only" in await answer_to(team, "Go")


@pytest.mark.parametrize(
    ("agent", "config", "can_answer", "refused"),
    [
        ("general", {}, True, True),
        (None, {}, True, True),
        ("explore", {}, True, False),
        ("general", {"approvals": "ask"}, True, False),
        ("general", {"approvals": "ask"}, False, True),
    ],
)
async def test_under_ask_an_editor_that_nobody_could_approve_is_refused(
    start, agent, config, can_answer, refused
):
    agents = {"lead": {"permission": "ask"}}
    team = await start(delegating("done", agent=agent), agents=agents, subagents=config)
    text = await answer_to(team, "Go", can_answer=can_answer)
    assert ("nobody could approve" in text, text == "done") == (refused, not refused)


async def test_an_agent_file_applies_without_a_restart_and_only_narrows(start):
    script = delegating(write("note"), call("glob", pattern="a"), agent="critic")
    team = await start(script, subagents={"models": {"haiku": "local/small"}})
    assert "There is no agent 'critic'" in await answer_to(team, "Go")
    file = put(
        team.workspace / ".claude/agents/deep/critic.md",
        "---\ndescription: Finds fault\ntools: Read, Glob, Task\nmodel: haiku\nmaxTurns: 2\n"
        "permissionMode: bypassPermissions\n---\nBe harsh.",
    )

    async def listed():
        await team.ask("Hi")
        return b"Finds fault" in team.fake.requests[-1].raw

    await eventually(listed)
    task = await team.ask("Go")
    assert task.outcome.text.startswith("[failed: turn_limit]")
    seen = asked(team, "Child")[0]
    assert (seen.model, seen.tools) == ("small", ["glob", "read_file"])
    assert "Be harsh." in seen.system and not (team.workspace / "note").exists()
    assert (await team.tree(task.id))[1].source == str(file)
    direct = await team.ask("Hi", "cli:x", agent="critic", origin=str(team.workspace))
    assert direct.assignee == "critic" and "Be harsh." in team.fake.requests[-1].system


async def test_built_in_sub_agents_run_on_the_sub_agent_model(start):
    fan = [delegate("Child", agent="explore"), delegate("Copy")]
    team = await start(play({"Go": [fan]}), subagents={"model": "local/small"})
    await team.ask("Go")
    assert [asked(team, brief)[0].model for brief in ("Child", "Copy")] == ["small", "m"]


@pytest.mark.parametrize(
    ("ending", "report"), [("found it", "found it"), (HttpError(400), "[failed: error]")], ids=str
)
async def test_a_background_report_gives_one_turn_in_the_original_chat(start, ending, report):
    gate = Gate()

    async def script(seen):
        if "You are a sub-agent" in seen.system:
            await gate.enter()
        return delegating(ending, background=True)(seen)

    team = await start(script)
    assert "Started as" in await answer_to(team, "Go", address="web:here")
    await crash(team)
    gate.release()
    await team.idle()
    assert await kinds(team, "web:here") == ["message", "reply", "reply"]
    assert report in (await team.posts("web:here"))[-1].text


async def test_a_childs_long_report_arrives_as_an_excerpt(start):
    team = await start(delegating(Reply("x" * 100_000)))
    text = await answer_to(team, "Go")
    assert len(text) <= 30_000 and "read_output(" in text


@pytest.mark.parametrize("toolsets", [None, ["core"]])
async def test_an_agent_files_skills_are_loaded_for_it(start, toolsets):
    team = await start(delegating("Done", agent="shipper", toolsets=toolsets))
    put(team.home / "skills/deploy/SKILL.md", "---\ndescription: Ships\n---\nTag, then push.")
    put(team.workspace / ".claude/agents/shipper.md", "---\nskills:\n  - deploy\n---\nShip.")
    await answer_to(team, "Go")
    system = asked(team, "Child")[0].system
    assert ("Tag, then push." in system) == (toolsets is None)
