"""Chat commands."""

import pytest

from coterie.actions.commands import HELP
from coterie.config.edit import Remove, edit
from coterie.domain.errors import Forbidden
from tests.engine.scripts import answer_to, delegate, kinds, play
from tests.fakes.provider import Gate, Reply

AGENTS = {"lead": {"description": "Plans."}, "coder": {"description": "Codes."}}


async def test_listings_call_no_model(start):
    team = await start(agents=AGENTS)
    assert await team.say("/agents") == "- lead (answers here): Plans.\n- coder: Codes."
    listed = await team.say(" /HELP ")
    assert all(command in listed for command in HELP)
    assert "lead answers here on local/m" in await team.say("/status")
    assert await team.say("/stop") == "Nothing is running."
    assert await team.say("/subagents") == "No sub-agent is at work."
    assert team.fake.requests == []


@pytest.mark.parametrize("text", ["/etc/hosts is odd", "/new ideas please", "/stop\nnot really"])
async def test_other_text_with_a_slash_is_a_message(start, text):
    assert await answer_to(await start(), text) == "ok"


async def test_the_chosen_agent_is_stored_and_starts_afresh(start):
    team = await start(agents=AGENTS)
    await team.ask("One")
    assert "Did you mean 'coder'?" in await team.say("/agent codr")
    await team.say("/agent @Coder")
    await team.restart()
    assert (await team.ask("Two", agent="lead")).assignee == "coder"
    assert (await team.ask("Elsewhere", "web:other")).assignee == "lead"
    await team.say("/agent default")
    assert (await team.ask("Three")).assignee == "lead"
    assert [len(seen.messages) for seen in team.fake.requests] == [1] * 4


async def test_a_removed_agent_leaves_its_chats_to_the_default(start):
    team = await start(agents=AGENTS)
    await team.say("/agent coder")
    await edit(team.core.settings, Remove(("agents", "coder")))
    assert (await team.ask("Hi")).assignee == "lead"


async def test_a_limited_author_can_reach_no_other_agent(start):
    team = await start(agents=AGENTS)
    assert "There is no agent" in await team.say("/agent coder", agents=["lead"])
    await team.say("/agent coder")
    with pytest.raises(Forbidden):
        await team.say("Hi", agents=["lead"])


async def test_a_replayed_new_does_not_start_afresh_again(start):
    team = await start()
    await team.ask("One")
    reply = await team.say("/new", key="k")
    await team.ask("Two")
    assert await team.say("/new", key="k") == reply
    await team.ask("Three")
    assert [len(seen.user_texts) for seen in team.fake.requests] == [1, 1, 2]


async def test_one_sub_agent_is_stopped_and_the_rest_report(start):
    gate = Gate()
    fan = [delegate("Slow one"), delegate("Slow two")]
    team = await start(play({"Go": [fan], "Slow": [Reply("found", hold=gate)]}))
    task_id = await team.say("Go")
    await gate.reached(2)
    await team.until(task_id, "waiting")
    first = (await team.tree(task_id))[1].id
    assert f"`{first}` lead, running: Slow one" in await team.say("/subagents")
    assert "waiting on children" in await team.say("/status")
    assert "No sub-agent" in await team.say(f"/subagents stop {first}", "web:other")
    await team.say(f"/subagents stop {first}")
    gate.release()
    text = (await team.settled(task_id)).outcome.text
    assert text == "[cancelled: cancelled] Stopped by a person. | found"


async def test_stop_reaches_background_work_from_before_new(start):
    gate = Gate()
    script = play({"Go": [delegate("Slow", background=True)], "Slow": [Reply("x", hold=gate)]})
    team = await start(script)
    await team.ask("Go")
    await team.say("/new")
    assert await team.say("/stop") == "Stopped 1 task."
    await team.idle()
    assert (await kinds(team)).count("reply") == 1
