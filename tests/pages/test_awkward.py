"""Content that pages were not drawn around."""

import pytest
from playwright.async_api import expect

from tests.fakes.provider import HttpError, Reply, call
from tests.support.browser import PHONE, press, send, spills
from tests.support.scripts import order

pytestmark = pytest.mark.asyncio(loop_scope="session")

WORD = "Donaudampfschiff" * 4
ARABIC = "مرحبا من Coterie!"


async def test_long_words_stay_on_a_phone_screen(workspace):
    async with workspace(agents={"lead": {"display_name": WORD[:60]}}) as (team, page):
        task = await team.say(order("ask", question=WORD, options=[WORD]), f"web:{WORD}")
        await team.http.post("/api/cards", json={"title": WORD, "body": order("ask", question="?")})
        await team.idle()
        await page.set_viewport_size(PHONE)
        for path in (
            "/inbox",
            f"/tasks/{task}",
            "/search?q=ask",
            "/settings/agents/lead",
            "/board",
        ):
            await page.goto(path)
            assert not await spills(page), path
        await press(page, "New card")
        assert not await spills(page)


async def test_each_block_takes_the_direction_of_its_script(workspace):
    text = (
        f"@lead {ARABIC}\n\nHi\n\n- {ARABIC}\n\n> {ARABIC}\n\n1. {ARABIC}\n\n   ```\n   x\n   ```"
    )
    async with workspace(lambda seen: text) as (_, page):
        await send(page, "Hi")
        for block, direction in (
            ("> p:nth-child(1)", "rtl"),
            ("> p:nth-child(2)", "ltr"),
            ("ul", "rtl"),
            ("blockquote", "rtl"),
            ("ol", "rtl"),
            ("pre", "ltr"),
        ):
            await expect(page.locator(f".reply .prose {block}")).to_have_css("direction", direction)


async def test_a_huge_diff_is_coloured_and_buries_nothing(workspace):
    async with workspace(at="/inbox", agents={"lead": {"permission": "ask"}}) as (team, page):
        content = "".join(f"line number {n} of the file\n" for n in range(1500))
        await team.say(order("write_file", path="a.txt", content=content))
        await expect(page.get_by_text("This diff has 1,503 lines")).to_be_in_viewport()
        await expect(page.get_by_role("button", name="Approve")).to_be_in_viewport()
        await expect(page.locator(".request .gi").last).to_contain_text("line number 1499")


async def test_fifty_sub_agents_are_summed_up_and_leave_room_for_a_transcript(workspace):
    def script(seen):
        if seen.last_user.startswith("Part"):
            return HttpError(401) if seen.last_user.startswith("Part 40.") else "Read"
        parts = [call("delegate", task=f"Part {n}.") for n in range(50)]
        return "Done" if seen.results else Reply(calls=parts)

    async with workspace(script) as (team, page):
        await page.goto(f"/tasks/{(await team.ask('Split it')).id}")
        await expect(page.get_by_text("50 done")).to_be_in_viewport()
        await expect(page.get_by_text("1 failed")).to_be_in_viewport()
        await page.locator(".node", has_text="Failed").click()
        await expect(page.locator("#transcript .problem")).to_be_in_viewport()
        await expect(page.locator(".node[aria-current]", has_text="Part 40")).to_be_in_viewport()
