"""Finding one's way: names for conversations, and no page without a way on."""

import lxml.html

from tests.support.scripts import obeying, order
from tests.support.server import in_process
from tests.support.team import eventually


async def page_at(team, path, status=200):
    answer = await team.http.get(path, headers={"Accept": "text/html"}, follow_redirects=True)
    assert answer.status_code == status
    return lxml.html.fromstring(answer.text)


async def test_a_conversation_that_only_a_key_names_goes_by_its_first_message(
    tmp_path, either_store
):
    async with in_process(tmp_path) as team:
        for text in ("Why is **checkout** slow?\nIt was quick.", "And now?"):
            await team.ask(text, "cli:k_0123456789abcdef")
        question = {"model": "coterie/lead", "messages": [{"role": "user", "content": "Sum up"}]}
        await team.http.post("/v1/chat/completions", json=question)
        await team.ask("Hello", "web:ops")
        page = await page_at(team, "/conversations")
        assert [each.text for each in page.xpath("//main//*[@class='title clip']")] == [
            "ops",
            "API: Sum up",
            "Terminal: Why is checkout slow?",
        ]


async def test_a_task_that_needs_a_person_can_be_answered_on_its_page(tmp_path):
    async with in_process(tmp_path, obeying, agents={"lead": {"permission": "ask"}}) as team:
        task = await team.say(order("write_file", path="a.txt", content="a"))
        (item,) = await eventually(team.inbox)
        (form,) = (await page_at(team, f"/tasks/{task}")).xpath(
            "//*[@class='request stack open']/form"
        )
        await team.http.post(form.action, json={"decision": "approve"})
        await team.settled(task)
        assert item.id in form.action and (team.workspace / "a.txt").exists()
        assert not (await page_at(team, f"/tasks/{task}")).find_class("request")


async def test_a_wrong_address_leads_back(tmp_path):
    async with in_process(tmp_path) as team:
        assert "Your team" in (await page_at(team, "/settings")).text_content()
        for path, status in (("/nowhere", 404), ("/usage?days=0", 400)):
            assert (await page_at(team, path, status)).xpath("//main//a/@href") == ["/"]
        task = (await team.ask("Hi")).id
        await page_at(team, f"/api/terminal/lines?task={task}&start={2**64}", 400)


async def test_every_json_route_of_the_workspace_describes_its_answer(tmp_path):
    async with in_process(tmp_path) as team:
        paths = (await team.http.get("/openapi.json")).json()["paths"]
        assert not [
            (method, path)
            for path, operations in paths.items()
            for method, operation in operations.items()
            if path.startswith("/api/")
            and operation["responses"].get("200", {}).get("content", {}).get("application/json")
            == {"schema": {}}
        ]
