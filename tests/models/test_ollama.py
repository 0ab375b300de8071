"""Ollama's own API."""

import pytest

from coterie.domain.entries import ToolResult, User
from coterie.domain.files import File
from coterie.domain.models import ContextOverflow, ModelError
from coterie.domain.settings import ModelSettings
from tests.fakes.provider import Reply, call, in_order


async def test_it_is_told_the_window_and_refuses_what_does_not_fit(rig):
    rig.configure("ollama", models={"big": ModelSettings(window=65_536)})
    for model in ("ollama/m", "ollama/big"):
        await rig.ask(model)
    assert [seen.body["options"]["num_ctx"] for seen in rig.fake.requests] == [32_768, 65_536]
    rig.fake.window = 500
    with pytest.raises(ContextOverflow):
        await rig.ask("ollama/m", User("word " * 900))


async def test_a_call_its_reasoning_and_its_result(rig):
    rig.configure("chat", type="ollama")
    asking = Reply("Looking", [call("read", p="é")], reasoning="Hmm", usage=(7, 3))
    rig.fake.script = in_order(asking, Reply("So", truncated=True))
    first = await rig.ask("chat/llava")
    result = ToolResult(first.calls[0].id, "x", files=(File("a.png", "image/png", b"png"),))
    assert (await rig.ask("chat/llava", User("Hi"), first, result)).truncated
    seen, usage = rig.fake.requests[1], rig.meter.spent[0]
    _, said, answered = seen.messages
    assert (said.text, said.reasoning, said.calls[0][1:]) == (
        "Looking",
        "Hmm",
        ("read", {"p": "é"}),
    )
    assert (answered.files, seen.body["messages"][-1]["tool_name"]) == (
        [("image/png", b"png")],
        "read",
    )
    assert (usage.input, usage.output, usage.usd) == (7, 3, 0)


@pytest.mark.parametrize("broken", [Reply("Half", cut=True), Reply("Half", error="out of memory")])
async def test_half_a_reply_is_no_reply(rig, broken):
    rig.configure("ollama")
    rig.fake.script = in_order(broken)
    with pytest.raises(ModelError) as caught:
        await rig.ask("ollama/m")
    assert caught.value.partial == "Half"
