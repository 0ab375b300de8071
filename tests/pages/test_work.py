"""Projects, the task view, the board, schedules, context and usage."""

import re

import pytest
from playwright.async_api import expect

from coterie.context.drafts import Author, Draft
from coterie.context.vault import Vault
from tests.fakes.provider import FakeProvider, Gate, Reply, call
from tests.support.browser import press, saved, send, submit, violations
from tests.support.scripts import obeying, order

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def project(team):
    made = await team.http.post("/api/projects", json={"name": "Shop", "path": str(team.workspace)})
    return made.json()["id"]


async def test_from_a_new_project_to_a_mention_and_the_archive(workspace, tmp_path):
    async with workspace(agents={"lead": {}, "ops": {}}) as (team, page):
        await press(page, "New project")
        await submit(page, "Create project", name="Shop", path=str(tmp_path / "missing"))
        await expect(page.get_by_role("alert")).to_contain_text("does not exist")
        await submit(page, "Create project", path=str(team.workspace))
        await press(page, "New channel")
        await submit(page, "Create channel", name="bugs")
        await expect(page.get_by_text("No threads yet")).to_be_visible()
        box = page.get_by_role("textbox", name="Message")
        await box.click()
        await box.press_sequentially("Ask @o")
        await box.press("Tab")
        await expect(box).to_have_value("Ask @ops ")
        await box.press("Enter")
        await expect(page.locator(".reply header b")).to_have_text("ops")
        await send(page, "And again")
        await expect(page.locator(".reply header b")).to_have_text(["ops", "ops"])
        thread = page.url

        await page.get_by_role("link", name="Shop").click()
        await saved(page, "Archive project")
        await expect(page.locator("#sidebar")).not_to_contain_text("bugs")
        await page.goto(thread)
        await expect(page.get_by_text("is archived, so it is read-only")).to_be_visible()
        await page.goto("/settings/projects")
        await page.get_by_role("link", name="Shop").click()
        await saved(page, "Restore project")
        await expect(page.locator("#sidebar")).to_contain_text("bugs")


async def test_a_channel_shows_unread_and_needs_you(workspace):
    async with workspace() as (team, page):
        listed = await team.http.get(f"/api/projects/{await project(team)}/channels")
        threads = f"/api/channels/{listed.json()['channels'][0]['id']}/threads"
        general = page.locator("#sidebar a", has_text="general")
        await team.http.post(threads, json={"text": "@lead Hello"})
        await expect(general.get_by_label("Unread")).to_be_visible()
        await team.http.post(threads, json={"text": f"@lead\n{order('ask', question='Now?')}"})
        await expect(general).to_contain_text("1 waiting for you")
        await general.click()
        await expect(page.locator("#threads a").first).to_contain_text("Needs you")


async def test_project_settings_are_saved(workspace, tmp_path):
    async with workspace() as (team, page):
        (linked := tmp_path / "docs").mkdir()
        await page.goto(f"/projects/{await project(team)}")
        await page.get_by_label("Linked folders").fill(f"{linked}\n\n")
        await page.get_by_label("Default delivery").uncheck()
        await saved(page, "Save project")
        await page.get_by_label("Adaptive").check()
        await saved(page, "Save mode")
        await page.get_by_label("Turn the Butler on").check()
        await saved(page, "Save Butler")
        stored = (await team.http.get("/api/projects/Shop")).json()
        assert (stored["linked"], stored["default_delivery"]) == ([str(linked.resolve())], False)
        assert Vault(team.workspace).config().mode == "adaptive"
        assert team.core.config.butler.enabled
        await page.goto("/settings/agents/butler")
        await page.get_by_label("Display name").fill("Jeeves")
        await saved(page, "Save agent")
        await expect(page.locator("#sidebar")).to_contain_text("Jeeves")


async def test_the_task_view_is_live_and_opens_transcript_and_file(workspace):
    gate = Gate()

    def script(seen):
        if "Count things" in seen.system:
            return Reply("Seven", hold=gate, usage=(1000, 500))
        if seen.results:
            return Reply("Done", usage=(99, 1))
        return Reply(calls=[call("delegate", agent="counter", task="How many?")], usage=(99, 1))

    prices = {"m": {"input_price": 1000, "output_price": 1000, "max_output": 1000}}
    async with workspace(script, models=prices, limits={"usd": 500}) as (team, page):
        (folder := team.workspace / ".claude/agents").mkdir(parents=True)
        (folder / "counter.md").write_text("---\ndescription: Counts\n---\nCount things.\n")
        await page.goto(f"/tasks/{await team.say('Count')}")
        root, child = page.locator(".node").first, page.locator(".node", has_text="counter")
        await expect(child).to_contain_text("Running")
        await expect(root).to_contain_text("Waiting on teammates")
        gate.release()
        await expect(root).to_contain_text("Done")
        await expect(child).to_contain_text(re.compile(r"1.5k tokens\s*\$1.50"))
        await expect(page.locator(".stats")).to_contain_text("$1.70 of $500.00")
        await child.click()
        await expect(page.locator("#transcript")).to_contain_text("Seven")
        await page.get_by_text("Defining file").click()
        await expect(page.locator("pre")).to_contain_text("description: Counts")
        assert not await violations(page)

        await page.goto("/usage")
        await expect(page.locator(".stats")).to_contain_text("$1.70")
        await expect(page.locator(".chart")).to_have_count(2)
        await expect(page.get_by_role("row", name="local/m")).to_contain_text("1.7k")


async def test_cards_are_filed_edited_and_move_by_themselves(workspace):
    gate = Gate()

    def script(seen):
        return Reply("Built", hold=gate) if seen.user_texts[0].startswith("Build") else "Shipped"

    async with workspace(script, at="/board", agents={"lead": {}, "ops": {}}) as (team, page):
        await expect(page.get_by_text("No cards yet")).to_be_visible()
        await press(page, "New card")
        await submit(page, "File card", title="Build")
        await expect(page.get_by_role("region", name="Running")).to_contain_text("Build")
        await press(page, "New card")
        await page.get_by_role("checkbox", name="Build").check()
        await submit(page, "File card", title="Ship")
        await page.get_by_role("region", name="Waiting").get_by_text("After Build").click()
        await press(page, "Edit")
        await page.get_by_label("Assignee").select_option("ops")
        await submit(page, "Save card", title="Ship it")
        await expect(page.get_by_role("heading", level=1)).to_have_text("Ship it")
        await page.get_by_label("Comment").fill("Mind the gap")
        await press(page, "Add comment")
        await expect(page.locator("#card")).to_contain_text("Mind the gap")
        await page.goto("/board")
        await page.get_by_role("link", name="Ship it").focus()
        gate.release()
        await expect(page.get_by_role("region", name="Done").locator(".card")).to_have_count(2)
        await expect(page.get_by_role("link", name="Ship it")).to_be_focused()
        await page.goto("/board?assignee=ops")
        await expect(page.locator(".card h3")).to_have_text(["Ship it"])
        assert "Mind the gap" in "".join(team.fake.requests[-1].user_texts)


async def test_a_card_that_appears_later_can_be_waited_for(workspace):
    async with workspace(at="/board") as (team, page):
        card = {"title": "Later", "body": order("ask", question="Now?")}
        await team.http.post("/api/cards", json=card)
        await expect(page.locator(".card")).to_contain_text("Needs you")
        await press(page, "New card")
        await expect(page.get_by_role("checkbox", name="Later")).to_be_visible()


async def test_schedules(workspace):
    async with workspace(obeying, at="/schedules") as (_, page):
        await press(page, "New schedule")
        await submit(page, "Create schedule", text="Check the oven", when="whenever")
        await expect(page.get_by_role("alert")).to_contain_text("cron")
        await submit(page, "Create schedule", when="every 2h")
        await press(page, "Pause")
        await expect(page.locator("article")).to_contain_text("Paused")
        await press(page, "Resume")
        await press(page, "Run now")
        await page.get_by_text("New results").click()
        await expect(page.locator(".reply")).to_contain_text("Heard: Check the oven")
        await page.go_back()
        await press(page, "Remove")
        await expect(page.get_by_text("No schedules yet")).to_be_visible()


async def test_a_schedule_is_edited_and_keeps_what_was_left_alone(workspace):
    async with workspace(at="/schedules") as (team, page):
        for text in ("It's <b>first</b>\nof two", "Second"):
            body = {"text": text, "when": "every day at 09:00", "timezone": "Asia/Seoul"}
            await team.http.post("/api/schedules", json=body | {"daily_usd": 2.5})
        first, second = (page.locator("article", has_text=text) for text in ("first", "Second"))
        await press(second, "Edit")
        await submit(page, "Save schedule", text="Abandoned", when="whenever")
        await expect(page.get_by_role("alert")).to_contain_text("cron")
        assert not await violations(page)
        await press(page, "Cancel")
        await press(first, "Edit")
        await expect(page.get_by_role("alert")).to_have_count(0)
        await expect(page.get_by_role("dialog")).to_contain_text("09:00 every day (Asia/Seoul)")
        await submit(page, "Save schedule", when="every day at 10:30")
        await expect(first).to_contain_text("10:30 every day (Asia/Seoul)")
        stored = (await team.http.get("/api/schedules")).json()["schedules"]
        kept = sorted((each["text"], each["daily_usd"]) for each in stored)
        assert kept == [("It's <b>first</b>\nof two", 2.5), ("Second", 2.5)]


async def test_a_card_can_go_to_a_peer(workspace):
    with FakeProvider() as nobody:
        a2a = {"peers": {"far": {"url": nobody.url}}}
        async with workspace(at="/board", a2a=a2a) as (team, page):
            await press(page, "New card")
            await page.get_by_label("Assignee").select_option(label="far (remote)")
            await submit(page, "File card", title="Translate")
            await expect(page.locator(".card")).to_contain_text("far (remote)")
            assert (await team.http.get("/board?assignee=peer:far")).text.count('class="card"') == 1


async def test_context_is_filtered(workspace):
    async with workspace(agents={"lead": {}, "ops": {}}) as (team, page):
        await project(team)

        def record(kind, title, agent, **more):
            draft = Draft(kind=kind, title=title, text=f"About {title}.", **more)
            return Vault(team.workspace).write(draft, Author(member=agent), title)

        record("decision", "Use tea", "lead", supersedes=record("decision", "Use milk", "lead").id)
        record("observation", "It is slow", "ops")
        await page.goto("/context")
        titles = page.locator("summary .title")
        await expect(titles).to_have_count(2)
        for label, value, shown in (
            ("Agent", "ops", "It is slow"),
            ("Type", "decision", "Use tea"),
            ("State", "Past", "Use milk"),
        ):
            await page.goto("/context")
            await page.get_by_label("Project", exact=True).select_option("Shop")
            await page.get_by_label(label, exact=True).select_option(value)
            await press(page, "Filter")
            await expect(titles).to_have_text([shown])
