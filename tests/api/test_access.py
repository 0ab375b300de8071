import re

import pytest

from coterie.actions.access import revoke_token
from coterie.app.routers import build_app
from coterie.config.login import LINK_SECONDS, login_link
from coterie.domain.callers import access_of
from coterie.web import auth
from tests.fakes.provider import Reply, call
from tests.support.server import bearer, in_process

HELLO = {"conversation": "main", "text": "Hello"}


async def test_every_route_is_closed_unless_it_is_known_to_be_open(tmp_path, client_with):
    async with in_process(tmp_path) as team:
        nobody, scoped = await client_with(team), await client_with(team, "bot")
        for route in build_app(team.core).routes:
            path = re.sub(r"\{[^}]*\}", "x", route.path)
            access = access_of(getattr(route, "endpoint", route.app))
            if access == "public":
                assert re.fullmatch(r"/healthz|/login|/static.*|.*/agent-card\.json", path)
                continue
            if access == "token":
                assert re.match(r"/(v1|a2a|api/chat|api/tasks|openapi\.json)", path)
            for method in getattr(route, "methods", None) or ["GET"]:
                assert (await nobody.request(method, path)).status_code == 401, path
                if access == "owner":
                    assert (await scoped.request(method, path)).status_code == 403, path
        assert (await nobody.get("/healthz")).json() == {"status": "ok"}
        assert (await nobody.get("/nothing")).status_code == 401
        assert (await nobody.get("/api/inbox", headers=bearer("wrong"))).status_code == 401


async def test_host_and_origin_must_be_ours(tmp_path):
    async with in_process(tmp_path, http={"public_url": "https://team.example.org"}) as team:
        for headers, status in [
            ({"Host": "rebound.example.org"}, 403),
            ({"Host": "localhost:1"}, 200),
            ({"Host": "[::1]:1"}, 200),
            ({"Host": "Team.Example.org"}, 200),
            ({"Origin": "https://other.example.org"}, 403),
            ({"Origin": "http://127.0.0.1:1"}, 403),
            ({"Origin": "null"}, 403),
            ({"Origin": team.url}, 200),
            ({"Origin": "https://team.example.org"}, 200),
        ]:
            answer = await team.http.get("/api/inbox", headers=headers)
            assert answer.status_code == status, headers


async def test_a_link_logs_one_browser_in_until_it_logs_out(tmp_path, client_with):
    async with in_process(tmp_path) as team:
        browser, other = await client_with(team), await client_with(team)
        now = team.core.clock.now()
        link = login_link(team.url, team.token, now, "/board")
        entered = await browser.get(link)
        assert entered.headers["location"] == "/board"
        assert "HttpOnly" in entered.headers["set-cookie"]
        assert "SameSite=lax" in entered.headers["set-cookie"]
        assert (await browser.get(link)).status_code == 303
        for refused in (
            link,
            login_link(team.url, team.token, now - LINK_SECONDS - 1),
            login_link(team.url, "another token", now),
            "/login?code=é",
        ):
            assert (await other.get(refused)).status_code == 401
        away = await other.get(login_link(team.url, team.token, now, "//other.example.org"))
        assert away.headers["location"] == "/"

        ours = {"Origin": team.url}
        assert (await browser.post("/api/chat", json=HELLO)).status_code == 403
        assert (await browser.post("/api/chat", json=HELLO, headers=ours)).status_code == 200
        await team.restart()
        assert (await browser.get("/api/inbox")).status_code == 200
        kept = dict(browser.cookies)
        await browser.post("/logout", headers=ours)
        browser.cookies.update(kept)
        assert (await browser.get("/api/inbox")).status_code == 401


async def test_a_new_owner_token_ends_the_old_one_and_its_logins(tmp_path, client_with):
    async with in_process(tmp_path) as team:
        browser = await client_with(team)
        await browser.get(login_link(team.url, team.token, team.core.clock.now()))
        team.core.home.token.write_text("a-new-token-of-some-length\n")
        await team.core.settings.refresh()
        assert (await team.http.get("/api/inbox")).status_code == 401
        assert (await browser.get("/api/inbox")).status_code == 401
        fresh = bearer("a-new-token-of-some-length")
        assert (await team.http.get("/api/inbox", headers=fresh)).status_code == 200


async def test_a_scoped_token_has_only_its_own_agents_tasks_and_chats(tmp_path, client_with):
    async with in_process(tmp_path, agents={"lead": {}, "help": {}}) as team:
        bot, rival = await client_with(team, "bot", ["help"]), await client_with(team, "rival")
        file = {"name": "a.txt", "data": "aGk="}
        message = HELLO | {"id": "1", "files": [file]}
        tasks = [
            (await client.post("/api/chat", json=message)).json()["task"]
            for client in (team.http, rival, bot)
        ]
        assert len(set(tasks)) == 3
        own = (await bot.get(f"/api/tasks/{tasks[2]}?wait=60")).json()
        assert (own["assignee"], own["requester"]) == ("help", "peer:bot")
        assert [task["id"] for task in (await bot.get("/api/tasks")).json()["tasks"]] == tasks[2:]
        messages = (await bot.get("/api/chat/main/messages")).json()["messages"]
        assert [message["author"] for message in messages] == ["peer:bot", "help"]
        download = f"/api/chat/main/files/{messages[0]['files'][0]['id']}"
        assert (await bot.get(download)).content == b"hi"
        assert (await rival.get(download)).status_code == 404
        for other in tasks[:2]:
            for path in ("", "/tree", "/events"):
                assert (await bot.get(f"/api/tasks/{other}{path}")).status_code == 404
            for verb in ("stop", "retry", "steer"):
                refused = await bot.post(f"/api/tasks/{other}/{verb}", json={"text": "Go"})
                assert refused.status_code == 404
        for wider in ({"agent": "lead"}, {"folder": "/"}, {"can_answer": True}):
            assert (await bot.post("/api/chat", json=HELLO | wider)).status_code == 403
        switched = await bot.post("/api/chat", json=HELLO | {"text": "/agent lead"})
        assert "no agent 'lead'" in switched.json()["reply"]
        assert [m["id"] for m in (await bot.get("/v1/models")).json()["data"]] == ["coterie/help"]


async def test_a_scoped_token_cannot_steer_the_agents_that_its_own_asked(tmp_path, client_with):
    def script(seen):
        if "Hello" in seen.last_user and not seen.results:
            return Reply(calls=[call("delegate", task="Look", agent="admin")])
        return "ok"

    async with in_process(tmp_path, script, agents={"lead": {}, "admin": {}}) as team:
        bot = await client_with(team, "bot")
        task = (await bot.post("/api/chat", json=HELLO)).json()["task"]
        (child,) = (await bot.get(f"/api/tasks/{task}?wait=60")).json()["children"]
        assert (await bot.post(f"/api/tasks/{child}/steer", json={"text": "x"})).status_code == 403
        assert (await bot.post(f"/api/tasks/{task}/steer", json={"text": "x"})).status_code == 200


@pytest.mark.parametrize("replaced", [False, True])
async def test_revoking_ends_a_token_and_its_streams(tmp_path, client_with, events, replaced):
    async with in_process(tmp_path) as team:
        bot = await client_with(team, "bot")
        secret = bot.headers["authorization"].removeprefix("Bearer ")
        assert secret not in str(
            await team.core.db.read(lambda db: db.rows("SELECT * FROM tokens"))
        )
        task = (await bot.post("/api/chat", json=HELLO)).json()["task"]
        await team.settled(task)
        cursor = (await bot.get("/api/chat/main/messages")).json()["cursor"]
        async with bot.stream("GET", f"/api/chat/main/events?after={cursor}") as response:
            await team.core.db.write(lambda tx: revoke_token(tx, "bot"))
            if replaced:
                await client_with(team, "bot")
            await team.http.post(f"/api/tasks/{task}/steer", json={"text": "Private"})
            assert await anext(events(response), None) is None
        assert (await bot.get("/v1/models")).status_code == 401


@pytest.mark.parametrize("path", ["/api/chat", "/v1/chat/completions"])
async def test_a_body_over_the_limit_is_refused(tmp_path, monkeypatch, path):
    monkeypatch.setattr(auth, "MAX_BODY_BYTES", 1000)

    async def chunks():
        for _ in range(3):
            yield b" " * 400

    async with in_process(tmp_path) as team:
        for content in (b" " * 1001, chunks()):
            refused = await team.http.post(path, content=content)
            assert refused.status_code == 413
            assert "1,000 bytes" in refused.json()["error"]["message"]


async def test_a_browser_gets_its_errors_as_pages(tmp_path, client_with):
    html = {"Accept": "text/html"}
    async with in_process(tmp_path) as team:
        browser = await client_with(team)
        for answer, status, words in [
            (await browser.get("/", headers=html), 401, "sign-in link"),
            (await browser.get("/login?code=spent", headers=html), 401, "works once"),
            (await team.http.get("/nothing", headers=html), 404, "Not found"),
        ]:
            assert answer.status_code == status
            assert answer.headers["content-type"].startswith("text/html")
            assert words in answer.text
