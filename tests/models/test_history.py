"""Whatever a session holds, the next request is one that the provider accepts."""

import asyncio
import itertools
import json
import re

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openai.types.responses import ResponseInputItemParam
from pydantic import TypeAdapter

from coterie.domain.entries import Assistant, Ended, Entry, ToolCall, ToolResult, User
from coterie.domain.files import File
from coterie.domain.models import ModelError
from coterie.domain.settings import ModelSettings
from coterie.domain.transcript import Transcript
from coterie.models.router import Router
from tests.fakes.provider import Call, FakeProvider, HttpError, Reply, call, in_order
from tests.fakes.provider_rules import sign
from tests.models.rig import Rig

MODELS = [
    "msgs/claude-a", "msgs/claude-haiku-4-5", "resp/a", "resp/b", "chat/plain",
    "chat/deepseek", "chat/gemini", "chat/router", "chat/mistral",
]  # fmt: skip
IMAGE, PDF = File("a.png", "image/png", b"\x89PNG"), File("a.pdf", "application/pdf", b"%PDF")
THOUGHTFUL = Reply("Looking", [call("read", p="a"), call("read", p="b")], "Let me think")


def stored(reply, serial):
    """As the loop keeps it: with its own call ids, and through JSON."""
    calls = [ToolCall(f"k{serial}.{n}", c.name, c.arguments) for n, c in enumerate(reply.calls)]
    kept = msgspec.structs.replace(reply, calls=tuple(calls))
    return msgspec.json.decode(msgspec.json.encode(kept), type=Entry)


async def step(rig, model, history, **fields):
    reply = stored(await rig.ask(model, *history, **fields), len(history))
    history += [reply, *(ToolResult(made.id, "result") for made in reply.calls)]
    return rig.fake.requests[-1]


def accept_lessons(rig):
    """Under an unknown name, a dialect's rule costs one refusal, and never a second."""
    rules = [re.sub(r"was \S+", "", rejection) for rejection in rig.fake.rejections]
    assert len(rules) == len(set(rules))
    assert all(re.search("stream_options|length of 9|role 'tool'|passed back|missing a", r)
               for r in rules), rules  # fmt: skip
    rig.fake.rejections.clear()


@pytest.mark.parametrize("model", MODELS)
async def test_reasoning_survives_storage_restart_and_every_other_model(rig, model):
    rig.fake.script = in_order(THOUGHTFUL)
    history = [User("Hi")]
    await step(rig, model, history, effort="high")
    accept_lessons(rig)
    await rig.router.close()
    rig.router = Router(rig.settings, rig.clock)
    for other in MODELS:
        seen = await step(rig, other, history, effort="high")
        assert seen.messages[1].reasoning == ("Let me think" if other == model else "") or (
            seen.messages[1].reasoning.isspace() and other == "chat/deepseek"
        )
    seen = await step(rig, model, history, effort="high")
    assert (seen.messages[1].text, seen.messages[1].reasoning) == ("Looking", "Let me think")
    if model == "chat/gemini":
        first = seen.body["messages"][2]["tool_calls"][0]["extra_content"]["google"]
        assert first == {"thought_signature": sign("gemini", "read")}
    accept_lessons(rig)


@pytest.mark.parametrize("name", ["mistral", "deepseek", "gemini"])
async def test_a_preset_needs_no_lesson(rig, name):
    rig.configure(name)
    foreign = Assistant(calls=(ToolCall("toolu_01", "read", "{}"),), model="msgs/m")
    await rig.ask(f"{name}/{name}", User("Hi"), foreign, ToolResult("toolu_01", "x"), User("And?"))
    assert rig.fake.rejections == []


async def test_calls_come_back_as_the_model_made_them(rig, model):
    made = [Call("read", "{oops", ""), Call("no such.tool", "[]", "x"), Call("read", "{}", "x")]
    rig.fake.script = in_order(Reply(calls=made), "ok")
    reply = await rig.ask(model)
    assert [Call(c.name, c.arguments, c.id) for c in reply.calls] == made
    reply = stored(reply, 1)
    results = [ToolResult(c.id, "", error=True) for c in reply.calls]
    assert (await rig.ask(model, User("Hi"), reply, *results)).text == "ok"


@pytest.mark.parametrize("model", ["msgs/m", "resp/m", "chat/router"])
async def test_reasoning_that_no_longer_verifies_is_left_out(rig, model):
    rig.fake.script = in_order(THOUGHTFUL)
    history = [User("Hi")]
    await step(rig, model, history)
    signature = sign(model[5:], "Let me think").encode()
    spoiled = msgspec.json.encode(history[1]).replace(signature, b"stale")
    history[1] = msgspec.json.decode(spoiled, type=Entry)
    await step(rig, model, history)
    seen = await step(rig, model, history)
    assert [t.reasoning for t in seen.messages if t.role == "assistant"] == ["", "Let me think"]
    assert len(rig.fake.rejections) == 1
    rig.fake.rejections.clear()


async def test_each_request_extends_the_one_before(rig, model):
    rig.fake.script = in_order(THOUGHTFUL, "Done", THOUGHTFUL, "Done")
    history, bodies = [User("Hi")], []
    for _ in range(4):
        seen = await step(rig, model, history, session="+15550100")
        bodies.append(json.loads(seen.raw.replace(b',"cache_control":{"type":"ephemeral"}', b"")))
        history += [User("More")] if isinstance(history[-1], Assistant) else []
        assert b"5550100" not in seen.raw
    key = "input" if model == "resp/m" else "messages"
    for before, after in itertools.pairwise(bodies):
        assert after | {key: after[key][: len(before[key])]} == before


async def test_replayed_responses_items_fit_the_published_types(rig):
    """vLLM checks requests against them, although OpenAI itself is more lenient."""
    rig.fake.script = in_order(THOUGHTFUL, "Plain", "Done")
    history = [User("Hi", files=(IMAGE, PDF))]
    for _ in range(2):
        await step(rig, "resp/a", history)
    items = (await step(rig, "resp/a", [*history, User("More")])).body["input"]
    assert ["id" in item for item in items if item.get("role") == "assistant"] == [True, False]
    TypeAdapter(list[ResponseInputItemParam]).validate_python(items)


async def test_cache_points_cover_the_prefix_and_the_last_two_requests(rig):
    rig.fake.script = in_order(THOUGHTFUL)
    history = [User("Hi")]
    for _ in range(4):
        body = (await step(rig, "msgs/m", history)).body
    marked = ["cache_control" in turn["content"][-1] for turn in body["messages"]]
    assert marked == [False] * 4 + [True, False, True]
    assert "cache_control" in body["system"][-1]


async def test_an_effort_that_the_model_lacks_is_dropped(rig, model):
    refusal = HttpError(400, "This model does not support the effort parameter.")
    rig.fake.script = lambda seen: refusal if b'"low"' in seen.raw else "ok"
    assert (await rig.ask(model, effort="low")).text == "ok"
    assert len(rig.fake.requests) == 2


@pytest.mark.parametrize("takes", [True, False])
async def test_files_reach_a_model_that_takes_them_and_others_get_a_note(rig, model, takes):
    rig.configure(model[:4], models={"m": ModelSettings(images=takes, pdf=takes)})
    calls = (ToolCall("a", "read", "{}"), ToolCall("b", "read", "{}"))
    note, sound = File("n.txt", "text/plain", "café".encode()), File("v.ogg", "audio/ogg", b"x")
    await rig.ask(
        model, User("", (IMAGE, PDF, note, sound)), Assistant(calls=calls),
        ToolResult("a", "", files=(IMAGE, PDF)), ToolResult("b", "two"),
    )  # fmt: skip
    turns = rig.fake.requests[0].messages
    files = [file for turn in turns for file in turn.files]
    text = " ".join(turn.text for turn in turns)
    assert files == [(f.media_type, f.data) for f in (IMAGE, PDF) * 2 if takes]
    assert text.count("a.png") == text.count("a.pdf") == (0 if takes else 2)
    assert "café" in text and "v.ogg (audio/ogg, 1 bytes) is not shown" in text


@pytest.mark.parametrize(
    ("name", "images", "pdf"),
    [
        ("msgs/claude-sonnet-5-6", True, True),
        ("resp/gpt-6.1-sol", True, True),
        ("gemini/gemini-2.5-pro", True, False),
        ("ollama/qwen3-vl:8b", True, False),
        ("ollama/gpt-oss:20b", False, False),
        ("openai/o3-mini", False, False),
    ],
)
async def test_what_a_model_takes_is_told_from_its_name(rig, name, images, pdf):
    info = rig.router.describe(name)
    assert (info.images, info.pdf) == (images, pdf)


async def test_a_file_that_the_provider_refuses_does_not_end_the_session(rig):
    def script(seen):
        broken = any(data == b"bad" for turn in seen.messages for _, data in turn.files)
        return HttpError(400, "Could not process image") if broken else "ok"

    rig.fake.script = script
    huge = File("huge.png", "image/png", bytes(4 << 20))
    history = [User("A", (IMAGE, huge)), User("B", (File("b.png", "image/png", b"bad"),))]
    for _ in range(2):
        seen = await step(rig, "msgs/claude", history)
    assert len(rig.fake.requests) == 3
    assert seen.messages[0].files == [("image/png", IMAGE.data)]
    assert "too large" in seen.user_texts[0] and "refused it" in seen.user_texts[1]


async def test_only_the_newest_files_go_when_there_are_too_many(rig):
    shots = [User("Shot", (File("s.png", "image/png", b"%d" % n),)) for n in range(120)]
    await rig.ask("msgs/claude", *shots)
    sent = [int(data) for turn in rig.fake.requests[0].messages for _, data in turn.files]
    assert sent == list(range(40, 120))


async def test_a_refusal_that_teaches_nothing_is_reported_and_changes_nothing(rig):
    rig.fake.script = in_order(HttpError(400, "Bad signature, image, effort and max_tokens"))
    with pytest.raises(ModelError, match="Bad signature"):
        await rig.ask("chat/claude", User("See", (IMAGE,)), effort="low")
    rig.fake.script = in_order("ok")
    await rig.ask("chat/claude", User("See", (IMAGE,)), effort="low")
    assert rig.fake.requests[-1].raw == rig.fake.requests[0].raw


TEXT = st.sampled_from(["", " \n", "text", "naïve \udc80"])
FILES = st.sampled_from([(), (IMAGE,), (PDF, IMAGE)])
ACTION = st.one_of(
    st.builds(User, TEXT, FILES),
    st.builds(Ended, st.just("stopped")),
    st.builds(Assistant, TEXT),
    st.builds(ToolResult, st.just(""), TEXT, st.booleans(), FILES),
    st.tuples(st.sampled_from(MODELS), st.integers(0, 3), st.sampled_from(["", "Hmm"])),
)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(ACTION, max_size=14))
def test_interrupting_and_changing_model_anywhere(actions):
    async def play(rig):
        transcript, unanswered = Transcript(), []
        for serial, action in enumerate([*actions, *((name, 0, "") for name in MODELS)]):
            if isinstance(action, tuple):
                if unanswered:
                    transcript.add(User("Are you there?"))
                model, calls, thought = action
                reply = Reply(" " if calls else "ok", [call("read")] * calls, thought)
                rig.fake.script = in_order(reply)
                action = stored(await rig.ask(model, *transcript.messages), serial)
                unanswered += [made.id for made in action.calls]
            elif isinstance(action, ToolResult):
                late = unanswered.pop() if unanswered else "gone"
                action = msgspec.structs.replace(action, call_id=late)
            transcript.add(action)
        await rig.router.close()
        accept_lessons(rig)

    with FakeProvider() as fake:
        asyncio.run(play(Rig(fake)))
