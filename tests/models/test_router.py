"""Retries, fallbacks, quotas and budgets."""

import asyncio
import json
import socket
from email.utils import formatdate
from typing import get_args

import pytest
from openai.types.responses import ResponseError

from coterie.domain.entries import User
from coterie.domain.files import File
from coterie.domain.models import ContextOverflow, EmptyReply, ModelError
from coterie.domain.settings import ModelSettings
from coterie.domain.tasks import Interrupt, Reason, Wait
from coterie.models.failures import Kind, classify, read_error, stated_window
from coterie.models.router import Router
from tests.fakes.provider import Gate, HttpError, Raw, Reply, in_order

QUOTA = HttpError(429, "Limit reached", {"retry-after": 5 * 3600})


def by_model(**replies):
    return lambda seen: replies[seen.model]


@pytest.mark.parametrize(
    "trouble",
    [HttpError(500), HttpError(529), Reply("Hal", error="Overloaded"), Reply("Hal", cut=True)],
)
async def test_passing_trouble_is_retried_and_shown_once(rig, model, trouble):
    rig.fake.script = in_order(trouble, "Whole")
    assert (await rig.ask(model)).text == rig.shown == "Whole"
    assert len(rig.meter.quotes) == 2
    assert len(rig.meter.spent) == (2 if isinstance(trouble, Reply) else 1)


async def test_retries_end_with_the_cause_and_the_partial_text(rig, model):
    rig.fake.script = in_order(Reply("Hal", error="The GPU fell over"))
    with pytest.raises(ModelError, match=f"{model}: The GPU fell over") as caught:
        await rig.ask(model)
    assert caught.value.partial == "Hal"
    assert len(rig.fake.requests) == 5
    assert rig.clock.slept == sorted(rig.clock.slept)
    rig.fake.script = in_order("Back")
    assert (await rig.ask(model)).text == "Back"


@pytest.mark.parametrize(
    ("error", "seconds"),
    [
        (HttpError(429, headers={"retry-after": 7}), 7),
        (HttpError(503, headers={"retry-after-ms": 1500, "retry-after": 2}), 1.5),
        (HttpError(429, headers={"retry-after": formatdate(1_800_000_030, usegmt=True)}), 30),
        (HttpError(429, "Please try again in 12.5s.", {"retry-after": "soon"}), 12.5),
    ],
)
async def test_a_short_limit_is_slept_out(rig, model, error, seconds):
    rig.fake.script = in_order(error, "ok")
    await rig.ask(model)
    assert rig.clock.slept == [seconds]


async def test_a_long_limit_makes_the_task_wait(rig, model):
    rig.fake.script = by_model(m=QUOTA, broken=HttpError(401))
    with pytest.raises(Interrupt) as caught:
        await rig.ask([model, "chat/broken"])
    wait = caught.value.result
    assert (wait.reason, wait.until) == (Reason.QUOTA, rig.clock.now() + 5 * 3600)
    assert "Limit reached" in wait.detail and rig.clock.slept == []


async def test_a_spent_model_is_passed_over_until_its_reset(rig):
    rig.fake.script = by_model(first=QUOTA, second="ok")
    for _ in range(2):
        assert (await rig.ask(["msgs/first", "chat/second"])).model == "chat/second"
    assert [seen.model for seen in rig.fake.requests] == ["first", "second", "second"]
    rig.clock.advance(5 * 3600 + 1)
    rig.fake.script = in_order("ok")
    assert (await rig.ask(["msgs/first", "chat/second"])).model == "msgs/first"


async def test_the_only_model_with_quota_left_gets_all_its_tries(rig):
    rig.fake.script = by_model(first=QUOTA, second="ok")
    await rig.ask(["msgs/first", "chat/second"])
    replies = iter([*[HttpError(500)] * 4, "Back"])
    rig.fake.script = lambda seen: QUOTA if seen.model == "first" else next(replies)
    assert (await rig.ask(["msgs/first", "chat/second"])).text == "Back"


async def test_an_outage_that_names_a_long_pause_is_still_tried_again(rig):
    down = HttpError(502, headers={"retry-after": 120})
    rig.fake.script = by_model(first=down, second="ok")
    await rig.ask(["chat/first", "chat/second"])
    assert rig.clock.slept == []
    rig.fake.script = in_order(down, "Back")
    assert (await rig.ask("chat/m")).text == "Back"
    assert rig.clock.slept == [60]


def in_stream(event):
    return Raw(b"data: %b\n\n" % json.dumps(event).encode())


def failed_response(code, message="It failed"):
    failed = {"status": "failed", "error": {"code": code, "message": message}}
    return in_stream({"type": "response.failed", "response": failed})


@pytest.mark.parametrize("code", get_args(ResponseError.model_fields["code"].annotation))
async def test_a_failed_response_is_repeated_only_if_that_can_help(rig, code):
    rig.fake.script = in_order(failed_response(code))
    with pytest.raises(ModelError, match="It failed"):
        await rig.ask("resp/m")
    passing = code in ("server_error", "rate_limit_exceeded", "vector_store_timeout")
    assert (len(rig.fake.requests) > 1) == passing


async def test_an_image_that_fails_a_response_does_not_end_the_session(rig):
    broken = failed_response("image_parse_error")
    rig.fake.script = lambda seen: broken if seen.messages[0].files else "ok"
    asked = User("See", (File("a.png", "image/png", b"bad"),))
    assert (await rig.ask("resp/gpt-5", asked)).text == "ok"


@pytest.mark.parametrize(
    ("kind", "advice"), [("billing_error", "Add credit"), ("not_found_error", "model's name")]
)
async def test_an_error_inside_a_stream_means_what_its_status_would(rig, kind, advice):
    error = {"type": "error", "error": {"type": kind, "message": "No"}}
    rig.fake.script = in_order(in_stream(error))
    with pytest.raises(ModelError, match=advice):
        await rig.ask("msgs/m")
    assert len(rig.fake.requests) == 1


async def test_a_fallback_gives_one_reply(rig):
    rig.fake.script = by_model(first=Reply("Hal", cut=True), second="Whole")
    assert (await rig.ask(["nowhere/x", "msgs/first", "resp/second"])).text == rig.shown == "Whole"
    assert [usage.model for usage in rig.meter.spent] == [*["msgs/first"] * 2, "resp/second"]


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        (HttpError(404, "No such model"), "model's name"),
        (HttpError(429, "You exceeded your quota", code="insufficient_quota"), "Add credit"),
        (HttpError(429, "You have reached your API usage limits"), "Add credit"),
        (HttpError(400, "API key not valid. Please pass a valid API key."), "key_env"),
        (HttpError(307, headers={"location": "/v1/messages"}), "base_url"),
        (Raw(b"<html>", "text/html"), "base_url"),
    ],
)
async def test_what_a_retry_cannot_mend_fails_at_once(rig, reply, advice):
    rig.fake.script = in_order(reply)
    with pytest.raises(ModelError, match=advice):
        await rig.ask("chat/m")
    assert (len(rig.fake.requests), rig.meter.spent) == (1, [])


@pytest.mark.parametrize("reply", [Reply(), Reply(" \n"), Reply(reasoning="Hmm")])
async def test_empty_replies(rig, model, reply):
    rig.fake.script = in_order(reply)
    with pytest.raises(EmptyReply):
        await rig.ask(model)
    assert len(rig.meter.spent) == 3
    rig.fake.script = in_order(reply, "ok")
    assert (await rig.ask(model)).text == rig.shown == "ok"


async def test_overflow_is_named_and_teaches_the_window(rig, model):
    rig.fake.window = 2000
    with pytest.raises(ContextOverflow):
        await rig.ask([model, "chat/other"], User("word " * 5000))
    assert rig.fake.overflows == 1
    assert rig.router.describe(model).window == (128_000 if model == "resp/m" else 2000)


@pytest.mark.parametrize(
    ("message", "window"),
    [
        ("request (5000 tokens) exceeds the available context size (4096 tokens)", 4096),
        ("The input token count (9) exceeds the maximum number of tokens allowed (1048576)", 2**20),
        ("This model's maximum prompt length is 131072 but the request contains 200000", 131072),
        ("40000 tokens, too large for model with 32768 maximum context length", 32768),
        ("Please reduce the length of the messages or completion.", None),
    ],
)  # fmt: skip
def test_the_ways_to_say_overflow(message, window):
    failure = read_error([{"error": {"message": message}}], 400)
    assert (classify(failure), stated_window(failure)) == (Kind.OVERFLOW, window)


@pytest.mark.parametrize(
    "message",
    [
        "This model's maximum context length is 8000 tokens. However, you requested 8292 tokens",
        "max_tokens: 8192 > 2000, which is the maximum allowed number of output tokens",
    ],
)
async def test_an_output_cap_that_is_too_high_is_lowered_for_good(rig, message):
    rig.fake.script = lambda seen: "ok" if seen.max_tokens <= 2000 else HttpError(400, message)
    await rig.ask("chat/m")
    await rig.ask("chat/m")
    assert [seen.max_tokens for seen in rig.fake.requests] == [8192, 2000, 2000]


async def test_the_meter_sets_the_cap_and_the_config_sets_the_price(rig, model):
    rig.configure(model[:4], models={"m": ModelSettings(input_price=2, output_price=10)})
    rig.meter.allowed = 77
    rig.fake.script = in_order(Reply("ok", usage=(1000, 50, 500)))
    reply = await rig.ask(model, tokens=1234)
    (quote,), (usage,) = rig.meter.quotes, rig.meter.spent
    assert rig.fake.requests[0].max_tokens == 77
    assert (quote.input, quote.input_price, quote.output_price) == (1234, 2e-6, 1e-5)
    assert (usage.input, usage.output, usage.cache_read) == (1000, 50, 500)
    assert (usage.usd, reply.context_tokens) == (pytest.approx(0.0035), 1550)


async def test_no_call_is_made_past_the_budget(rig):
    async def refuse(quote):
        raise Interrupt(Wait(Reason.BUDGET))

    rig.meter.reserve = refuse
    with pytest.raises(Interrupt):
        await rig.ask(["chat/m", "resp/m"])
    assert rig.fake.requests == []


async def test_a_cancelled_call_is_still_counted(rig, model):
    rig.fake.script = in_order(Reply("Half of it", hold_end=Gate()))
    call = asyncio.create_task(rig.ask(model))
    while not rig.deltas:
        await asyncio.sleep(0.005)
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    assert rig.meter.spent[0].output > 0


@pytest.mark.parametrize("when", ["hold", "hold_end"])
async def test_a_silent_server_times_out(rig, when):
    rig.configure("chat", timeout=0.05)
    rig.fake.script = in_order(Reply("Hal", **{when: Gate()}))
    with pytest.raises(ModelError, match=r"no reply for 0\.05 s"):
        await rig.ask("chat/m")


async def test_a_server_that_is_down(rig, model):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        rig.configure(model[:4], base_url=f"http://127.0.0.1:{closed.getsockname()[1]}/v1")
        with pytest.raises(ModelError, match=r"connection failed.*is up"):
            await rig.ask(model)


async def test_calls_do_not_queue_for_connections(rig):
    gate = Gate()
    rig.fake.script = in_order(Reply("ok", hold=gate))
    calls = asyncio.gather(*(rig.ask("chat/m") for _ in range(300)))
    await gate.reached(300)
    gate.release()
    assert {reply.text for reply in await calls} == {"ok"}


async def test_a_provider_in_process_is_free(rig):
    class Echo:
        async def reply(self, attempt, draft):
            draft.say(f"{attempt.model}: {attempt.prompt.messages[-1].text}")

    rig.router = Router(rig.settings, rig.clock, {"demo": Echo()})
    assert (await rig.ask("demo/script")).text == "script: Hi"
    assert rig.meter.spent[0].usd == 0


@pytest.mark.parametrize("status", [413, 429])  # Groq's and OpenAI's.
async def test_a_plan_with_few_tokens_a_minute_still_answers(rig, status):
    words = "Request too large for m on tokens per minute (TPM): Limit 8000, Requested 8300"
    refusal = HttpError(status, words, code="rate_limit_exceeded")
    rig.fake.script = lambda seen: "ok" if seen.tokens + seen.max_tokens <= 8000 else refusal
    assert (await rig.ask("chat/m")).text == "ok"
    assert (len(rig.fake.requests), rig.router.describe("chat/m").window) == (2, 8000)


async def test_a_daily_limit_is_waited_out(rig):
    reset = int(rig.clock.now()) + 7200
    rig.fake.script = in_order(HttpError(429, "Per day", {"X-RateLimit-Reset": reset * 1000}))
    with pytest.raises(Interrupt) as caught:
        await rig.ask("chat/m")
    assert caught.value.args[0].until == pytest.approx(reset, abs=1)
