import asyncio
import base64
import re

import pytest
from playwright.async_api import expect

from coterie.threads.messages import post
from coterie.threads.threads import ensure_thread
from tests.fakes.provider import Gate, HttpError, Reply, in_order
from tests.support.browser import PHONE, press, send, submit, tab, violations
from tests.support.scripts import order
from tests.support.server import serving

pytestmark = pytest.mark.asyncio(loop_scope="session")

CHAT = "web:@lead"
PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


async def write(team, texts, address=CHAT):
    def change(tx):
        thread = ensure_thread(tx, address)
        for text in texts:
            post(tx, f"{address}/{text}", thread.id, "lead", text)
        return thread.id

    return await team.core.db.write(change)


async def test_a_reply_streams_as_markdown_and_survives_a_reload(workspace):
    gate = Gate()
    text = "It is **bold**.\n\n```python\ndef f(): pass\n```"
    async with workspace(in_order(Reply(text, hold_end=gate))) as (team, page):
        box = page.get_by_role("textbox", name="Message")
        await box.fill("one")
        await box.press("Shift+Enter")
        await box.press_sequentially("two")
        await box.press("Enter")
        await expect(page.locator("#drafts strong")).to_have_text("bold")
        await box.fill("half a thou")
        await page.reload()
        await expect(page.locator("#drafts strong")).to_have_text("bold")
        gate.release()
        await expect(page.locator(".reply pre .k").first).to_have_text("def")
        await expect(page.locator("#drafts .message")).to_have_count(0)
        await expect(box).to_have_value("half a thou")
        await expect(box).to_be_focused()
        assert [each.text for each in await team.posts(CHAT)] == ["one\ntwo", text]


async def test_a_kill_mid_stream_loses_and_doubles_nothing(browser, tmp_path):
    gate = Gate()
    script = in_order(Reply("A first try", hold_end=gate), "The whole answer", "The next answer")
    with serving(tmp_path, script) as server:
        async with tab(browser, server.url, server.login_link()) as page:
            await send(page, "Question")
            await expect(page.locator("#drafts")).to_contain_text("A first try")
            server.kill()
            gate.release()
            await expect(page.get_by_text("Reconnecting")).to_be_visible()
            await send(page, "Sent while down")
            await expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
            await asyncio.to_thread(server.start)
            said = page.locator("#messages .prose")
            await expect(said).to_have_text(["Question", "The whole answer"])
            await expect(page.get_by_text("Reconnecting")).to_be_hidden()
            await expect(page.get_by_text("A first try")).to_have_count(0)
            await press(page, "Send")
            await expect(said).to_have_text(
                ["Question", "The whole answer", "Sent while down", "The next answer"]
            )


async def test_sending_again_after_a_lost_answer_posts_once(workspace):
    async def lose_the_answer(route):
        await route.fetch()
        await route.abort()

    async with workspace() as (team, page):
        await page.route("**/ui/chats/*", lose_the_answer, times=1)
        await send(page, "Once")
        await expect(page.get_by_role("alert")).to_be_visible()
        await page.reload()
        await press(page, "Send")
        await expect(page.get_by_role("textbox", name="Message")).to_have_value("")
        await team.idle()
        assert [each.kind for each in await team.posts(CHAT)] == ["message", "reply"]


async def test_steps_are_collapsed_show_a_diff_and_stay_open(workspace):
    async with workspace() as (team, page):
        (team.workspace / "a.txt").write_text("old line\n")
        await send(page, order("edit_file", path="a.txt", old="old line", new="new line"))
        await page.locator(".reply").get_by_text("1 step").click()
        await page.locator(".step > summary", has_text="edit_file").click()
        await write(team, ["Something new"])
        await expect(page.get_by_text("Something new")).to_be_visible()
        await expect(page.locator(".step .gd")).to_have_text("-old line")
        await expect(page.locator(".step .gi")).to_be_visible()


async def test_only_its_own_box_resolves_an_approval(workspace):
    async with workspace(agents={"lead": {"permission": "ask"}}) as (team, page):
        await send(page, order("write_file", path="a.txt", content="hello\n"))
        await expect(page.locator(".request .gi").last).to_have_text("+hello")
        await expect(page).to_have_title(re.compile(r"^\(1\) "))
        note = page.get_by_label("Note to the agent")
        await note.fill("go on")
        await note.press("Enter")
        await write(team, ["An update"])
        await expect(page.get_by_text("An update")).to_be_visible()
        await expect(note).to_be_focused()
        await expect(note).to_have_value("go on")
        assert len(await team.inbox()) == 1
        await press(page, "Always allow")
        await expect(page.locator(".reply")).to_contain_text("Wrote")
        await expect(page.locator(".request")).to_contain_text("Approved")
        assert (team.workspace / "a.txt").read_text() == "hello\n"
        await page.goto("/settings/rules")
        await press(page, "Revoke")
        await expect(page.get_by_text("No saved approvals")).to_be_visible()


async def test_the_inbox_takes_answers_and_refusals(workspace):
    async with workspace(at="/inbox", agents={"lead": {"permission": "ask"}}) as (team, page):
        await expect(page.get_by_text("Nothing needs you")).to_be_visible()
        picked = await team.say(order("ask", question="Which?", options=["It's <red>"]), "web:a")
        typed = await team.say(order("ask", question="Why?"), "web:b")
        await team.say(order("write_file", path="a.txt", content="x"), "web:c")
        await expect(page.locator("#inbox article")).to_have_count(3)
        answer = page.locator("article", has=page.get_by_text("Why?", exact=True))
        await answer.get_by_label("Your answer").fill("Because")
        await press(page, "It's <red>")
        await press(page, "Decline")
        await expect(page.locator("#inbox article")).to_have_count(1)
        await answer.get_by_label("Your answer").press("Enter")
        await expect(page.get_by_text("Nothing needs you")).to_be_visible()
        assert "It's <red>" in (await team.settled(picked)).outcome.text
        assert "Because" in (await team.settled(typed)).outcome.text
        assert not (team.workspace / "a.txt").exists()


async def test_the_bar_steers_stops_and_retries(workspace):
    gate = Gate()
    async with workspace(in_order(Reply("late", hold=gate), "Finished")) as (team, page):
        await send(page, "Work")
        await gate.reached()
        bar = page.get_by_role("list", name="Active tasks")
        await press(bar, "Steer")
        await submit(page, "Send instructions", text="Be brief")
        await expect(page.locator(".steer")).to_contain_text("Be brief")
        await press(bar, "Stop")
        await expect(bar).to_contain_text("Stopped")
        gate.release()
        await press(bar, "Retry")
        await expect(page.locator(".reply")).to_contain_text("Finished")
        await expect(bar).to_be_hidden()
        assert "Be brief" in "".join(team.fake.requests[-1].user_texts)


async def test_steering_leaves_a_reply_in_progress_whole(workspace):
    gate = Gate()
    async with workspace(in_order(Reply("So far", hold_end=gate), "Brief")) as (_, page):
        await send(page, "Work")
        await expect(page.locator("#drafts")).to_contain_text("So far")
        await press(page, "Steer")
        await submit(page, "Send instructions", text="Be brief")
        await expect(page.locator(".steer")).to_be_visible()
        await page.reload()
        await expect(page.locator("#drafts")).to_contain_text("So far")
        gate.release()


async def test_a_file_attached_while_a_message_is_on_its_way_is_kept(workspace):
    async def attach_first(route):
        late = {"name": "late.txt", "mimeType": "text/plain", "buffer": b"x"}
        await page.locator("[type=file]").set_input_files(late)
        await route.continue_()

    async with workspace() as (_, page):
        await page.route("**/ui/chats/*", attach_first, times=1)
        await send(page, "Now")
        await expect(page.get_by_role("textbox", name="Message")).to_have_value("")
        await expect(page.locator(".composer .file")).to_have_text(["late.txt"])


async def test_a_failure_says_why(workspace):
    async with workspace(in_order(HttpError(401, "Bad key"))) as (_, page):
        await send(page, "Work")
        await expect(page.locator(".error .prose")).to_have_text(re.compile(r"^\s*local/m: .*Bad"))
        assert not await violations(page)


async def test_attachments_reach_the_model_and_a_page_is_only_downloaded(workspace):
    async with workspace(models={"m": {"images": True}}) as (team, page):
        await page.locator("[type=file]").set_input_files(
            [
                {"name": "dot.png", "mimeType": "image/png", "buffer": PIXEL},
                {"name": "노트.html", "mimeType": "text/html", "buffer": b"<b>hi</b>"},
                {"name": "wrong.txt", "mimeType": "text/plain", "buffer": b"no"},
            ]
        )
        await press(page, "Remove wrong.txt")
        await press(page, "Send")
        await expect(page.get_by_alt_text("dot.png")).to_have_js_property("naturalWidth", 1)
        async with page.expect_download() as download:
            await page.get_by_role("link", name="노트.html").first.click()
        assert (await (await download.value).path()).read_bytes() == b"<b>hi</b>"
        await expect(page.locator(".reply")).to_be_visible()
        assert [file.name for file in (await team.posts(CHAT))[0].files] == ["dot.png", "노트.html"]
        assert ("image/png", PIXEL) in team.fake.requests[0].messages[-1].files
        await expect(page.locator(".composer .file")).to_have_count(0)


async def test_commands_complete(workspace):
    async with workspace() as (_, page):
        box = page.get_by_role("textbox", name="Message")
        await box.press_sequentially("/st")
        await expect(page.get_by_role("option")).to_have_count(2)
        assert not await violations(page)
        await box.press("ArrowDown")
        await box.press("Enter")
        await expect(box).to_have_value("/status ")
        await box.press("Enter")
        await expect(page.locator(".notice")).to_contain_text("lead answers here")


async def test_a_long_thread_is_paged_and_a_gap_is_never_hidden(workspace):
    async with workspace() as (team, page):
        lines = [f"line {n}" for n in range(200)]
        said = page.locator("#messages .prose")
        await page.goto(f"/threads/{await write(team, lines[:90])}")
        await expect(said).to_have_text(lines[50:90])
        await expect(said.last).to_be_in_viewport()
        await page.get_by_text("Earlier messages").click()
        await expect(said).to_have_text(lines[10:90])
        await write(team, lines[90:95])
        await expect(said).to_have_text(lines[10:95])
        await expect(page.get_by_text("line 50", exact=True)).to_be_in_viewport()
        await write(team, lines[95:])
        await expect(said).to_have_text(lines[160:])
        await page.get_by_text("Earlier messages").click()
        await expect(said).to_have_text(lines[120:])


async def test_unread_marks_come_and_go(workspace):
    async with workspace(agents={"lead": {}, "ops": {}}) as (team, page):
        await write(team, ["Here"])
        there = await write(team, ["There"], "web:@ops")
        marked = page.locator("#sidebar a", has=page.get_by_label("Unread"))
        await expect(marked).to_have_text([re.compile("ops")])
        async with page.expect_response(f"**/{there}/read"):
            await marked.click()
        await page.goto("/inbox")
        await expect(marked).to_have_count(0)


async def test_search_leads_to_the_message(workspace):
    async with workspace() as (team, page):
        await write(team, ["내일 회의는 취소", "The <b>cafés</b> shut", *map(str, range(60))])
        await page.keyboard.press("Escape")
        await page.keyboard.press("/")
        for query, mark in (("cafés", "cafés"), ("회의", "회의")):
            await page.get_by_role("searchbox").fill(query)
            await page.get_by_role("searchbox").press("Enter")
            await expect(page.locator("#results mark")).to_have_text([mark])
        await page.locator("#results a").click()
        await expect(page.locator(":target")).to_contain_text("내일 회의는 취소")
        await expect(page.locator(":target")).to_be_in_viewport()
        await page.get_by_text("Jump to the latest").click()
        await expect(page.locator("#messages .prose").last).to_have_text("59")


async def test_text_stays_text_and_remote_images_are_not_loaded(workspace):
    async with workspace() as (team, page):
        text = (
            "<script>document.title='x'</script><img src=x onerror=alert(1)>"
            f" ![pic]({team.fake.url}/p) [link](javascript:alert(1))"
        )
        await send(page, text)
        await expect(page.locator(".reply")).to_contain_text("<script>")
        await expect(page.locator("#messages :is(script, img, [href^=javascript])")).to_have_count(
            0
        )
        await expect(page.get_by_role("link", name="Image: pic")).to_have_count(2)
        await page.get_by_text("View task").click()
        await expect(page.get_by_role("heading", level=1)).to_contain_text("<script>")


async def test_a_phone_has_a_menu_and_the_theme_is_kept(workspace):
    async with workspace() as (_, page):
        await page.set_viewport_size(PHONE)
        await expect(page.get_by_role("link", name="Board")).to_be_hidden()
        await press(page, "Menu")
        await press(page, "Switch between light and dark")
        async with page.expect_event("load"):
            await page.get_by_role("link", name="Board").click()
        await expect(page.get_by_role("heading", level=1)).to_have_text("Board")
        await expect(page.locator("html")).to_have_css("color-scheme", "dark")
        await page.keyboard.type("gi")
        await expect(page.get_by_role("heading", level=1)).to_have_text("Inbox")


async def test_a_tab_out_of_sight_gives_up_its_stream(workspace):
    hide = """hidden => {
        Object.defineProperty(document, "hidden", {value: hidden, configurable: true});
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    async with workspace() as (team, page):
        await write(team, ["Seen"])
        await expect(page.get_by_text("Seen")).to_be_visible()
        async with page.expect_event("requestfailed", lambda r: r.resource_type == "eventsource"):
            await page.evaluate(hide, True)
        await write(team, ["Missed"])
        await page.evaluate(hide, False)
        await expect(page.locator("#messages .prose")).to_have_text(["Seen", "Missed"])
