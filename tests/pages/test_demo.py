"""Every page, on the demo's sample team."""

import os
import time

import pytest
from playwright.async_api import expect

from coterie.app.demo.home import prepare_demo
from coterie.app.demo.sample import seed
from coterie.config.login import login_link
from coterie.queries.board import board
from tests.support.browser import DESK, PHONE, press, tab, violations
from tests.support.server import ServedTeam

pytestmark = pytest.mark.asyncio(loop_scope="session")

_SPILLS = """[...document.querySelectorAll("html, .body, .scroller, .top")]
    .some((each) => each.scrollWidth > each.clientWidth)"""


@pytest.mark.timeout(400)
async def test_the_sample_is_real_and_every_page_is_accessible(browser, tmp_path):
    settings = await prepare_demo(os.environ, str(tmp_path))
    team = ServedTeam(tmp_path, None, settings.environ)
    await team.start()
    try:
        thread = await seed(team.core)
        (team.core.home.root / "sample-page").unlink()
        assert await seed(team.core) == thread
        await team.idle()
        cards = {column.status: column.cards for column in await team.core.db.read(board)}
        assert [len(cards[status]) for status in ("waiting", "done", "failed")] == [2, 2, 1]
        (project,) = (await team.http.get("/api/projects")).json()["projects"]
        with open(f"{project['path']}/shop/cart.py") as cart:
            assert "// 100" in cart.read()
        asked = await team.inbox()
        assert sorted(item.kind for item in asked) == ["approval", "approval", "question"]

        link = login_link(team.url, team.token, time.time(), thread)
        async with tab(browser, team.url, link) as page:
            await expect(page.get_by_text("Scripted demo")).to_be_visible()
            channel = await page.get_by_role("link", name="#general").get_attribute("href")
            pages = [
                *(thread, channel, f"/tasks/{asked[0].request}", f"/projects/{project['id']}"),
                *(f"/cards/{cards['waiting'][0].id}", "/board", "/board?status=done", "/inbox"),
                *("/chats/lead", "/conversations", "/schedules", "/context", "/usage"),
                *("/search?q=discount", "/settings/agents", "/settings/projects", "/tasks/none"),
                *(f"/settings/agents/lead{more}" for more in ("", "/memory", "/chats")),
            ]
            found = []
            for path in pages:
                assert (await page.goto(path)).status == (404 if path == "/tasks/none" else 200)
                for size, scheme in ((DESK, "light"), (PHONE, "dark")):
                    await page.set_viewport_size(size)
                    await page.emulate_media(color_scheme=scheme, reduced_motion="reduce")
                    found += [(path, scheme, each) for each in await violations(page)]
                    found += [(path, scheme, "spills")] * await page.evaluate(_SPILLS)
            assert not found
            await page.goto(thread)
            await press(page, "Yes, round down")
            await expect(page.locator(".reply").last).to_contain_text("Yes, round down")
    finally:
        await team.stop()
