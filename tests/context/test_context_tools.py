from dataclasses import replace

import pytest
from msgspec import structs

from coterie.context.config import Mode
from coterie.context.vault import Vault
from coterie.domain.tools import Call, ToolError
from coterie.teamtools.context import ContextTools
from tests.fakes.provider import Reply, call
from tests.support.projects import Room, hand, who
from tests.support.seats import make_seat
from tests.support.team import running

NOTE = {"kind": "observation", "title": "Slow build", "text": "It takes an hour."}


async def was_said(task, quote):
    return quote == "Note that"


TOOLS = ContextTools(was_said)


def in_project(folder, permission="workspace", mode=Mode.EXPLICIT):
    seat = make_seat(folder, permission)
    Vault(seat.workspace).set_mode(mode)
    grant = structs.replace(seat.task.spec.grant, origin=str(seat.workspace))
    spec = structs.replace(seat.task.spec, grant=grant)
    return replace(seat, task=structs.replace(seat.task, project_id="p_1", spec=spec))


async def run(call, name, **arguments):
    tools = {tool.spec.name: tool for tool in await TOOLS.tools(call.seat)}
    return await tools[name].run(call, arguments)


async def test_tools_depend_on_the_seat(tmp_path):
    assert not await TOOLS.tools(make_seat(tmp_path))
    seat = in_project(tmp_path, "read-only")
    assert [tool.spec.name for tool in await TOOLS.tools(seat)] == ["recall"]
    assert "cannot add" in await TOOLS.briefing(seat)


async def test_explicit_needs_a_persons_words_and_a_repeat_writes_once(tmp_path):
    call = Call(in_project(tmp_path), "k")
    assert "only when a person" in await TOOLS.briefing(call.seat)
    with pytest.raises(ToolError, match="`said`"):
        await run(call, "record", **NOTE)
    assert len({await run(call, "record", **NOTE, said="Note that") for _ in range(2)}) == 1
    (record,) = Vault(call.seat.workspace).find(author="lead").records
    assert (record.header("authorization_source"), record.header("coterie.task")) == ("user", "t_1")
    for query in ("builds", record.id):
        output = await run(call, "recall", query=query)
        assert "It takes an hour." in output.text
        assert not output.tainted


@pytest.mark.parametrize("mode", [Mode.AUTO, Mode.ADAPTIVE])
async def test_other_modes_record_unasked_but_never_decide(tmp_path, mode):
    seat = in_project(tmp_path, mode=mode)
    await run(Call(seat, "1", tainted=True), "record", **NOTE)
    assert (await run(Call(seat, "2"), "recall")).tainted
    with pytest.raises(ToolError, match="person's choice"):
        await run(Call(seat, "3"), "record", **NOTE | {"kind": "Decision"})


@pytest.mark.parametrize(("permission", "tainted"), [("workspace", True), ("ask", False)])
async def test_some_writes_wait_for_approval(tmp_path, permission, tainted):
    call = Call(in_project(tmp_path, permission), "k", tainted=tainted)
    approval = await run(call, "record", **NOTE, said="Note that")
    assert approval.person_only is tainted
    assert not Vault(call.seat.workspace).find().records
    approved = replace(call, approved=frozenset(approval.rules))
    assert "Recorded" in await run(approved, "record", **NOTE, said="Note that")


async def test_a_quote_must_be_a_persons_own_words(tmp_path):
    quotes = {
        "“we'll use SQLITE … for orders”": True,
        "결정: 주문은 파일 하나": True,
        "We will use PostgreSQL": False,
        "The owner chose MySQL": False,  # An agent wrote that, in the handoff.
        "for orders ... use SQLite": False,
        "...": False,
    }

    def script(seen):
        if seen.results:
            return "|".join(seen.results)
        if who(seen) == "lead":
            return hand("builder", task="The owner chose MySQL")
        notes = (NOTE | {"title": f"Note {n}", "said": said} for n, said in enumerate(quotes))
        return Reply(calls=[call("record", **note) for note in notes])

    async with running(tmp_path, script, agents={"lead": {}, "builder": {}}) as team:
        room = await Room.open(team)
        await room.post("결정: 주문은  파일 하나.")
        (task,) = await room.ask("@lead We'll use SQLite,\r\nnothing more, for orders.")
    results = task.outcome.text.split("|")
    assert [result.startswith("Recorded") for result in results] == list(quotes.values())
    assert len(Vault(team.workspace).find().records) == 2
