"""Recorded streams from real providers, and the loose ones of compatible servers."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coterie.domain.entries import ToolResult, User
from coterie.domain.models import ModelError
from coterie.models.provider import Draft
from coterie.models.sse import Lines
from coterie.models.wires.think_tags import ThinkTags
from tests.fakes.provider import Raw, Reply, call, in_order
from tests.support.outside import public_data

PROVIDERS = {"chat": "chat/m", "responses": "resp/m", "anthropic": "msgs/m"}
# Stream: the end of its text, its calls, whether it reasons, input and output tokens.
RECORDED = {
    "chat/openai-text": ("The capital of the UK is London.", [], False, (78, 9)),
    "chat/openai-tool-call": ("", [("get_capital", {"country": "UK"})], False, (53, 15)),
    "chat/openai-parallel-tool-calls": (
        "", [("get_country", {}), ("get_product_name", {})], False, (364, 40),
    ),
    "chat/deepseek-reasoning": (" today?", [], True, (6, 212)),
    "chat/groq-tool-call": ("", [("get_something_by_name", {"name": "example"})], True, (304, 49)),
    "chat/openrouter-reasoning": ("2 + 2 = 4", [], True, (43, 36)),
    "responses/openai-text": ("The capital of France is Paris.", [], False, (278, 9)),
    "responses/openai-tool-call": ("", [("get_capital", {"country": "France"})], False, (255, 16)),
    "responses/openai-reasoning-tool-call": (
        "", [("final_result", {"result": 6666})], False, (53, 469),
    ),
    "responses/deepseek-tool-call": (
        "", [("get_temperature", {"city": "Tokyo"})], True, (366, 59),
    ),
    "anthropic/text": ("throughout the day.", [], False, (1007, 59)),
    "anthropic/thinking": ("crossing streets.", [], True, (43, 282)),
    "anthropic/redacted-thinking": ("?", [], False, (92, 189)),
    "anthropic/tool-call": (
        "for you.",
        [("get_exchange_rate", {"from_currency": "USD", "to_currency": "EUR"})],
        False,
        (1591, 175),
    ),
}  # fmt: skip


def play(rig, name, piece=1 << 20):
    body = public_data("provider-streams", f"{name}.sse").read_bytes()
    rig.fake.script = in_order(Raw(body, piece=piece))
    return PROVIDERS[name.partition("/")[0]]


def stream(*events):
    lines = (e if isinstance(e, str) else json.dumps(e) for e in events)
    return Raw("".join(f"data: {line}\r\n\r\n" for line in lines).encode())


def delta(finish=None, **fields):
    return {"choices": [{"delta": fields, "finish_reason": finish}]}


def piece(name=None, arguments=None, **fields):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


@pytest.mark.parametrize("name", RECORDED)
async def test_recorded_stream(rig, name):
    ending, calls, reasons, tokens = RECORDED[name]
    reply = await rig.ask(play(rig, name, piece=61))
    assert reply.text.endswith(ending) and bool(reply.text) == bool(ending)
    assert rig.shown == reply.text
    assert [(c.name, json.loads(c.arguments)) for c in reply.calls] == calls
    assert all(c.id for c in reply.calls)
    assert bool(reply.reasoning) == reasons
    (usage,) = rig.meter.spent
    assert (usage.tokens - usage.output, usage.output) == tokens


@pytest.mark.parametrize(
    ("name", "words"),
    [("groq", "Tool call validation failed"), ("openrouter", "Token limit reached")],
)
async def test_recorded_error_inside_a_stream(rig, name, words):
    with pytest.raises(ModelError, match=words):
        await rig.ask(play(rig, f"chat/{name}-error-mid-stream"))
    assert len(rig.meter.spent) == len(rig.fake.requests) <= 5
    assert rig.deltas[-1].kind == "reset"


@pytest.mark.parametrize(
    ("name", "field"),
    [
        ("anthropic/thinking", "signature"),
        ("anthropic/redacted-thinking", "data"),
        ("responses/openai-reasoning-tool-call", "encrypted_content"),
        ("chat/openrouter-reasoning", "signature"),
    ],
)
async def test_recorded_signatures_are_kept_whole(rig, name, field):
    reply = await rig.ask(play(rig, name))
    recorded = public_data("provider-streams", f"{name}.sse").read_text()
    signature = recorded.rpartition(f'"{field}":"')[2].partition('"')[0]
    assert len(signature) > 100 and signature in json.dumps(reply.native)


async def test_the_cost_that_a_provider_names_is_used(rig):
    await rig.ask(play(rig, "chat/openrouter-reasoning"))
    assert rig.meter.spent[0].usd == 0.000669


@pytest.mark.parametrize(
    "events",
    [
        [delta(content="Hello"), "[DONE]"],
        [delta("stop", content="Hello")],
        [delta(content=[{"type": "text", "text": "Hel"}, "lo"]), "[DONE]"],
        [{"choices": []}, {"choices": None}, delta(content="Hello", tool_calls=None), "[DONE]"],
        [delta(content="Hello"), {"choices": [{"finish_reason": "stop"}]}, "[DONE]", "junk"],
        [delta(refusal="Hello"), "", "[DONE]"],
        [delta(content={"type": "text", "text": "Hello"}), "[DONE]"],
        ['{"choices": [{"delta": {"content": "Hello"}\r\n: wait\r\ndata: }]}', "[DONE]"],
    ],
)
async def test_loose_text(rig, events):
    rig.fake.script = in_order(stream(*events))
    assert (await rig.ask("chat/m")).text == "Hello"
    assert rig.meter.spent[0].input and rig.meter.spent[0].output  # Estimated.


@pytest.mark.parametrize(
    "events",
    [
        [piece("a", '{"n":1}'), piece("a", '{"n":2}')],
        [piece("a", {"n": 1}, index=0), piece("a", {"n": 2}, index=0)],
        [piece("a", '{"n":1}', id="x", index=0), piece("a", '{"n":2}', id="x", index=0)],
        [piece("a", "", id="x", index=0), piece(None, '{"n":1}', index=0),
         piece("a", "", id="y", index=0), piece(None, '{"n":2}', index=0)],
        [piece("a", '{"n"', index=0), piece("a", '{"n"', index=1),
         piece("a", ":1}", index=0), piece("", ":2}", index=1, id="")],
        [piece("a", '{"n"', id="x"), piece("a", '{"n"', id="y"),
         piece(None, ":1}", id="x"), piece(None, ":2}", id="y")],
        [piece("a", '{"n":1}', id="x", index=0), piece("a", '{"n":2}', id="y", index=0)],
        [piece(None, None, id=7, index=3), piece("a", '{"n":1}', index=3),
         piece("a", '{"n":2}', index=9)],
    ],
)  # fmt: skip
async def test_loose_calls(rig, events):
    rig.fake.script = in_order(stream(*events, "[DONE]"))
    calls = (await rig.ask("chat/m")).calls
    assert [(c.name, c.arguments) for c in calls] == [("a", '{"n":1}'), ("a", '{"n":2}')]


async def test_a_name_in_pieces_is_one_call(rig):
    events = piece("re", "", id="x", index=0), piece("ad", "", index=0), piece(None, "{}", index=0)
    rig.fake.script = in_order(stream(*events, "[DONE]"))
    assert [call.name for call in (await rig.ask("chat/m")).calls] == ["read"]


@pytest.mark.parametrize(
    "last",
    [
        {"choices": [{"delta": {}, "usage": {"prompt_tokens": 7, "completion_tokens": 3}}]},
        {"usage": {"input_tokens": 7, "output_tokens": 3}},
    ],
)
async def test_usage_in_odd_places(rig, last):
    rig.fake.script = in_order(stream(delta("stop", content="Hello"), last, "[DONE]"))
    await rig.ask("chat/m")
    assert (rig.meter.spent[0].input, rig.meter.spent[0].output) == (7, 3)


@pytest.mark.parametrize(
    ("model", "body"),
    [
        ("chat/m", {"choices": [{"message": {"content": "Hello"}}]}),
        ("msgs/m", {"content": [{"type": "text", "text": "Hello"}], "stop_reason": "end_turn"}),
        ("resp/m", {"output": [{"type": "message", "content": [{"text": "Hello"}]}]}),
    ],
)
async def test_a_server_that_does_not_stream(rig, model, body):
    rig.fake.script = in_order(Raw(json.dumps(body, indent=1).encode(), "application/json"))
    assert (await rig.ask(model)).text == rig.shown == "Hello"


@pytest.mark.parametrize(
    "bad", [Raw(b""), stream("{not json"), stream("[1]"), stream("null"), Raw(b"data: \xff\n\n")]
)
async def test_a_broken_stream_is_retried(rig, model, bad):
    rig.fake.script = in_order(bad, "fine")
    assert (await rig.ask(model)).text == "fine"


@pytest.mark.parametrize("finish", [None, "error", "content_filter"])
async def test_half_a_reply_is_no_reply(rig, finish):
    rig.fake.script = in_order(stream(delta(finish, content="Half")))
    with pytest.raises(ModelError) as caught:
        await rig.ask("chat/m")
    assert caught.value.partial == "Half"


async def test_a_call_and_its_result(rig, model):
    rig.fake.script = in_order(Reply("Looking", [call("read", p="é")]), Reply("So", truncated=True))
    first = await rig.ask(model)
    second = await rig.ask(model, User("Hi"), first, ToolResult(first.calls[0].id, "x"))
    seen = rig.fake.requests[1]
    assert (seen.system, seen.tools, seen.results) == ("Be brief.", ["read"], ["x"])
    assert seen.messages[1].calls == [(first.calls[0].id, "read", {"p": "é"})]
    assert (first.truncated, second.truncated, second.model) == (False, True, model)
    assert len(rig.fake.connections) == 1


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.text(), st.sampled_from(["one", "many", "crowded", "bare"])), max_size=5),
    st.integers(1, 99),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_events_survive_any_framing_and_chunking(events, size, end, encoding):
    text = ""
    for value, form in events:
        data = json.dumps(
            {"a": {"b": value}}, ensure_ascii=False, indent=1 if form == "many" else None
        )
        text += "".join(f"{'data:' * (form != 'bare')}{line}{end}" for line in data.split("\n"))
        text += "" if form == "crowded" else f": note{end}{end}"
    body, lines = text.encode(encoding), Lines()
    found = [e for at in range(0, len(body), size) for e in lines.feed(body[at : at + size])]
    assert [json.loads(e)["a"]["b"] for e in found + lines.close()] == [v for v, _ in events]


async def test_reasoning_in_tags_is_not_the_answer(rig):
    pieces = ["<thi", "nk>Hmm</th", "ink>\n\n", "Use <think>."]
    rig.fake.script = in_order(stream(*(delta(content=each) for each in pieces), "[DONE]"))
    reply = await rig.ask("chat/m")
    assert (reply.reasoning, reply.text, rig.shown) == ("Hmm", "Use <think>.", "Use <think>.")


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["<think>", "</think>", "<", "a", "\n"])), st.integers(1, 12))
def test_think_tags_are_found_in_any_chunking(parts, size):
    text, draft = "".join(parts), Draft(lambda delta: None)
    tags = ThinkTags(draft)
    for at in range(0, len(text), size):
        tags.say(text[at : at + size])
    tags.close()
    tagged = re.fullmatch(r"\s*<think>(.*?)(?:</think>\s*(.*))?", text, re.S)
    expected = tagged.groups("") if tagged else ("", text)
    assert ("".join(draft.reasoning), "".join(draft.text)) == expected
