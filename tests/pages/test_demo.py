"""Every page, on the demo's sample team."""

import contextlib
import os
import time

import pytest
from playwright.async_api import expect

from coterie.app.demo.home import prepare_demo
from coterie.app.demo.sample import seed
from coterie.config.login import login_link
from coterie.queries.board import board
from tests.support.browser import DESK, PHONE, press, spills, tab, violations
from tests.support.server import ServedTeam

pytestmark = pytest.mark.asyncio(loop_scope="session")

# In groups, since axe takes seconds a page on a busy machine.
PAGES = {
    "talk": "{thread} {channel} /chats/lead /conversations /inbox /search?q=discount /tasks/none",
    "work": "/tasks/{request} /cards/{card} /board /board?status=done /schedules /context /usage",
    "settings": "/projects/{project} /settings/projects /settings/agents /settings/agents/lead"
    " /settings/agents/lead/memory /settings/agents/lead/chats /settings/rules",
}


@contextlib.asynccontextmanager
async def sample(browser, folder):
    settings = await prepare_demo(os.environ, str(folder))
    team = ServedTeam(folder, None, settings.environ)
    await team.start()
    try:
        thread = await seed(team.core)
        await team.idle()
        link = login_link(team.url, team.token, time.time(), thread)
        async with tab(browser, team.url, link) as page:
            yield team, page, thread
    finally:
        await team.stop()


async def cards_of(team):
    return {column.status: column.cards for column in await team.core.db.read(board)}


async def project_of(team):
    (project,) = (await team.http.get("/api/projects")).json()["projects"]
    return project


async def test_the_sample_is_real_and_is_made_once(browser, tmp_path):
    async with sample(browser, tmp_path) as (team, page, thread):
        (team.core.home.root / "sample-page").unlink()
        assert await seed(team.core) == thread
        await team.idle()
        cards = await cards_of(team)
        assert [len(cards[status]) for status in ("waiting", "done", "failed")] == [2, 2, 1]
        with open(f"{(await project_of(team))['path']}/shop/cart.py") as cart:
            assert "// 100" in cart.read()
        asked = await team.inbox()
        assert sorted(item.kind for item in asked) == ["approval", "approval", "question"]
        await expect(page.get_by_text("Scripted demo")).to_be_visible()
        await press(page, "Yes, round down")
        await expect(page.locator(".reply").last).to_contain_text("Yes, round down")


@pytest.mark.parametrize("group", PAGES)
async def test_every_page_is_accessible(browser, tmp_path, group):
    async with sample(browser, tmp_path) as (team, page, thread):
        paths = PAGES[group].format(
            thread=thread,
            channel=await page.get_by_role("link", name="#general").get_attribute("href"),
            request=(await team.inbox())[0].request,
            card=(await cards_of(team))["waiting"][0].id,
            project=(await project_of(team))["id"],
        )
        found = []
        for path in paths.split():
            assert (await page.goto(path)).status == (404 if path == "/tasks/none" else 200)
            for size, scheme in ((DESK, "light"), (PHONE, "dark")):
                await page.set_viewport_size(size)
                await page.emulate_media(color_scheme=scheme, reduced_motion="reduce")
                faults = await violations(page) + await spills(page)
                found += [(path, scheme, each) for each in faults]
        assert not found
