import base64

import pytest

from coterie.context.drafts import Author, Draft
from coterie.context.vault import Vault
from tests.support.server import in_process


async def ask(team, method, path, status=200, /, **body):
    response = await team.http.request(method, f"/api{path}", json=body or None)
    assert response.status_code == status, response.text
    return response.json()


async def test_projects_channels_and_threads(tmp_path):
    async with in_process(tmp_path) as team:
        await ask(team, "POST", "/projects", 400, name="Shop", path=str(tmp_path / "absent"))
        await ask(team, "POST", "/projects", 400, name="S", path=str(team.workspace), max_runs=0)
        project = await ask(team, "POST", "/projects", name="Shop", path=str(team.workspace))
        assert project["max_runs"] == 4
        assert (await ask(team, "PATCH", "/projects/shop", max_runs=2))["max_runs"] == 2
        at = f"/projects/{project['id']}"
        channel = f"/channels/{(await ask(team, 'POST', f'{at}/channels', name='#ui'))['id']}"
        await ask(team, "PATCH", channel, 409, name="General")
        file = {"name": "a.txt", "data": base64.b64encode(b"attached words").decode()}
        posted = await ask(team, "POST", f"{channel}/threads", text="@lead read", files=[file])
        await team.settled(posted["tasks"][0])
        assert "attached words" in team.fake.requests[0].last_user
        thread = f"/threads/{posted['thread']}"
        (reply,) = (await ask(team, "GET", f"{thread}/messages?limit=1"))["messages"]
        (first,) = (await ask(team, "GET", f"{thread}/messages?before={reply['seq']}"))["messages"]
        assert (reply["author"], reply["text"], first["tasks"]) == ("lead", "ok", posted["tasks"])
        assert (await ask(team, "GET", f"{channel}/threads"))["threads"][0]["messages"] == 2
        assert await ask(team, "GET", f"{thread}/tasks") == {"tasks": []}
        for archived, listing in ((channel, f"{at}/channels"), (at, "/projects")):
            await ask(team, "POST", f"{archived}/archive")
            assert [
                len(v) for v in (await ask(team, "GET", f"{listing}?state=archived")).values()
            ] == [1]
            assert "archived" in (await ask(team, "GET", thread))["read_only"]
            await ask(team, "POST", f"{thread}/messages", 409, text="more")
            await ask(team, "POST", f"/tasks/{posted['tasks'][0]}/steer", 409, text="more")
            await ask(team, "POST", f"{archived}/restore")
        assert (await ask(team, "POST", f"{thread}/messages", text="more"))["tasks"]
        for path in ("/threads/x/messages", "/channels/x/threads"):
            await ask(team, "GET", path, 404)
            await ask(team, "POST", path, 404, text="hi")
        assert "/api/projects" in (await team.http.get("/openapi.json")).json()["paths"]


async def test_records_by_agent_type_and_age(tmp_path):
    async def titles(query):
        found = await ask(team, "GET", f"/projects/shop/context?{query}")
        return sorted(record["title"] for record in found["records"])

    def write(title, agent, **fields):
        draft = Draft(kind="decision", title=title, text=title, **fields)
        return Vault(team.workspace).write(draft, Author(member=agent, said="Do so"), title)

    async with in_process(tmp_path) as team:
        await ask(team, "POST", "/projects", name="Shop", path=str(team.workspace))
        old = write("Old", "lead")
        new = write("New", "lead", supersedes=old.id)
        write("Other", "builder")
        assert await titles("type=decision") == ["New", "Other"]
        assert await titles("type=term") == []
        assert await titles("agent=LEAD&state=all") == ["New", "Old"]
        assert await titles("state=past") == ["Old"]
        assert (await ask(team, "GET", f"/projects/shop/context/{old.id}"))["successor"] == new.id
        await ask(team, "PATCH", "/projects/shop/context", mode="adaptive")
        assert (await ask(team, "GET", "/projects/shop/context"))["mode"] == "adaptive"


async def test_an_agent_is_made_edited_exported_and_imported(tmp_path):
    async with in_process(tmp_path) as team:
        made = await ask(team, "POST", "/agents", name="검토", permission="full", soul="Be kind.")
        assert made["model"] == "local/m"
        await ask(team, "PUT", "/agents/검토/soul", text="Be terse.")
        await ask(team, "PATCH", "/agents/검토", description="Reviews.", max_turns=5)
        assert (await ask(team, "PATCH", "/agents/검토", max_turns=None))["max_turns"] == 200
        await team.ask("Hi", agent="검토")
        assert "Reviews.\n\nBe terse." in team.fake.requests[0].system
        file = await ask(team, "GET", "/agents/검토/export")
        offer = await ask(team, "POST", "/agents/import", file=file, name="copy")
        assert offer["asks_for"][0].startswith("Permission: full")
        await ask(team, "GET", "/agents/copy", 404)
        await ask(team, "POST", "/agents/import", file=file, name="copy", confirm=True)
        assert await ask(team, "GET", "/agents/copy/soul") == {"text": "Be terse."}
        await ask(team, "POST", "/agents/copy/archive")
        replacing = {"file": file, "name": "copy", "confirm": True, "replace": True}
        await ask(team, "POST", "/agents/import", 409, **replacing)
        assert not (await ask(team, "POST", "/agents/copy/restore"))["archived"]


async def test_the_butler_is_off_until_it_is_turned_on(tmp_path):
    async with in_process(tmp_path) as team:
        butler = await ask(team, "GET", "/butler")
        assert (butler["enabled"], butler["display_name"]) == (False, "집사")
        await ask(team, "PATCH", "/butler", enabled=True)
        await ask(team, "PATCH", "/agents/butler", display_name="Jeeves", soul="Discreet.")
        await ask(team, "PATCH", "/agents/butler", 400, permission="full")
        await ask(team, "POST", "/agents/butler/archive", 409)
        await ask(team, "POST", "/agents/lead/archive", 409)
        await ask(team, "POST", "/agents", 400, name="Butler")
        _, butler = (await ask(team, "GET", "/agents"))["agents"]
        assert (butler["display_name"], butler["soul"]) == ("Jeeves", "Discreet.")


@pytest.mark.parametrize(
    ("status", "fields"),
    [
        (409, {"name": "lead"}),
        (400, {"name": "LEAD"}),
        (400, {"name": "../up", "soul": "x"}),
        (400, {"name": "new", "permision": "full"}),
        (400, {"name": "new", "permission": "root", "soul": "x"}),
        (400, {"name": "new", "model": {"a": [1]}}),
        (400, {"name": "new", "soul": 3}),
    ],
)
async def test_a_bad_agent_changes_nothing(tmp_path, status, fields):
    async with in_process(tmp_path) as team:
        before = (team.home / "config.yaml").read_text()
        await ask(team, "POST", "/agents", status, **fields)
        assert (team.home / "config.yaml").read_text() == before
        assert not list(tmp_path.rglob("SOUL.md"))
