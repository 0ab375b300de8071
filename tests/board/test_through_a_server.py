"""The routes and commands of the board, memory and schedules, on a real process with kill -9."""

import json

from tests.fakes.provider import Gate, Reply
from tests.support.scripts import obeying, order
from tests.support.server import in_process, serving, wait_for


def test_a_card_and_a_slot_survive_kill_9_and_are_told_once(tmp_path):
    gate = Gate()

    def script(seen):
        held = "board_complete" in seen.tools or "scheduled run" in seen.system
        return Reply("finished", hold=gate) if held else obeying(seen)

    with serving(tmp_path, script) as server:

        def command(*arguments, **options):
            done = server.command(*arguments, **options)
            assert done.returncode == 0, done.stderr
            return done.stdout.strip()

        def told(conversation):
            messages = server.get(f"/api/chat/{conversation}/messages")["messages"]
            return sum("finished" in message["text"] for message in messages)

        server.settled(server.say(order("board_create", title="Ship", assignee="lead")))
        schedule = command("schedules", "add", "in 5s", "Remind me", "--to", "web:later")
        gate.wait(2)
        (card,) = json.loads(command("board", "--json"))
        later = command("board", "add", "Announce", "--after", card["id"], "--priority", "3")
        command("board", "comment", later, "keep it short")
        command("board", "edit", later, "--body", "In one line")
        server.kill()
        server.start()
        gate.release()
        server.settled(later)
        wait_for(lambda: told("main") and told("later"))
        assert (told("main"), told("later")) == (1, 1)
        shown = command("board", "show", later)
        assert all(text in shown for text in ("In one line", "keep it short", "done: finished"))
        assert "finished" in command("schedules") and "done" in command(
            "schedules", "show", schedule
        )

        memory = command("memory", "add", "-", input="\ufeff서울에서 회의\r\n")
        command("memory", "notes", "Next: ship")
        assert memory in command("memory", "search", "회의")
        assert "> Next: ship" in command("memory", "export")
        assert server.command("memory", "forget", "mem_0").returncode == 2


async def test_the_routes(tmp_path):
    gate = Gate()
    async with in_process(tmp_path, lambda seen: Reply("ok", hold=gate)) as team:

        async def send(method, path, status=200, **body):
            response = await team.http.request(method, f"/api/{path}", json=body or None)
            assert response.status_code == status, response.text
            return response.text if path.endswith(".md") else response.json()

        card = (await send("POST", "cards", title="Ship", id="k"))["id"]
        assert (await send("PATCH", f"cards/{card}", priority=2))["priority"] == 2
        await send("POST", f"cards/{card}/comments", text="soon")
        assert (await send("GET", f"cards/{card}"))["history"][-1]["text"] == "soon"
        assert (await send("GET", "board/running?assignee=lead"))["cards"][0]["id"] == card
        assert len((await send("GET", "board"))["columns"]) == 6
        await send("GET", "board/done?cursor=x", 400)
        await send("GET", "cards/t_0", 404)

        memory = (await send("POST", "agents/lead/memories", text="likes tea"))["id"]
        await send("PUT", f"agents/lead/memories/{memory}", text="likes coffee")
        await send("POST", f"agents/lead/memories/{memory}/vet")
        assert (await send("GET", "agents/lead/memories?q=coffee"))["memories"][0]["id"] == memory
        await send("PUT", "agents/lead/notes", text="plan")
        assert (await send("GET", "agents/lead/notes"))["vetted"]["text"] == "plan"
        assert "likes coffee" in await send("GET", "agents/lead/memories.md")
        await send("DELETE", f"agents/lead/memories/{memory}")
        assert (await send("GET", "agents/lead/memories"))["memories"] == []
        await send("GET", "agents/nobody/memories", 404)

        made = await send("POST", "schedules", when="daily", text="Plan")
        path = f"schedules/{made['id']}"
        assert made["to"] == "web:schedules"
        assert (await send("POST", f"{path}/pause"))["state"] == "paused"
        assert (await send("POST", f"{path}/resume"))["next_at"] >= made["next_at"]
        task = (await send("POST", f"{path}/run"))["task"]
        await send("POST", f"{path}/run", 409)
        assert (await send("GET", path))["last_task"] == task
        await send("DELETE", path)
        assert (await send("GET", "schedules"))["schedules"] == []
        gate.release()
