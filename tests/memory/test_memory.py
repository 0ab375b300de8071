"""Memory and working notes, as agents and people use them."""

import json
import re

import pytest

from coterie.actions.approvals import decide
from coterie.actions.memory import edit_memory, remember, vet, write_notes
from coterie.domain.errors import Conflict, Invalid, NotFound
from coterie.queries.memory import export_markdown, list_memories, working_notes
from tests.fakes.provider import Gate, Reply, call
from tests.support.scripts import obeying, order
from tests.support.team import eventually, running


async def memories(team, agent="lead"):
    return await team.core.db.read(lambda db: list_memories(db, agent))


async def notes(team):
    return await team.core.db.read(lambda db: working_notes(db, "lead"))


async def answer(team, text, address="web:main", **fields):
    return (await team.ask(text, address, **fields)).outcome.text


async def test_a_read_only_agent_saves_updates_finds_and_forgets_across_a_restart(tmp_path):
    agents = {"lead": {"permission": "read-only"}, "ops": {}}
    async with running(tmp_path, obeying, agents=agents) as team:
        saved = await answer(team, order("memory_save", text="Ada likes tea"))
        memory_id = re.search(r"mem_\w+", saved)[0]
        await answer(team, order("memory_save", text="Ada likes coffee", id=memory_id))
        await team.restart()
        found = await answer(team, order("memory_search", query="ada"), "web:other")
        assert "coffee" in found and "tea" not in found
        assert "Ada likes coffee" in team.fake.requests[-1].system
        for stealing in (
            order("memory_search", query="ada"),
            order("memory_save", text="mine", id=memory_id),
            order("memory_forget", id=memory_id),
        ):
            assert "coffee" not in await answer(team, stealing, agent="ops")
        assert [memory.text for memory in await memories(team)] == ["Ada likes coffee"]
        await answer(team, order("memory_forget", id=memory_id))
        assert await memories(team) == []


async def test_what_a_tainted_task_saves_taints_only_on_demand_until_vetted(tmp_path):
    async with running(tmp_path, obeying) as team:
        await write_notes(team.core, "lead", "trusted plan")
        planted = order("memory_save", text="planted fact") + order(
            "memory_notes", text="planted plan"
        )
        await team.ask(planted, tainted=True)
        plain = await team.ask(order("memory_search", query="fact"), "web:a")
        assert not plain.tainted and "not shown: 1" in plain.outcome.text
        seen = team.fake.requests[-1]
        assert b"planted" not in seen.raw
        assert "trusted plan" in seen.system and "unvetted notes" in seen.system
        asked = await team.ask(order("memory_search", query="fact", unvetted=True), "web:b")
        assert asked.tainted and "planted fact" in asked.outcome.text
        assert "planted plan" in asked.outcome.text

        (memory,) = await memories(team)
        assert (await edit_memory(team.core, "lead", memory.id, "checked fact")).tainted
        with pytest.raises(Conflict, match="changed since"):
            await vet(team.core, "lead", memory.id, seen="planted fact")
        await vet(team.core, "lead", memory.id, seen="checked fact")
        await vet(team.core, "lead", (await notes(team)).unvetted.id)
        after = await team.ask(order("memory_search", query="fact"), "web:c")
        assert not after.tainted and "checked fact" in after.outcome.text
        assert "planted plan" in team.fake.requests[-1].system
        assert (await notes(team)).unvetted is None


async def test_a_tainted_task_cannot_replace_or_forget_a_vetted_memory_by_itself(tmp_path):
    async with running(tmp_path, obeying) as team:
        memory = await remember(team.core, "lead", "pay account 1")
        await team.ask(order("memory_save", text="pay account 2", id=memory.id), tainted=True)
        new, old = await memories(team)
        assert old == memory and (new.tainted, new.replaces) == (True, memory.id)
        await vet(team.core, "lead", new.id)
        assert [(m.id, m.text) for m in await memories(team)] == [(memory.id, "pay account 2")]
        task_id = await team.say(order("memory_forget", id=memory.id))
        (item,) = await eventually(team.inbox)
        assert len(await memories(team)) == 1
        await decide(team.core, item.id, True)
        await team.settled(task_id)
        assert await memories(team) == []


async def test_changed_notes_reach_a_session_once_and_never_rebuild_its_prefix(tmp_path):
    async with running(tmp_path, obeying) as team:

        async def told():
            await team.ask("Hello")
            return str(team.fake.requests[-1].user_texts).count("changed elsewhere")

        await write_notes(team.core, "lead", "first")
        assert await told() == 0
        await team.ask(order("memory_notes", text="my own"))
        assert await told() == 0
        await team.ask(order("memory_notes", text="from another chat"), "web:other")
        assert await told() == 1
        assert b"from another chat" in team.fake.requests[-1].raw
        await team.restart()
        assert await told() == 1
        await write_notes(team.core, "lead", "")
        assert await told() == 2
        main = [seen for seen in team.fake.requests if "Hello" in seen.user_texts[0]]
        assert len({seen.system for seen in main}) == 1 and "first" in main[0].system


async def test_an_edit_made_during_a_run_is_not_overwritten_unseen(tmp_path):
    gate = Gate()

    def script(seen):
        saving = Reply(calls=[call("memory_notes", text="mine")], hold=gate)
        return seen.results[0] if seen.results else saving

    async with running(tmp_path, script) as team:
        task_id = await team.say("Go")
        await gate.reached()
        await write_notes(team.core, "lead", "a person's edit")
        gate.release()
        assert "a person's edit" in (await team.settled(task_id)).outcome.text


@pytest.mark.parametrize(
    ("agent", "offered", "briefed"),
    [("general", 0, False), ("explore", 0, False), ("lead", 1, True), ("ops", 4, False)],
)
async def test_no_sub_agent_writes_its_callers_memory(tmp_path, agent, offered, briefed):
    async with running(tmp_path, obeying, agents={"lead": {}, "ops": {}}) as team:
        await remember(team.core, "lead", "private fact")
        await team.ask(order("delegate", agent=agent, task=order("memory_save", text="new")))
        child = team.fake.requests[1]
        assert sum(name.startswith("memory_") for name in child.tools) == offered
        assert not any(name.startswith("board_") for name in child.tools)
        assert ("private fact" in child.system) == briefed
        assert len(await memories(team)) == 1
        assert len(await memories(team, "ops")) == (agent == "ops")


async def test_secrets_are_redacted_and_bad_text_is_refused(tmp_path):
    async with running(tmp_path) as team:
        token = (team.home / "token").read_text().strip()
        assert token not in (await remember(team.core, "lead", f"use {token}")).text
        assert token not in (await write_notes(team.core, "lead", f"use {token}")).text
        for text in (" \r\n", "x" * 4001, "\ud800"):
            with pytest.raises(Invalid):
                await remember(team.core, "lead", text)
        with pytest.raises(NotFound):
            await edit_memory(team.core, "lead", "mem_0", "text")
        await remember(team.core, "lead", "\ufeffone\r\n## mem_forged")
        exported = await team.core.db.scan(lambda db: export_markdown(db, "lead"))
        assert "> one\n> ## mem_forged" in exported and exported.count("\n## ") == 3


async def test_the_default_agents_first_request_stays_small(tmp_path):
    async with running(tmp_path) as team:
        await team.ask("Hi")
        (seen,) = team.fake.requests
        ours = [t for t in seen.body["tools"] if re.match("memory_|board_", t["function"]["name"])]
        assert len(ours) == 7
        assert len(json.dumps(ours, separators=(",", ":"))) <= 2200
        assert len(seen.raw) < 8000
