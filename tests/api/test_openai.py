import asyncio
import base64
import contextlib

import openai
import pydantic
import pytest

from coterie.domain.errors import Unavailable
from coterie.protocols.openai.narration import HELD_CHARACTERS, WITHDRAWN
from tests.fakes.provider import Gate, HttpError, Reply, call, in_order
from tests.support.server import ServedTeam, in_process

MODEL = "coterie/lead"
LONG = "x" * HELD_CHARACTERS + "."
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


class Score(pydantic.BaseModel):
    points: int


@contextlib.asynccontextmanager
async def served(folder, script=lambda seen: "ok", **config):
    """The client checks every reply against OpenAI's own types."""
    async with (
        in_process(folder, script, **config) as team,
        openai.AsyncOpenAI(
            base_url=f"{team.url}/v1", api_key=team.token, _strict_response_validation=True
        ) as client,
    ):
        yield team, client


def user(content):
    return {"role": "user", "content": content}


def chat(client, *messages, headers=None, **options):
    messages = [user(each) if isinstance(each, str) else each for each in messages]
    return client.chat.completions.create(
        **{"model": MODEL, "messages": messages, "extra_headers": headers} | options
    )


async def text_of(stream):
    return "".join([c.choices[0].delta.content or "" async for c in stream if c.choices])


def spoken(seen):
    return [turn.text.partition("\n")[0] for turn in seen.messages]


async def test_models_are_the_agents(tmp_path):
    async with served(tmp_path, agents={"lead": {}, "help": {}}) as (_, client):
        assert [model.id async for model in client.models.list()] == [MODEL, "coterie/help"]
        assert (await client.models.retrieve("coterie/help")).id == "coterie/help"
        with pytest.raises(openai.NotFoundError, match=MODEL):
            await chat(client, "Hi", model="coterie/laed")


@pytest.mark.parametrize("wire", ["openai", "anthropic", "responses"])
async def test_the_messages_are_the_history(tmp_path, wire):
    async with served(tmp_path, in_order(Reply("Four", usage=(10, 2))), wire=wire) as (
        team,
        client,
    ):
        done = await chat(
            client,
            {"role": "system", "content": "Answer in words."},
            {"role": "assistant", "content": "Welcome"},
            "One and one?",
            {"role": "assistant", "content": [{"type": "text", "text": "Two"}]},
            "And twice that?",
            temperature=0.2,
        )
        assert done.choices[0].message.content == "Four"
        assert (done.usage.prompt_tokens, done.usage.total_tokens) == (10, 12)
        await chat(client, "Alone")
        first, second = team.fake.requests
        assert "Answer in words." in first.system
        assert spoken(first)[1:] == ["Welcome", "One and one?", "Two", "And twice that?"]
        assert spoken(second) == ["Alone"]


async def test_a_session_takes_only_the_last_message_and_knows_commands(tmp_path):
    session = {"X-Coterie-Session": "any name"}
    async with served(tmp_path) as (team, client):
        await chat(client, "One", headers=session)
        await chat(client, "One", {"role": "assistant", "content": "ok"}, "Two", headers=session)
        assert spoken(team.fake.requests[-1]) == ["One", "ok", "Two"]
        assert "fresh" in await text_of(await chat(client, "/new", headers=session, stream=True))
        await chat(client, "Three", headers=session)
        assert spoken(team.fake.requests[-1]) == ["Three"]


async def test_previous_response_id_continues_for_its_own_caller(tmp_path, client_with):
    async with served(tmp_path, agents={"lead": {}, "help": {}}) as (team, client):
        first = await client.responses.create(model=MODEL, input="One", instructions="Be brief.")
        assert first.output_text == "ok"
        assert "Be brief." in team.fake.requests[0].system
        following = {"model": MODEL, "input": [user("Two")], "previous_response_id": first.id}
        async with client.responses.stream(**following) as stream:
            deltas = [e.delta async for e in stream if e.type == "response.output_text.delta"]
            assert "".join(deltas) == (await stream.get_final_response()).output_text == "ok"
        assert spoken(team.fake.requests[-1]) == ["One", "ok", "Two"]
        with pytest.raises(openai.BadRequestError, match="share a session"):
            await client.responses.create(**following | {"model": "coterie/help"})
        bot = await client_with(team, "bot")
        assert (await bot.post("/v1/responses", json=following)).status_code == 404


async def test_images_reach_the_model_now_and_from_history(tmp_path):
    url = f"data:image/png;base64,{base64.b64encode(PNG).decode()}"
    async with served(tmp_path, models={"m": {"images": True}}) as (team, client):
        await chat(client, user([{"type": "image_url", "image_url": {"url": url}}]), "What is it?")
        image = {"type": "input_image", "image_url": url, "detail": "auto"}
        await client.responses.create(model=MODEL, input=[user([image])])
        for seen in team.fake.requests:
            assert [data for turn in seen.messages for _, data in turn.files] == [PNG]


async def test_a_format_is_checked_and_only_the_checked_answer_is_sent(tmp_path):
    def script(seen):
        return '```json\n{"points": 3}\n```' if "Fix that" in seen.last_user else '{"points": "x"}'

    async with served(tmp_path, script) as (_, client):
        asked = {"model": MODEL, "messages": [user("Score")], "response_format": Score}
        async with client.chat.completions.stream(**asked) as stream:
            assert (await stream.get_final_completion()).choices[0].message.parsed.points == 3
        parsed = await client.responses.parse(model=MODEL, input="Score", text_format=Score)
        assert parsed.output_parsed == Score(points=3)


async def test_what_is_unsupported_is_refused_before_any_work(tmp_path):
    def image(url):
        return [user([{"type": "image_url", "image_url": {"url": url}}])]

    broken = {"type": "json_schema", "json_schema": {"name": "x", "schema": {"type": 7}}}
    async with served(tmp_path) as (team, client):
        for options, word in [
            ({"tools": [{"type": "function", "function": {"name": "f"}}]}, "tools"),
            ({"n": 2}, "`n`"),
            ({"stop": ["x"]}, "stop"),
            ({"response_format": broken}, "JSON Schema"),
            ({"messages": []}, "messages"),
            ({"messages": [{"role": "assistant", "content": "x"}]}, "last message"),
            ({"messages": [{"role": "tool", "content": "x"}, user("x")]}, "tool"),
            ({"messages": image(f"{team.fake.origin}/a.png")}, "fetches no URL"),
            ({"messages": image("data:image/png;base64,é")}, "base64"),
        ]:
            with pytest.raises(openai.BadRequestError, match=word):
                await chat(client, "Hi", **options)
        with pytest.raises(openai.BadRequestError, match="background"):
            await client.responses.create(model=MODEL, input="Hi", background=True)
        assert team.fake.requests == []


async def test_approvals_are_denied(tmp_path):
    def script(seen):
        write = call("write_file", path="a", content="x")
        return seen.results[0] if seen.results else Reply(calls=[write])

    async with served(tmp_path, script, agents={"lead": {"permission": "ask"}}) as (team, client):
        assert "needs approval" in (await chat(client, "Write")).choices[0].message.content
        assert not (team.workspace / "a").exists()


async def test_a_failed_task_is_an_error_that_is_not_retried(tmp_path):
    async with served(tmp_path, lambda seen: HttpError(400, "No such thing")) as (team, client):
        with pytest.raises(openai.UnprocessableEntityError, match="No such thing") as failure:
            await chat(client, "Hi")
        (task,) = (await team.http.get("/api/tasks")).json()["tasks"]
        assert failure.value.response.headers["x-coterie-task"] == task["id"]
        with pytest.raises(openai.APIError, match="No such thing"):
            await text_of(await chat(client, "Hi", stream=True))
        stream = await client.responses.create(model=MODEL, input="Hi", stream=True)
        *_, last = [event async for event in stream]
        assert last.type == "response.failed"
        assert "No such thing" in last.response.error.message


async def test_a_key_reattaches_in_mid_reply(tmp_path):
    gate, key = Gate(), {"Idempotency-Key": "k"}
    async with served(tmp_path, in_order(Reply("All of it", hold_end=gate))) as (team, client):
        first = await chat(client, "Hi", headers=key, stream=True)
        await gate.reached()
        await first.close()
        again = await chat(client, "Hi", headers=key, stream=True)
        gate.release()
        assert await text_of(again) == "All of it"
        assert (await chat(client, "Hi", headers=key)).choices[0].message.content == "All of it"
        with pytest.raises(openai.ConflictError):
            await chat(client, "Something else", headers=key)
        assert len(team.fake.requests) == 1


async def test_a_retry_after_a_timeout_takes_over_the_same_task(tmp_path):
    gate = Gate()
    async with served(tmp_path, in_order(Reply("Once", hold=gate), "Anew")) as (team, client):
        retry = {"X-Stainless-Retry-Count": "1"}
        asking = asyncio.create_task(chat(client, "Hi"))
        await gate.reached()
        asking.cancel()
        await asyncio.sleep(0.3)  # For the server to see the connection close.
        retrying = await chat(client, "Hi", headers=retry, stream=True)
        gate.release()
        assert await text_of(retrying) == "Once"
        # That answer was delivered, so this is the retry of a request that never arrived.
        assert (await chat(client, "Hi", headers=retry)).choices[0].message.content == "Anew"
        assert len(team.fake.requests) == 2


async def test_a_retry_takes_over_a_stream_whose_connection_was_lost(tmp_path):
    gate = Gate()
    async with served(tmp_path, in_order(Reply("Once", hold=gate), "Anew")) as (team, client):
        retry = {"X-Stainless-Retry-Count": "1"}
        lost = await chat(client, "Hi", stream=True)
        await gate.reached()
        await lost.close()
        await asyncio.sleep(0.3)  # For the server to see the connection close.
        retrying = await chat(client, "Hi", headers=retry, stream=True)
        gate.release()
        assert await text_of(retrying) == "Once"
        assert await text_of(await chat(client, "Hi", headers=retry, stream=True)) == "Anew"
        assert len(team.fake.requests) == 2


async def test_a_retry_finds_the_task_of_a_commit_that_was_not_confirmed(tmp_path):
    async with served(tmp_path) as (team, client):

        async def unconfirmed(change):
            monkeypatch.undo()
            await team.core.engine.write(change)
            raise Unavailable("The connection to the database broke.")

        with pytest.MonkeyPatch.context() as monkeypatch:
            monkeypatch.setattr(team.core.engine, "write", unconfirmed)
            assert (await chat(client, "Hi")).choices[0].message.content == "ok"
        await team.idle()
        assert len(team.fake.requests) == 1


async def test_a_key_serves_one_request_even_when_two_come_together(tmp_path):
    key = {"Idempotency-Key": "k"}
    async with served(tmp_path) as (team, client):
        both, write = asyncio.Barrier(2), team.core.engine.write

        async def together(change):
            await both.wait()
            team.core.engine.write = write
            return await write(change)

        team.core.engine.write = together
        asked = [chat(client, {"role": "system", "content": s}, "Hi", headers=key) for s in "AB"]
        ends = await asyncio.gather(*asked, return_exceptions=True)
        assert sorted(type(end).__name__ for end in ends) == ["ChatCompletion", "ConflictError"]
        await chat(client, "/status", headers={"Idempotency-Key": "command"})
        with pytest.raises(openai.ConflictError):
            await chat(client, "Hi", headers={"Idempotency-Key": "command"})


async def test_a_stream_misses_nothing_of_a_model_that_answers_at_once(tmp_path, monkeypatch):
    heard = asyncio.Event()

    class Instant:
        async def reply(self, attempt, draft):
            draft.say("First. ")
            await asyncio.sleep(0.05)
            draft.say(LONG)
            await heard.wait()

    monkeypatch.setattr(ServedTeam, "providers", {"local": Instant()})
    async with served(tmp_path) as (_, client):
        for _ in range(2):  # The second finds all that a turn needs already loaded.
            text = ""
            heard.clear()
            async for chunk in await chat(client, "Hi", stream=True):
                if text := text + (chunk.choices[0].delta.content or ""):
                    heard.set()
            assert text == f"First. {LONG}"


async def test_other_methods_get_what_http_promises(tmp_path):
    async with served(tmp_path) as (team, _):
        for path, status in ("/v1/models", 200), (f"/v1/models/{MODEL}", 200), ("/v1/x", 404):
            head = await team.http.head(path)
            assert (head.status_code, head.content) == (status, b"")
        for method in ("GET", "HEAD", "OPTIONS", "DELETE"):
            refused = await team.http.request(method, "/v1/chat/completions")
            assert (refused.status_code, refused.headers["allow"]) == (405, "POST")
        assert not team.fake.requests


async def test_the_stream_is_the_answer_through_children_and_failed_attempts(tmp_path):
    gate = Gate()
    replies = in_order(
        Reply("Let me ask.", calls=[call("delegate", task="Look")], hold_end=gate),
        "What the child says",
        Reply("A wrong sta", cut=True),
        "The answer",
    )
    async with served(tmp_path, replies) as (team, client):
        stream = await chat(client, "Hi", stream=True, stream_options={"include_usage": True})
        await gate.reached()
        asyncio.get_running_loop().call_later(0.5, gate.release)  # A real call is slow to write.
        *chunks, last = [chunk async for chunk in stream]
        assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "The answer"
        assert chunks[-1].choices[0].finish_reason == "stop"
        assert last.usage.total_tokens > 0
        assert len(team.fake.requests) == 4


@pytest.mark.parametrize(
    ("answer", "whole"), [(f"{LONG} So", f"{LONG} So"), ("Blue", f"{LONG}{WITHDRAWN}Blue")]
)
async def test_text_comes_live_and_survives_a_late_failure(tmp_path, answer, whole):
    gate = Gate()
    async with served(tmp_path, in_order(Reply(LONG, hold_end=gate, cut=True), answer)) as (
        _,
        client,
    ):
        text = ""
        async for chunk in await chat(client, "Hi", stream=True):
            text += chunk.choices[0].delta.content or ""
            if text == LONG:
                gate.release()
        assert text == whole
