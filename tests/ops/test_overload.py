"""Work queues up to `workers.max_queued`. Then every way in says 429, and stores nothing."""

from tests.fakes.provider import Gate, HttpError, Reply
from tests.support.server import in_process

LIMIT = 3
STORED = "SELECT (SELECT count(*) FROM messages), (SELECT count(*) FROM mail), count(*) FROM tasks"


async def test_every_way_in_is_refused_until_the_queue_shortens(tmp_path, either_store):
    gate = Gate()

    def script(seen):
        return HttpError(400) if "Fail" in seen.last_user else Reply("ok", hold=gate)

    workers = {"concurrency": 1, "max_queued": LIMIT}
    async with in_process(tmp_path, script, workers=workers, a2a={"serve": True}) as team:

        async def post(path, /, **body):
            return (await team.http.post(path, json=body)).raise_for_status().json()

        failed = await team.ask("Fail", "web:failed")
        project = await post("/api/projects", name="Shop", path=str(team.workspace))
        channel = await post(f"/api/projects/{project['id']}/channels", name="ideas")
        threads = f"/api/channels/{channel['id']}/threads"
        schedule = await post("/api/schedules", when="0 0 1 1 *", text="Hi")
        first = await post(threads, text="@lead Hi")
        await gate.reached()
        accepted = {
            "/api/chat": {"conversation": "a", "text": "Hi", "id": "1"},
            threads: {"text": "@lead Hi", "id": "2"},
            "/api/cards": {"title": "Hi", "id": "3"},
        }
        for path, body in accepted.items():
            await post(path, **body)

        before = await team.core.db.read(lambda db: db.row(STORED))
        model, hello = {"model": "coterie/lead"}, [{"role": "user", "content": "Hi"}]
        a2a = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "Hi"}]}
        rpc = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": a2a}}
        ways = [
            *((path, body | {"id": "new"}) for path, body in accepted.items()),
            (f"/api/threads/{first['thread']}/messages", {"text": "@lead More"}),
            ("/v1/chat/completions", model | {"messages": hello}),
            ("/v1/chat/completions", model | {"messages": hello, "stream": True}),
            ("/v1/responses", model | {"input": "Hi"}),
            ("/api/terminal/say", {"session": "s", "text": "Hi", "key": "k", "folder": "/"}),
            (f"/api/tasks/{failed.id}/retry", {}),
            (f"/api/tasks/{failed.id}/steer", {"text": "Again"}),
            (f"/api/schedules/{schedule['id']}/run", {}),
            ("/a2a", rpc),
            ("/a2a/message:send", {"message": a2a}),
        ]
        wrong = []
        for path, body in ways:
            reply = await team.http.post(path, json=body, headers={"A2A-Version": "1.0"})
            if reply.status_code != 429 or "workers.max_queued" not in reply.text:
                wrong.append((path, reply.status_code, reply.text))
        # What was accepted is still found, and running work can still be steered.
        again = [*accepted.items(), (f"/api/tasks/{first['tasks'][0]}/steer", {"text": "Quick"})]
        assert await team.core.db.read(lambda db: db.row(STORED)) == before, wrong
        for path, body in again:
            if not (reply := await team.http.post(path, json=body)).is_success:
                wrong.append((path, reply.status_code, reply.text))
        gate.release()
        assert not wrong

        await team.idle()
        done = "SELECT count(*) FROM tasks WHERE status = 'done'"
        assert await team.core.db.read(lambda db: db.value(done)) == LIMIT + 1
        assert (await team.ask("Hi")).outcome.text == "ok"
