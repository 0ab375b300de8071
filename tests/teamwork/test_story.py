"""A person, the Butler, a builder and a reviewer, on a real server that is killed on the way."""

import json

import pytest

from tests.fakes.provider import Gate, Reply, call
from tests.support.projects import hand, who
from tests.support.server import serving, wait_for

ANSWER = "Use SQLite"


@pytest.mark.parametrize("settings", [{}, {"max_runs": 1}], ids=["default", "one run"])
def test_the_story(tmp_path, settings):
    reviewing = Gate()

    def script(seen):
        match who(seen), seen.results:
            case "집사", []:
                return hand("builder", "reviewer", task="The order store")
            case "집사", results:
                return f"Final report: {' '.join(results)}"
            case "builder", []:
                return Reply(calls=[call("ask", question="Which database?")])
            case "builder", [said] if said == ANSWER:
                decision = {"kind": "decision", "title": "Orders in SQLite", "text": "One file."}
                write = call("write_file", path="store.py", content="import sqlite3\n")
                return Reply(calls=[write, call("record", **decision, said=said)])
            case "builder", _:
                return "Built."
            case _:
                return Reply("Reviewed.", hold=reviewing)

    agents = {"builder": {"workspace": None}, "reviewer": {"workspace": None}}
    with serving(tmp_path, script, agents=agents, butler={"enabled": True}) as server:
        project = server.post("/api/projects", name="Shop", path=str(server.workspace), **settings)
        channel = server.post(f"/api/projects/{project['id']}/channels", name="orders")
        start = f"/api/channels/{channel['id']}/threads"
        posted = server.post(start, text="We need an order store.", id="first")
        (question,) = wait_for(lambda: server.get("/api/inbox")["items"])
        reviewing.wait()

        server.kill()
        reviewing.release()
        server.start()

        assert server.post(start, text="We need an order store.", id="first") == posted
        for _ in "12":
            server.post(f"/api/tasks/{question['id']}/answer", text=ANSWER)
        (task,) = map(server.settled, posted["tasks"])
        assert task["result"] == "Final report: Built. Reviewed."
        assert len(task["children"]) == 2
        messages = server.get(f"/api/threads/{posted['thread']}/messages")["messages"]
        assert sorted((m["author"], m["kind"]) for m in messages) == [
            ("builder", "question"),
            ("builder", "reply"),
            ("butler", "handoff"),
            ("butler", "handoff"),
            ("butler", "reply"),
            ("person:owner", "answer"),
            ("person:owner", "message"),
            ("reviewer", "reply"),
        ]
        assert messages[-1]["text"] == task["result"]
        assert [who(seen) for seen in server.fake.requests].count("집사") == 2
        assert (server.workspace / "store.py").exists()
        (record,) = json.loads(server.command("projects", "context", "shop", "--json").stdout)
        assert (record["type"], record["agent"]) == ("decision", "builder")
        assert ANSWER in (server.workspace / record["path"]).read_text()
