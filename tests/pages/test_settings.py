"""Signing in, the first run, and Settings > Agents."""

import asyncio
import contextlib
import os
import time

import pytest
from aiohttp import ClientSession, web
from aiohttp.test_utils import TestServer
from playwright.async_api import expect

from coterie.app import server
from coterie.chats.service import run_chats
from coterie.coders import readiness
from coterie.config.edit import Set, edit
from coterie.config.login import login_link
from coterie.config.serving import server_url
from coterie.domain.home import Home
from tests.fakes.provider import FakeProvider, HttpError
from tests.fakes.telegram import FakeTelegram
from tests.support.browser import press, saved, send, submit, tab, violations
from tests.support.server import ServedTeam

pytestmark = pytest.mark.asyncio(loop_scope="session")


@pytest.fixture
def first_run(browser, tmp_path, monkeypatch):
    async def installed(settings):
        found = readiness.Readiness
        return [
            found(route="claude-code", title="Claude Code", used=False, path="/opt/claude"),
            found(route="codex", title="Codex", used=False, problem="It is not signed in."),
        ]

    monkeypatch.setattr("coterie.web.pages.setup.coding_agents", installed)

    @contextlib.asynccontextmanager
    async def opened(**environ):
        environ = {**os.environ, "COTERIE_HOME": str(tmp_path / "home"), **environ}
        team = ServedTeam(tmp_path, None, environ)
        await team.start()
        try:
            link = login_link(team.url, team.token, time.time(), "/")
            async with tab(browser, team.url, link) as page:
                yield team, page
        finally:
            await team.stop()

    return opened


async def test_a_key_is_tested_before_it_is_kept(first_run):
    with FakeProvider(lambda seen: HttpError(401, "Unknown key")) as fake:
        async with first_run(OPENAI_BASE_URL=fake.url, ANTHROPIC_BASE_URL=fake.url) as (team, page):
            await expect(page.get_by_text("coterie demo")).to_be_visible()
            await expect(page.get_by_role("button", name="Use ")).to_have_count(1)
            await page.get_by_label("Provider").select_option("openai")
            await page.get_by_label("API key").fill("wrong-key-1234")
            await press(page, "Test and continue")
            await expect(page.get_by_role("alert")).to_contain_text("Unknown key")
            assert not await violations(page)
            assert not team.core.config.agents and not (team.home / ".env").exists()
            fake.script, fake.key = lambda seen: "Hello there", "right-key-1234"
            await page.get_by_label("API key").fill(" right-key-1234 ")
            await press(page, "Test and continue")
            await send(page, "Hi")
            await expect(page.locator(".reply")).to_contain_text("Hello there")
            assert (team.home / ".env").read_text() == "OPENAI_API_KEY='right-key-1234'\n"


async def test_the_demo_opens_beside_the_set_up_page_and_ends_with_it(first_run):
    async with first_run(COTERIE_TOKEN="one-token-for-every-home-1234567890") as (team, page):
        proxied = await team.http.get("/setup", headers={"Host": "192.0.2.1"})
        assert "coterie demo" in proxied.text and "Open the demo" not in proxied.text
        for _ in range(2):
            await press(page, "Open the demo")
            await expect(page.get_by_text("Scripted demo")).to_be_visible()
            await expect(page.locator("#sidebar")).to_contain_text("Corner shop")
            await page.goto("/")
            await expect(page.get_by_role("heading", level=1)).to_have_text("Welcome to Coterie")
        assert not team.core.config.agents
    assert server_url(Home(team.home / "demo")) is None


async def test_ollama_is_found(first_run):
    async def tags(request):
        return web.json_response({"models": [{"name": "qwen3"}]})

    async def show(request):
        return web.json_response({"capabilities": ["tools"]})

    async def chat(request):
        async with ClientSession() as client:
            got = await client.post(f"{fake.origin}/api/chat", json=await request.json())
            return web.Response(body=await got.read(), content_type=got.content_type)

    app = web.Application()
    app.add_routes([web.get("/api/tags", tags), web.post("/api/show", show)])
    app.add_routes([web.post("/api/chat", chat)])
    with FakeProvider() as fake:
        async with (
            TestServer(app) as ollama,
            first_run(OLLAMA_HOST=str(ollama.make_url(""))) as (team, page),
        ):
            await press(page, "Use this: ollama/qwen3")
            await expect(page.get_by_role("textbox", name="Message")).to_be_visible()
            assert team.core.config.agents["lead"].model == "ollama/qwen3"
            assert len(fake.requests) == 1


async def test_the_link_works_once_and_the_cookie_stays_with_this_site(workspace, browser):
    async with workspace() as (team, page):
        (cookie,) = await page.context.cookies()
        assert cookie["httpOnly"]
        forged = await page.request.post(
            "/ui/chats/lead", form={"text": "Hi"}, headers={"Origin": team.fake.url[:-3]}
        )
        assert forged.status == 403
        policy = (await page.goto("/inbox")).headers["content-security-policy"]
        assert "default-src 'none'" in policy and "unsafe" not in policy
        link = login_link(team.url, team.token, time.time(), "/")
        async with tab(browser, team.url, link) as first, tab(browser, team.url, link) as second:
            await expect(second.get_by_text("works once")).to_be_visible()
            assert not await violations(second)
            await press(first, "Sign out")
            await expect(first.get_by_role("heading", level=1)).to_have_text("Sign in to Coterie")
            await expect(first.get_by_role("main")).not_to_contain_text("Bearer")


async def test_an_agent_is_made_edited_exported_archived_and_imported(workspace, tmp_path):
    async with workspace(at="/settings/agents") as (team, page):
        await press(page, "New agent")
        await submit(page, "Create agent", name="ops", description="Keeps it up")
        await page.get_by_label("SOUL.md").fill("Calm.\n</textarea>")
        await page.get_by_label("Permission").select_option("ask")
        await page.get_by_label("Daily cap in dollars").fill("2.5")
        await page.get_by_role("checkbox", name="board").uncheck()
        await saved(page, "Save agent")
        await expect(page.get_by_label("SOUL.md")).to_have_value("Calm.\n</textarea>")
        ops = team.core.config.agents["ops"]
        assert (ops.permission, ops.daily_usd, "board" in ops.toolsets) == ("ask", 2.5, False)
        assert "approvals" not in (team.home / "config.yaml").read_text()
        async with page.expect_download() as download:
            await page.get_by_role("link", name="Export").click()
        await (await download.value).save_as(exported := tmp_path / "ops.json")
        await saved(page, "Archive")
        assert team.core.config.agents["ops"].archived
        await saved(page, "Restore")
        await page.goto("/settings/agents")
        await press(page, "Import")
        damaged = {"name": "a.json", "mimeType": "application/json", "buffer": b"\xff\xfe{"}
        await page.get_by_label("Exported file").set_input_files(damaged)
        await expect(page.get_by_role("alert")).to_contain_text("UTF-8")
        await page.get_by_label("Exported file").set_input_files(exported)
        await expect(page.get_by_role("dialog")).to_contain_text("Permission: ask")
        await submit(page, "Import agent", name="twin")
        await expect(page.locator("#sidebar")).to_contain_text("twin")
        assert team.core.config.agents["twin"].soul == ops.soul


async def test_notes_and_memories(workspace):
    async with workspace(at="/settings/agents/lead/memory") as (team, page):
        await page.get_by_label("Working notes").fill("Halfway through")
        await saved(page, "Save notes")
        await press(page, "Add")
        await submit(page, "Remember", text="Likes tea")
        await press(page, "Edit")
        await submit(page, "Save memory", text="Likes coffee")
        await expect(page.locator("article")).to_contain_text("Likes coffee")
        exported = (await team.http.get("/api/agents/lead/memories.md")).text
        assert "Halfway through" in exported and "Likes coffee" in exported
        await press(page, "Forget")
        await expect(page.get_by_text("Nothing remembered yet")).to_be_visible()


async def test_a_chat_platform_is_connected_and_a_stranger_let_in(workspace, monkeypatch):
    # The form has no field for a platform's address, so nothing connects until the fake's is set.
    monkeypatch.setattr(server, "SERVICES", [])
    with FakeTelegram() as fake:
        async with workspace(at="/settings/agents/lead/chats") as (team, page):
            await press(page, "Telegram")
            await submit(page, "Connect", token_env=fake.token)
            await expect(page.locator("#platforms")).to_contain_text("Stopped")
            await edit(team.core.settings, Set(("channels", "telegram", "base_url"), fake.origin))
            service = asyncio.create_task(run_chats(team.core))
            try:
                await expect(page.locator("#platforms")).to_contain_text("Connected")
                fake.say("Hello", sender=fake.stranger)
                await saved(page, "Let in")
                await fake.posted_with("You are paired")
                await page.get_by_label("Conversation", exact=True).fill("telegram:42")
                await saved(page, "Save home chat")
                assert not await violations(page)
            finally:
                service.cancel()
                await asyncio.gather(service, return_exceptions=True)
            assert team.core.config.agents["lead"].home == "telegram:42"
            assert fake.token in (team.home / ".env").read_text()
            assert fake.token not in await page.content() + (team.home / "config.yaml").read_text()


async def test_a_broken_config_is_shown(workspace):
    async with workspace() as (team, page):
        (team.home / "config.yaml").write_text("agents: [")
        await team.core.settings.refresh()
        await page.reload()
        await expect(page.locator("#config-problem")).to_contain_text("config.yaml")


async def test_a_new_token_shuts_open_tabs_out(workspace):
    async with workspace() as (team, page):
        await send(page, "Hi")
        await expect(page.locator(".reply")).to_be_visible()
        (team.home / "token").write_text("another-token-of-a-good-length-1234567890")
        await expect(page.get_by_role("heading", level=1)).to_have_text("Sign in to Coterie")
