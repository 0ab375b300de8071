import base64

from coterie.domain.errors import Unavailable
from tests.fakes.provider import Gate, HttpError, Reply, call, in_order
from tests.support.server import in_process
from tests.support.team import eventually


async def say(team, text="Hello", conversation="main", **fields):
    body = {"conversation": conversation, "text": text, **fields}
    return (await team.http.post("/api/chat", json=body)).raise_for_status().json()["task"]


async def get(team, path):
    return (await team.http.get(path)).raise_for_status().json()


async def first_item(team):
    async def items():
        return (await get(team, "/api/inbox"))["items"]

    return (await eventually(items))[0]


async def test_a_repeated_id_changes_nothing_within_its_conversation(tmp_path):
    async with in_process(tmp_path, lambda seen: "Hi") as team:
        task_id = await say(team, id="1", conversation="a/b é")
        assert await say(team, id="1", conversation="a/b é") == task_id
        task = await get(team, f"/api/tasks/{task_id}?wait=60")
        assert (task["status"], task["result"], len(task["runs"])) == ("done", "Hi", 1)
        messages = (await get(team, "/api/chat/a/b é/messages"))["messages"]
        assert [(m["author"], m["text"]) for m in messages] == [
            ("person:owner", "Hello"),
            ("lead", "Hi"),
        ]
        assert (await get(team, "/api/usage"))["usage"]["lead"]["calls"] == 1
        assert await say(team, id="1", conversation="other") != task_id


async def test_messages_and_requests_come_in_pages(tmp_path):
    async with in_process(tmp_path) as team:
        tasks = [(await team.ask(f"Number {n}")).id for n in range(3)]
        last = await get(team, "/api/chat/main/messages?limit=4")
        first = await get(team, f"/api/chat/main/messages?limit=4&before={last['before']}")
        assert first["before"] is None
        texts = [message["text"] for message in first["messages"] + last["messages"]]
        assert texts == ["Number 0", "ok", "Number 1", "ok", "Number 2", "ok"]
        newest = (await get(team, "/api/tasks?limit=2"))["tasks"]
        oldest = (await get(team, f"/api/tasks?before={newest[-1]['id']}"))["tasks"]
        assert [task["id"] for task in newest + oldest] == tasks[::-1]


async def test_a_stream_cut_after_every_event_loses_and_doubles_nothing(tmp_path, events):
    async with in_process(tmp_path) as team:
        for n in range(3):
            await say(team, f"Number {n}")
            await say(team, "Elsewhere", "other")
        seen, cursor = [], "0"
        while len(seen) < 6:
            headers = {"Last-Event-ID": cursor}
            async with team.http.stream("GET", "/api/chat/main/events", headers=headers) as stream:
                event_id, name, data = await anext(events(stream))
            cursor = event_id or cursor
            if name == "message":
                seen.append(data)
                if len(seen) == 2:
                    await team.restart()
        assert seen == (await get(team, "/api/chat/main/messages"))["messages"]


async def test_text_is_streamed_while_it_is_written(tmp_path, events):
    start, end = Gate(), Gate()
    async with in_process(tmp_path, in_order(Reply("Slowly", hold=start, hold_end=end))) as team:
        task_id = await say(team)
        async with (
            team.http.stream("GET", "/api/chat/main/events") as chat,
            team.http.stream("GET", f"/api/tasks/{task_id}/events") as task,
        ):
            in_chat, in_task, text = events(chat), events(task), ""
            await anext(in_chat), await anext(in_task)
            start.release()
            while text != "Slowly":
                event_id, name, data = await anext(in_chat)
                if name == "live":
                    assert event_id is None
                    text += data["text"]
            end.release()
            *_, standing, finished = [event async for event in in_task]
            assert (standing[2]["text"], finished[1]) == ("Slowly", "finished")


async def test_attachments_go_up_and_come_down_unable_to_run(tmp_path):
    page = b"<script>alert(1)</script>"
    async with in_process(tmp_path) as team:
        file = {"name": 'pagé".html', "data": base64.b64encode(page).decode()}
        await team.settled(await say(team, "", files=[file]))
        assert page.decode() in team.fake.requests[0].last_user
        (stored,) = (await get(team, "/api/chat/main/messages"))["messages"][0]["files"]
        download = await team.http.get(f"/api/files/{stored['id']}")
        assert download.content == page
        assert download.headers["content-type"] == "application/octet-stream"
        assert download.headers["content-disposition"].endswith("pag%C3%A9%22.html")


async def test_an_approval_for_always_saves_a_rule_that_can_be_removed(tmp_path):
    def script(seen):
        return "Done" if seen.results else Reply(calls=[call("write_file", path="a", content="x")])

    async with in_process(tmp_path, script, agents={"lead": {"permission": "ask"}}) as team:
        task_id = await say(team)
        item = await first_item(team)
        assert item["kind"] == "approval"
        for body, status in [
            ({}, 400),
            ({"text": "approve"}, 400),
            ({"decision": "approve", "text": "x"}, 400),
            ({"decision": "approve", "scope": "always"}, 200),
            ({"decision": "approve", "scope": "always"}, 200),
            ({"decision": "decline"}, 409),
        ]:
            answered = await team.http.post(f"/api/tasks/{item['id']}/answer", json=body)
            assert answered.status_code == status, answered.text
        await team.settled(task_id)
        assert (team.workspace / "a").read_text() == "x"
        tree = (await get(team, f"/api/tasks/{item['id']}/tree"))["tasks"]
        assert [task["id"] for task in tree] == [task_id, item["id"]]
        (rule,) = (await get(team, "/api/rules"))["rules"]
        assert (await team.http.delete(f"/api/rules/{rule['id']}")).status_code == 204
        assert await get(team, "/api/rules") == {"rules": []}


async def test_a_question_is_answered_with_text(tmp_path):
    def script(seen):
        return seen.results[0] if seen.results else Reply(calls=[call("ask", question="Which?")])

    async with in_process(tmp_path, script) as team:
        task_id = await say(team)
        item = await first_item(team)
        await team.http.post(f"/api/tasks/{item['id']}/answer", json={"text": "The blue one"})
        assert "The blue one" in (await team.settled(task_id)).outcome.text


async def test_stop_retry_and_steer(tmp_path):
    gate = Gate()
    async with in_process(tmp_path, in_order(Reply("No", hold=gate), "Second", "Third")) as team:
        path = f"/api/tasks/{await say(team)}"
        await gate.reached()
        assert (await get(team, f"{path}?wait=0.01"))["status"] == "running"
        assert (await team.http.post(f"{path}/retry")).status_code == 409
        assert (await team.http.post(f"{path}/stop")).json()["status"] == "cancelled"
        gate.release()
        await team.http.post(f"{path}/retry")
        assert (await get(team, f"{path}?wait=60"))["result"] == "Second"
        for _ in range(2):
            await team.http.post(f"{path}/steer", json={"text": "More", "id": "1"})
            assert (await get(team, f"{path}?wait=60"))["result"] == "Third"
        assert len(team.fake.requests) == 3


async def test_bad_input_is_named_and_stores_nothing(tmp_path):
    async with in_process(tmp_path, lambda seen: HttpError(400)) as team:
        for content, status, word in [
            (b"", 400, "JSON"),
            (b'{"conversation": "a", "text": "\xff"}', 400, "UTF-8"),
            (b'{"conversation": "a", "text": "\\ud800"}', 400, "JSON"),
            (b'{"conversation": "a", "txt": "x"}', 400, "txt"),
            (b'{"conversation": "a", "text": " "}', 400, "empty"),
            (b'{"conversation": "", "text": "x"}', 400, "conversation"),
            (b'{"conversation": "a", "text": "x", "folder": "rel"}', 400, "absolute"),
            (b'{"conversation": "a", "text": "x", "agent": "laed"}', 404, "lead"),
        ]:
            refused = await team.http.post("/api/chat", content=content)
            assert refused.status_code == status, content
            assert word in refused.json()["error"]["message"], content
        assert "limit" in (await team.http.get("/api/tasks?limit=0")).json()["error"]["message"]
        assert await get(team, "/api/tasks") == {"tasks": []}


async def test_overload_and_lost_storage_ask_for_a_retry(tmp_path, monkeypatch):
    gate, hello = Gate(), {"conversation": "main", "text": "Hello"}
    async with in_process(
        tmp_path, lambda seen: Reply("ok", hold=gate), workers={"max_queued": 1}
    ) as team:
        await say(team)
        await gate.reached()
        await say(team)
        full = await team.http.post("/api/chat", json=hello)
        assert (full.status_code, full.headers["retry-after"]) == (429, "1")
        gate.release()
        await team.idle()

        def write(change, commit=None):
            raise Unavailable("The disk is full.")

        with monkeypatch.context() as patched:
            patched.setattr(team.core.db, "write", write)
            assert (await team.http.post("/api/chat", json=hello)).status_code == 503


async def test_a_wrong_method_is_told_all_the_right_ones(tmp_path):
    async with in_process(tmp_path) as team:
        refused = await team.http.delete("/api/agents")
        assert (refused.status_code, refused.headers["allow"]) == (405, "GET, HEAD, POST")


async def test_a_long_history_keeps_its_order(tmp_path):
    said = [{"role": ("user", "assistant")[n % 2], "content": str(n)} for n in range(251)]
    async with in_process(tmp_path) as team:
        await team.http.post("/v1/chat/completions", json={"model": "lead", "messages": said})
        heard = [turn.text.partition("\n")[0] for turn in team.fake.requests[0].messages]
        assert heard == [each["content"] for each in said]


async def test_head_needs_what_get_needs(tmp_path, client_with):
    async with in_process(tmp_path) as team:
        stranger = await client_with(team)
        answers = [await stranger.head(path) for path in ("/healthz", "/api/agents")]
        assert [each.status_code for each in answers] == [200, 401]


async def test_a_value_of_the_wrong_type_is_not_guessed_at(tmp_path):
    schedule = {"when": "every day at 08:00", "text": "Brief me"}
    async with in_process(tmp_path) as team:
        for cap, status in [(True, 400), ("5", 400), (5, 200)]:
            answer = await team.http.post("/api/schedules", json=schedule | {"daily_usd": cap})
            assert answer.status_code == status
