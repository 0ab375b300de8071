"""Long conversations, large results, files, and requests that providers accept and can cache."""

import itertools
import re
import sys
from pathlib import Path

import pytest

from coterie.actions.approvals import decide
from coterie.actions.control import steer, stop
from coterie.config.edit import Secret, Set, Soul, edit
from coterie.domain.files import File
from tests.engine.scripts import (
    answer_to,
    crash,
    delegate,
    kinds,
    one_item,
    play,
    value,
    write,
)
from tests.fakes.provider import Call, Gate, HttpError, Reply, call, in_order
from tests.support.clock import FakeClock
from tests.support.local_tools import put
from tests.support.team import eventually

WIRES = ("openai", "anthropic", "responses")
SUMMARIES = "SELECT count(*) FROM entries WHERE type = 'summary'"
PNG = b"\x89PNG\r\n\x1a\n" + b"pixels"
PDF = b"%PDF-1.4 pages"


def summarizing(script, summary="The gist."):
    return lambda seen: summary if seen.system.startswith("Summarize") else script(seen)


@pytest.mark.parametrize("declared", [True, False], ids=["before-it-fills", "on-overflow"])
@pytest.mark.parametrize("wire", WIRES)
async def test_a_long_conversation_keeps_answering_on_a_small_window(start, wire, declared):
    script = summarizing(play({"Turn": [call("read_file", path="a"), "word " * 150]}))
    models = {"m": {"window": 8000}} if declared else {}
    team = await start(script, wire=wire, window=8000, models=models)
    put(team.workspace / "a", "line\n" * 100)
    for turn in range(30):
        await answer_to(team, f"Turn {turn}")
    assert (team.fake.overflows == 0) == declared
    assert 1 <= await value(team, SUMMARIES) <= 15
    assert await kinds(team) == ["message", "reply"] * 30
    assert "The gist." in team.fake.requests[-1].user_texts[0]


async def test_a_summary_in_mid_task_keeps_the_request_and_its_schema(start):
    steps = itertools.count()

    def script(seen):
        step = next(steps)
        return Reply("word " * 300, [call("glob", pattern=f"{step}")]) if step < 20 else "7"

    team = await start(summarizing(script), window=8000, models={"m": {"window": 8000}})
    assert await answer_to(team, "Count the geese", output_schema={"type": "integer"}) == "7"
    summary = team.fake.requests[-1].user_texts[0]
    assert all(part in summary for part in ("The gist.", "Count the geese", '"integer"'))


async def test_steering_larger_than_the_window_is_summarized(start):
    team = await start(summarizing(lambda seen: "ok"), window=8000, models={"m": {"window": 8000}})
    task = await team.ask("Go")
    await steer(team.core, task.id, "word " * 20_000)
    assert (await team.settled(task.id)).status == "done"
    assert team.fake.overflows == 0


async def test_compact_is_safe_to_kill(start):
    gate = Gate()
    team = await start(summarizing(lambda seen: "ok", Reply("The gist.", hold=gate)))
    assert "nothing to compact" in await answer_to(team, "/compact", address="web:empty")
    await team.ask("My name is Ada")
    task_id = await team.say("/compact")
    await gate.reached()
    await crash(team)
    await gate.reached(2)
    assert "My name is Ada" in team.fake.requests[-1].last_user
    gate.release()
    assert "Compacted" in (await team.settled(task_id)).outcome.text
    await team.ask("Hi")
    assert b"Ada" not in team.fake.requests[-1].raw and b"The gist." in team.fake.requests[-1].raw
    assert await value(team, SUMMARIES) == 1


async def test_a_failed_summary_loses_no_history(start):
    team = await start(summarizing(lambda seen: "ok", HttpError(400)))
    await team.ask("My name is Ada")
    assert (await team.ask("/compact")).status == "failed"
    await team.ask("Hi")
    assert b"Ada" in team.fake.requests[-1].raw


async def test_a_late_result_after_a_summary_is_not_taken_for_a_new_calls(start):
    first, second = Gate(), Gate()
    scenes = {
        name: [Reply(calls=[Call("delegate", f'{{"task": "{task}"}}', id="call_0")])]
        for name, task in (("First", "Apples"), ("Second", "Beans"))
    }
    children = {"Apples": [Reply("apples", hold=first)], "Beans": [Reply("beans", hold=second)]}
    team = await start(summarizing(play(scenes | children)))
    task_id = await team.say("First")
    await team.until(task_id, "waiting")
    await answer_to(team, "/compact")
    await team.restart()
    await team.until(await team.say("Second"), "waiting")
    first.release()
    await team.settled(task_id)
    late = "[Outcome of the pending delegate call call_0]\napples"
    assert team.fake.requests[-1].last_user == late


@pytest.mark.parametrize("wire", WIRES)
async def test_reused_missing_and_odd_ids_and_broken_arguments_break_nothing(start, wire):
    ids = ["same", "same", "", "functions.glob:0"]
    step = Reply(calls=[Call("glob", '{"pattern": "*"}', id) for id in ids])
    broken = Reply(calls=[Call("glob", '{"patt'), Call("no.such tool", "[]")], truncated=True)
    team = await start(in_order(step, step, broken, "done"), wire=wire)
    assert await answer_to(team, "Go") == "done"
    cut_off, unknown = team.fake.requests[-1].results
    assert "hit the output limit" in cut_off and "There is no tool" in unknown


@pytest.mark.parametrize("wire", WIRES)
async def test_a_call_cut_off_before_its_arguments_is_told_why(start, wire):
    cut = Reply(calls=[Call("glob", '{"pattern": "*"}'), Call("write_file", "")], truncated=True)
    team = await start(in_order(cut, "done"), wire=wire)
    assert await answer_to(team, "Go") == "done"
    whole, cut_off = team.fake.requests[-1].results
    assert "output limit" not in whole and "hit the output limit" in cut_off


@pytest.mark.parametrize(
    "bad", ["", Reply(reasoning="Hm."), Reply("Par", error="Overloaded")], ids=str
)
async def test_after_a_useless_reply_the_error_is_clear_and_the_next_turn_works(start, bad):
    script = play({"Go": [bad], "Next": ["fine"]})
    team = await start(script, clock=FakeClock(auto=True))
    task = await team.ask("Go")
    assert task.status == "failed" and "local/m" in task.outcome.error
    assert len(team.fake.requests) <= 8
    assert await answer_to(team, "Next") == "fine"


@pytest.mark.parametrize("disturbance", ["stop", "compact", "crash", "message"])
@pytest.mark.parametrize("boundary", range(4))
async def test_a_session_goes_on_after_a_disturbance_and_a_change_of_model(
    start, boundary, disturbance
):
    gate = Gate()

    def step(number, *calls, text=""):
        return Reply(text, list(calls), "Hm.", hold=gate if number == boundary else None)

    scenes = {
        "Go": [
            step(0, call("glob", pattern="*"), write("note")),
            step(1, delegate("Child"), call("read_file", path="note")),
            step(3, text="done"),
        ],
        "Child": [step(2, text="found")],
        "Next": [step(None, call("glob", pattern="*")), "fine"],
    }
    team = await start(summarizing(play(scenes)), wire="anthropic")
    task_id = await team.say("Go")
    await gate.reached()
    for name, wire in {"deepseek": "openai", "gemini": "openai", "responses": "responses"}.items():
        provider = {"type": wire, "base_url": team.fake.url, "key_env": "FAKE_KEY"}
        await edit(
            team.core.settings, Secret("FAKE_KEY", "none"), Set(("providers", name), provider)
        )
    await edit(team.core.settings, Set(("agents", "lead", "model"), "responses/m"))
    if disturbance == "stop":
        await stop(team.core, task_id)
    elif disturbance == "crash":
        await crash(team)
    else:
        await team.say("/compact" if disturbance == "compact" else "Next")
    gate.release()
    await team.idle()
    assert (await team.task(task_id)).status == ("cancelled" if disturbance == "stop" else "done")
    for model in ("deepseek/deepseek-chat", "local/m", "gemini/gemini-3", "responses/m"):
        await edit(team.core.settings, Set(("agents", "lead", "model"), model))
        assert await answer_to(team, "Next") == "fine"


@pytest.mark.parametrize("wire", WIRES)
async def test_each_request_extends_the_one_before_it(start, wire):
    clock, gate = FakeClock(), Gate()
    scenes = {
        "Tools": [Reply("", [call("glob", pattern="*"), write("note")], "Hm."), write("../out")],
        "Wait": [delegate("Child")],
        "Child": [Reply("found", hold=gate)],
        "Fail": [HttpError(400)],
    }
    team = await start(play(scenes), wire=wire, clock=clock)
    task_id = await team.say("Tools")
    await decide(team.core, (await one_item(team)).id, True)
    await team.settled(task_id)
    put(team.workspace / "AGENTS.md", "Written after the session began.")
    clock.advance(86_400)
    await team.until(task_id := await team.say("Wait"), "waiting")
    await team.ask("Hi")
    await crash(team)
    gate.release()
    await team.settled(task_id)
    await team.ask("Fail")
    await team.ask("Hi")
    requests = [seen for seen in team.fake.requests if seen.user_texts[0].startswith("Tools")]
    assert len(requests) == 8
    for before, after in itertools.pairwise(requests):
        assert (after.system, after.body["tools"]) == (before.system, before.body["tools"])
        assert after.messages[: len(before.messages)] == before.messages
    assert requests[0].tools == sorted(requests[0].tools)


async def test_the_default_agents_first_request_is_small(start):
    team = await start()
    await team.ask("Hi")
    assert len(team.fake.requests[0].raw) < 8000


async def test_the_owners_edits_apply_to_the_next_turn_and_a_broken_one_does_not(start):
    team = await start()
    await team.ask("Hi")
    await edit(team.core.settings, Soul("lead", "Speak like a sailor."))
    config = team.core.home.config
    config.write_text(config.read_text().replace("local/m", "local/new"))
    await eventually(lambda: team.core.config.agents["lead"].model == "local/new")
    config.write_text("agents: [")
    await eventually(lambda: team.core.settings.problem)
    await team.ask("Again")
    seen = team.fake.requests[-1]
    assert (seen.model, len(seen.user_texts)) == ("new", 2) and "sailor" in seen.system


@pytest.mark.parametrize(("window", "limit"), [(200_000, 30_000), (32_000, 12_000)])
async def test_a_huge_result_is_an_excerpt_whose_pages_join_up_after_a_restart(
    start, window, limit
):
    whole = "".join(f"{n} жук 🪲\n" for n in range(4000)).strip()
    pages, stored = [], []

    def page_on(seen):
        (result,) = seen.results
        assert len(result.encode()) <= limit
        if not stored:
            stored.append(re.search(r'read_output\("(\w+)"', result)[1])
        page, _, note = result.partition("\n[")
        pages.append(page)
        offset = re.search(r"offset=(\d+)", note)
        return Reply(calls=[call("read_output", id=stored[0], offset=offset[1])]) if offset else "."

    def script(seen):
        if "You are a sub-agent" in seen.system:
            return whole
        return page_on(seen) if seen.results else Reply(calls=[delegate("Child")])

    team = await start(summarizing(script), models={"m": {"window": window}})
    await answer_to(team, "Go")
    assert "".join(pages) == whole
    await answer_to(team, "/compact")
    await team.restart()
    team.fake.script = play({"Again": [call("read_output", id=stored[0])]})
    assert (await answer_to(team, "Again")).startswith("0 жук")


async def test_a_message_larger_than_the_window_is_paged_too(start):
    team = await start(window=8000, models={"m": {"window": 8000}})
    await answer_to(team, "word " * 100_000)
    assert "read_output" in team.fake.requests[-1].tools


@pytest.mark.parametrize("takes", [True, False])
@pytest.mark.parametrize("wire", WIRES)
async def test_images_and_pdfs_reach_models_that_take_them(start, wire, takes):
    script = play({"Look": [call("read_file", path="shot.png"), "seen"]})
    team = await start(script, wire=wire, models={"m": {"images": takes, "pdf": takes}})
    put(team.workspace / "shot.png", PNG)
    files = [File("a.pdf", "application/pdf", PDF), File("b.csv", "text/csv", b"x,y")]
    await answer_to(team, "Look", files=files)
    await team.restart()
    await answer_to(team, "And?")
    seen = team.fake.requests[-1]
    sent = [file for turn in seen.messages for file in turn.files]
    assert sent == [("application/pdf", PDF), ("image/png", PNG)] * takes
    assert b"x,y" in seen.raw and (takes or b"a.pdf" in seen.raw)


async def test_mcp_tools_taint_and_those_with_effects_need_approval(start):
    server = Path(__file__).parents[1] / "fakes" / "mcp_server.py"
    script = play(
        {"Add": [call("mcp__shop__add", a=2, b=3)], "Refund": [call("mcp__shop__refund")]}
    )
    team = await start(
        script,
        agents={"lead": {"toolsets": ["mcp:shop"]}},
        mcp_servers={"shop": {"command": sys.executable, "args": [str(server), "0"]}},
    )

    async def connected():
        await team.ask("Hi")
        return "mcp__shop__add" in team.fake.requests[-1].tools

    await eventually(connected)
    task = await team.ask("Add")
    assert (task.outcome.text, task.tainted) == ("5", True)
    task_id = await team.say("Refund", "web:other")
    await decide(team.core, (await one_item(team)).id, True)
    task = await team.settled(task_id)
    assert "No such order" in task.outcome.text and task.tainted
