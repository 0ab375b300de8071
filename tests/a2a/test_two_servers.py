import json

from tests.fakes.provider import Gate, Reply, call
from tests.support.server import serving

CONFIG = {"a2a": {"serve": True}, "network": {"allow_hosts": ["127.0.0.1"]}}


def join(home, away):
    token = away.command("tokens", "create", "other", "--agent", "lead").stdout.strip()
    (home.home / ".env").write_text(f"OTHER_TOKEN={token}\n")
    path = home.home / "config.yaml"
    peers = {"other": {"url": f"{away.url}/a2a", "token_env": "OTHER_TOKEN"}}
    path.write_text(
        json.dumps(json.loads(path.read_text()) | {"a2a": {"serve": True, "peers": peers}})
    )


def test_two_servers_delegate_to_each_other_across_kills(tmp_path):
    gate = Gate()

    def script(seen):
        asked = seen.user_texts[0].split()[0]
        if asked == "Count":
            return Reply("42", hold=gate)
        if seen.results:
            return f"{asked}: {seen.results[0]}"
        step = {"Report": "Survey", "Survey": "Count"}[asked]
        return Reply(calls=[call("delegate", agent="other", task=step)])

    for name in ("one", "two"):
        (tmp_path / name).mkdir()
    with (
        serving(tmp_path / "one", script, **CONFIG) as one,
        serving(tmp_path / "two", script, **CONFIG) as two,
    ):
        join(one, two)
        join(two, one)
        for server in (one, two):
            server.restart()
        task_id = one.say("Report")
        gate.wait()
        one.kill()
        two.kill()
        two.start()
        one.start()
        gate.release()
        assert one.settled(task_id)["result"] == "Report: Survey: 42"
        titles = [
            [task["title"] for task in each.get("/api/tasks")["tasks"]] for each in (one, two)
        ]
        assert titles == [["Count", "Report"], ["Survey"]]
        assert "Traceback" not in one.log + two.log
