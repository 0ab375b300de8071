"""The commands that look at and change what is stored."""

import json
import os
import re
import runpy
import subprocess
from pathlib import Path

import httpx2
import pytest

from tests.fakes.provider import HttpError, Reply, call, in_order
from tests.support.commands import Shell, line_with, shell
from tests.support.outside import need_program
from tests.support.server import wait_for


def test_the_reference_is_current():
    script = runpy.run_path(Path(__file__).parents[2] / "scripts/cli_docs.py")
    assert script["PAGE"].read_text() == script["page"](), "Run scripts/cli_docs.py."


def test_agents_are_listed_with_what_is_ignored_or_unreadable(tmp_path):
    with shell(tmp_path) as coterie:
        folder = coterie.folder / ".claude/agents"
        folder.mkdir(parents=True)
        (folder / "critic.md").write_text(
            "---\ndescription: Finds \x1b[2Jfaults\ntools: Read, Grep\n"
            "model: opus\ncolor: red\ndisallowedTools: Bash\n---\nx"
        )
        (folder / "broken.md").write_text("---\nname: broken\n")
        listed = coterie("agents", "list", "--json")
        table = coterie("agents").stdout
    agents = {agent["name"]: agent for agent in json.loads(listed.stdout)}
    assert list(agents) == ["lead", "explore", "general", "critic"]
    assert agents["critic"] == {
        "name": "critic",
        "description": "Finds \x1b[2Jfaults",
        "source": str(folder / "critic.md"),
        "tools": ["read_file", "grep"],
        "model": "opus",
        "ignored": ["color", "model"],
        "disallowed": ["shell"],
        "read_only": False,
    }
    assert agents["lead"]["tools"] is None
    assert "broken.md" in listed.stderr
    assert "color, model" in table and "\x1b" not in table


def test_an_agent_is_imported_only_by_consent(tmp_path):
    with shell(tmp_path, agents={"lead": {"permission": "full"}}) as coterie:
        coterie("agents", "export", "lead", "-o", "lead.json")
        refused = coterie("agents", "import", "lead.json", "--name", "twin", code=2)
        assert "Permission: full" in refused.stderr
        coterie("agents", "import", "lead.json", "--name", "twin", "--yes")
        assert json.loads(coterie("agents", "export", "twin").stdout)["settings"] == {
            **json.loads((coterie.folder / "lead.json").read_text())["settings"]
        }


def test_the_tree_the_transcript_steering_and_usage(tmp_path):
    def script(seen):
        if "delegate" in seen.tools and len(seen.messages) == 1:
            child = call("delegate", task="Count", agent="explore", model="local/unpriced")
            return Reply(calls=[child], usage=(1000, 500))
        return Reply(f"after {seen.last_user[-5:]}", usage=(1000, 500))

    with shell(tmp_path, script, models={"m": {"input_price": 10, "output_price": 1}}) as coterie:
        coterie("run", "Go")
        (task_id,) = [task["id"] for task in coterie.json("tasks", "list")]
        tree = coterie("tasks", "show", task_id).stdout
        assert re.search(rf"{task_id} lead · done · .*s · 3,000 tokens, cost \$0.0210", tree)
        assert re.search(r"└─ t_\w+ explore · done · .* cost unknown", tree)

        usage = coterie.json("usage")
        assert [(row["model"], row["usd"]) for row in usage["model"]] == [
            ("local/m", pytest.approx(0.021)),
            ("local/unpriced", None),
        ]
        assert re.search(rf"{task_id} +3 .*\$0.0210 \+ unknown", coterie("usage").stdout)

        assert f"tasks wait {task_id}" in coterie("tasks", "steer", task_id, "again").stderr
        assert "again" in coterie("tasks", "wait", task_id).stdout
        transcript = coterie("tasks", "show", task_id, "--transcript").stdout
        assert re.search(r"\[brief]\n  Go.*: delegate].*\[result .*\[steer]", transcript, re.DOTALL)


def test_a_worktree_is_listed_kept_and_merged(tmp_path):
    def script(seen):
        if seen.results:
            return "done"
        if "delegate" in seen.tools:
            return Reply(calls=[call("delegate", task="Add", agent="general", worktree=True)])
        return Reply(calls=[call("write_file", path="new.txt", content="new")])

    with shell(tmp_path, script) as coterie:
        git = [need_program("git"), "-c", "user.name=T", "-c", "user.email=t@example.org"]
        for arguments in (["init", "-q"], ["commit", "-qm", "Start", "--allow-empty"]):
            subprocess.run([*git, *arguments], cwd=coterie.folder, check=True)
        coterie("run", "Go")
        (branch,) = coterie.json("worktrees")
        assert "not merged" in coterie("worktrees", "discard", branch["name"], code=1).stderr
        coterie("worktrees", "merge", branch["task_id"])
        assert (coterie.folder / "new.txt").read_text() == "new"


def test_doctor_calls_providers_only_when_asked(tmp_path):
    with shell(tmp_path, lambda seen: HttpError(401, "Bad key")) as coterie:
        checks = {finding["check"] for finding in coterie.json("doctor")}
        assert checks >= {"config", "keys", "sandbox", "git", "chromium", "database", "server"}
        assert not coterie.fake.requests
        assert re.search(
            "problem +models .*Bad key", coterie("doctor", "--online", code=1).stdout, re.S
        )

        config = tmp_path / "home/config.yaml"
        config.write_text("agents: {lead: {model: anthropic/some-model}}")
        assert re.search("problem +keys .*ANTHROPIC_API_KEY", coterie("doctor", code=1).stdout)
        config.write_text("agents: {lead: {modle: anthropic/some-model}}")
        assert "Did you mean 'model'" in coterie("doctor", code=2).stdout


def test_doctor_finds_a_damaged_database(tmp_path):
    with shell(tmp_path) as coterie:
        coterie("run", "Hi")
        database = tmp_path / "home/state.db"
        whole = database.read_bytes()
        for damaged in (whole[:-8192] + b"x" * 8192, whole[:9000], b"x" * 9000):
            database.write_bytes(damaged)
            assert re.search("problem +database .*Restore", coterie("doctor", code=1).stdout)


def test_with_no_model_it_advises_and_still_serves(tmp_path):
    opened = tmp_path / "opened"
    browser = tmp_path / "browser"
    browser.write_text(f'#!/bin/sh\necho "$1" >> {opened}\n')
    browser.chmod(0o755)
    coterie = Shell(tmp_path, {**os.environ, "BROWSER": str(browser)})
    with coterie.started("--listen", "127.0.0.1:0") as server:
        line_with(server, "coterie demo")
        link = line_with(server, r"http://\S+/login\S+")
        assert wait_for(lambda: opened.exists() and opened.read_text()) == f"{link}\n"
        assert "set-cookie" in httpx2.get(link).headers

        second = coterie("--no-browser").stderr
        assert f"already serving at {link.partition('/login')[0]}" in second
        assert "/login?code=" in second and link not in second
        server.terminate()
        assert server.wait() == 0


def test_a_worker_alone_carries_on_what_was_retried(tmp_path):
    with shell(tmp_path, in_order(HttpError(400, "No"), "Yes")) as coterie:
        coterie("run", "Go", code=1)
        (task,) = coterie.json("tasks")
        with coterie.started("worker") as worker:
            name = line_with(worker, r"w_\w+")
            coterie("tasks", "retry", task["id"])
            wait_for(lambda: coterie.json("tasks")[0]["result"] == "Yes")
            assert coterie.json("tasks")[0]["runs"][-1]["worker"] == name
            assert "is done" in coterie("tasks", "stop", task["id"]).stderr
