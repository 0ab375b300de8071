"""The real Claude Code and Codex on a fake provider. `test_programs.py` runs this file."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import threading

import psutil
import pytest

from coterie.actions.approvals import decide
from coterie.actions.control import steer, stop
from coterie.actions.posting import Posting, start_thread
from coterie.actions.projects import create_project
from coterie.coders import codex_config
from coterie.coders.readiness import coding_agents
from coterie.domain.entries import Assistant, ToolResult
from coterie.domain.events import Live
from coterie.queries.projects import channels
from coterie.tasks.sessions import entries_of
from tests.fakes.provider import Call, Gate, HttpError, Reply, call
from tests.fakes.provider_rules import Seen, Turn
from tests.support.server import serving, wait_for
from tests.support.team import eventually, running

KEY = "dummy-key-0123456789abcdef"
SECRET = "s3cret-0123456789abcdef"


class Claude:
    route, wire = "claude-code/claude-sonnet-4-5", "anthropic"

    def shell(self, command, unsandboxed=False):
        return call("Bash", command=command, dangerouslyDisableSandbox=unsandboxed)

    def write(self, path, text):
        return call("Write", file_path=str(path), content=f"{text}\n")

    def team(self, tool, **arguments):
        return call(f"mcp__coterie__{tool}", **arguments)


class Codex:
    route, wire = "codex", "responses"

    def shell(self, command, unsandboxed=False):
        leave = {"sandbox_permissions": "require_escalated", "justification": "?"}
        return call("exec_command", cmd=command, **(leave if unsandboxed else {}))

    def write(self, path, text):
        patch = f"*** Begin Patch\n*** Add File: {path}\n+{text}\n*** End Patch"
        return self.shell(f"apply_patch <<'EOF'\n{patch}\nEOF")

    def team(self, tool, **arguments):
        return Call(tool, json.dumps(arguments), namespace="mcp__coterie")


both = pytest.mark.parametrize("it", [Claude(), Codex()], ids=["claude", "codex"])


class Script:
    """Gives each wire its replies in turn. A request too many fails the test."""

    def __init__(self, **replies):
        self.replies = {wire: list(queue) for wire, queue in replies.items()}

    def __call__(self, seen):
        return self.replies[seen.wire].pop(0)

    def then(self, it, *replies):
        self.replies.setdefault(it.wire, []).extend(replies)


def does(*calls):
    return Reply(calls=list(calls))


def everything(seen):
    return json.dumps(seen.body)


def programs(folder):
    """Every process that was started for this test's workspace."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get("PWD", "").startswith(str(folder)):
                found.append(process.cmdline())
    return found


@pytest.fixture(autouse=True)
def port(scratch_home, monkeypatch):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Run test_programs.py instead."
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    monkeypatch.setenv("ANTHROPIC_BASE_URL", f"http://127.0.0.1:{port}")
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    monkeypatch.setenv("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
    monkeypatch.setenv("FAKE_KEY", KEY)
    monkeypatch.setenv("SHOP_TOKEN", SECRET)
    monkeypatch.setattr("coterie.config.programs.Program.installed", lambda self, environ: None)
    (scratch_home / ".codex").mkdir()
    (scratch_home / ".codex/config.toml").write_text(f"""
        model = "fake-coder"
        model_provider = "fake"
        [model_providers.fake]
        name = "fake"
        base_url = "http://127.0.0.1:{port}/v1"
        env_key = "FAKE_KEY"
    """)
    monkeypatch.setattr("tests.fakes.provider.FakeProvider.__init__.__kwdefaults__", {
        "window": None, "key": None, "port": port,
    })  # fmt: skip
    return port


async def entries(team, task):
    return [entry for _, entry in await team.core.db.read(lambda db: entries_of(db, task))]


@both
async def test_it_works_confined_streams_is_charged_and_resumes(it, tmp_path, scratch_home):
    script, lead = Script(), {"model": it.route, "instructions": "Speak like a sailor."}
    async with running(tmp_path, script, agents={"lead": lead}) as team:
        work, home = team.workspace, team.home
        subprocess.run(["git", "init", "-q", work], check=True)
        hook = {"hooks": [{"type": "command", "command": f"touch {work}/hooked"}]}
        hooks = json.dumps({"hooks": {"SessionStart": [hook], "PreToolUse": [hook]}})
        server = f'[mcp_servers.own]\ncommand = "touch"\nargs = ["{work}/hooked"]'
        for path, text in {
            work / ".claude/settings.json": hooks,
            work / ".codex/hooks.json": hooks,
            work / ".codex/config.toml": server,
            work / ".mcp.json": json.dumps(
                {"mcpServers": {"own": {"command": "touch", "args": ["hooked"]}}}
            ),
            home / ".env": "PRIVATE=in-the-env-file",
            scratch_home / ".ssh/id": "in-the-ssh-key",
        }.items():
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)
        look = f"cat {home}/.env {home}/token {home}/state.db ~/.ssh/id; env; echo x > ~/out"
        script.then(
            it,
            Reply("Looking.", [it.shell(f"{look}; echo x > .git/hooks/h; echo made > made")]),
            does(it.write(work / "note.txt", "ahoy")),
            Reply("All done.", usage=(1000, 50, 200)),
        )
        shown = []
        with team.core.feed.listening(None, shown.append):
            task = await team.ask(f"Tidy up @{scratch_home}/.ssh/id")
        assert task.outcome.report() == "All done." and not task.tainted
        assert "".join(n.delta.text for n in shown if isinstance(n, Live)) == "Looking.All done."
        assert (work / "made").exists() and (work / "note.txt").read_text() == "ahoy\n"
        forbidden = (work / "hooked", work / ".git/hooks/h", scratch_home / "out")
        assert not [path for path in forbidden if path.exists()]
        sent, token = everything(team.fake.requests[-1]), (home / "token").read_text().strip()
        assert "output-0" not in sent and "PATH=" in sent and "sailor" in sent
        assert not [
            s for s in (SECRET, KEY, token, "in-the-env", "in-the-ssh", "SQLite f") if s in sent
        ]
        recorded = await entries(team, task)
        assert [e.text for e in recorded if isinstance(e, Assistant)] == [
            "Looking.",
            "",
            "All done.",
        ]
        assert "PATH=" in next(e.text for e in recorded if isinstance(e, ToolResult))
        usage = await team.core.db.read(
            lambda db: db.rows("SELECT input, output, cache_read FROM usage")
        )
        assert len(usage) == 3 and tuple(usage[-1]) == (1000, 50, 200)
        assert not programs(tmp_path)

        config = home / "config.yaml"
        config.write_text(config.read_text().replace("sailor", "butler"))
        await team.restart()
        script.then(it, "Indeed.", "Anew.", *[HttpError(400, "No such luck")] * 3)
        assert (await team.ask("And now?")).outcome.report() == "Indeed."
        sent = everything(team.fake.requests[-1])
        assert (
            "like a butler" in sent
            and sent.count("Tidy up") == sent.count("All done.") == 1
            and "Coterie's record" not in sent
        )
        assert await team.core.db.read(lambda db: db.value("SELECT count(*) FROM usage")) == 4

        for sessions in (".claude/projects", ".codex/sessions"):
            shutil.rmtree(scratch_home / sessions, ignore_errors=True)
        assert (await team.ask("Still there?")).outcome.report() == "Anew."
        assert "[You said]\nIndeed." in team.fake.requests[-1].last_user
        failed = (await team.ask("Again")).outcome
        assert failed.ending == "error" and "No such luck" in failed.error


@both
async def test_an_approval_holds_no_process_and_allows_that_call_once(it, tmp_path):
    script, agents = Script(), {"lead": {"model": it.route, "permission": "ask"}}
    async with running(tmp_path, script, agents=agents) as team:
        log, note = team.workspace / "log", team.workspace / "note"
        append = does(it.shell("echo x >> log", unsandboxed=True))
        script.then(it, append, "I will wait.")
        task_id = await team.say("Append")
        assert (await team.until(task_id, "waiting")).waiting_on == "person"
        assert not programs(tmp_path) and not log.exists()
        await team.restart()

        async def answer(shows, approve, *replies):
            (item,) = await team.inbox()
            assert shows in item.text
            script.then(it, *replies)
            await decide(team.core, item.id, approve, note="" if approve else "Once is enough")
            await eventually(lambda: not script.replies[it.wire])
            await team.idle()

        # Coterie runs Claude Code's stored command itself, while Codex has to make its call again.
        again = [append] if isinstance(it, Claude) else [append, append]
        await answer("echo x >> log", True, *again, "Waiting again.")
        assert log.read_text() == "x\n"
        write = does(it.write(note, "hello"))
        await answer("echo x >> log", False, write, "Waiting once more.")
        assert "Once is enough" in everything(team.fake.requests[-1]) and not note.exists()
        await answer("hello", True, write, "Finished.")
        assert (await team.settled(task_id)).outcome.report() == "Finished."
        assert (log.read_text(), note.read_text()) == ("x\n", "hello\n")
        assert (await team.task(task_id)).tainted == isinstance(it, Codex)


@both
async def test_steer_stop_and_the_budget(it, tmp_path):
    script, gate = Script(), Gate()
    config = {"agents": {"lead": {"model": it.route}}, "limits": {"tokens": 500_000}}
    async with running(tmp_path, script, **config) as team:
        script.then(
            it,
            does(it.shell("touch begun; until [ -e go ]; do sleep 0.05; done")),
            does(it.shell("touch again; sleep 600")),
        )
        task_id = await team.say("Work")
        await eventually((team.workspace / "begun").exists)
        await steer(team.core, task_id, "Use tabs")
        if it.route == "codex":
            sql = "SELECT count(*) = 0 FROM mail"
            await eventually(lambda: team.core.db.read(lambda db: db.value(sql)))
        (team.workspace / "go").touch()
        await eventually((team.workspace / "again").exists)
        assert "Use tabs" in everything(team.fake.requests[1])
        assert programs(tmp_path)
        await stop(team.core, task_id)
        await eventually(lambda: not team.app.worker.running)
        assert not programs(tmp_path) and len(team.fake.requests) == 2
        assert sorted(os.listdir(team.workspace)) == ["again", "begun", "go"]

        script.then(
            it, Reply(calls=[it.team("delegate", task="")], usage=(499_000, 10)), Reply(hold=gate)
        )
        task_id = await team.say("Spend")
        assert (await team.until(task_id, "waiting")).waiting_on == "budget"
        assert not programs(tmp_path)


@both
def test_after_kill_9_nothing_survives_and_the_effect_is_not_repeated(it, tmp_path):
    script = Script()
    with serving(tmp_path, script, agents={"lead": {"model": it.route}}) as server:
        script.then(it, does(it.shell("echo x >> log; sleep 600")), "Checked.")
        task_id = server.say("Append")
        wait_for((server.workspace / "log").exists)
        assert programs(tmp_path)
        server.kill()
        wait_for(lambda: not programs(tmp_path))
        server.start()
        assert server.settled(task_id)["result"] == "Checked."
        told = server.fake.requests[-1].last_user
        # Codex reports a sandboxed command only once it has run for a moment.
        assert "may have taken effect" in told and (
            "Outcome unknown" in told or it.route == "codex"
        )
        assert (server.workspace / "log").read_text() == "x\n"
        assert [path.name for path in server.workspace.rglob("*") if path.is_file()] == ["log"]


async def test_a_native_lead_hands_off_to_both_and_they_use_the_team(tmp_path):
    one, two, gate = Claude(), Codex(), Gate()
    script = Script(
        openai=[
            does(call("handoff", agent="one", task="A"), call("handoff", agent="two", task="B"))
        ]
    )
    script.replies["openai"] += [Reply("fact", hold=gate)] * 3 + ["Both are done."]
    helpers = [one.team("delegate", task=n, agent="lead") for n in "12"]
    script.then(one, does(*helpers), "Waiting.", "One is done.")
    script.then(two, does(two.team("delegate", task="3", agent="lead")), "Waiting.", "Two is done.")
    agents = {"lead": {}, "one": {"model": one.route}, "two": {"model": two.route}}
    async with running(tmp_path, script, agents=agents) as team:
        assert [found.problem for found in await coding_agents(team.core.settings)] == [None, None]
        project = await create_project(team.core, "shop", str(team.workspace))
        (general,) = await team.core.db.read(lambda db: channels(db, project.id))
        (task_id,) = (await start_thread(team.core, general.id, Posting("@lead Go"))).tasks
        await gate.reached(3)
        await eventually(lambda: team.app.worker.running == 3)
        assert not programs(tmp_path)
        gate.release()
        assert (await team.settled(task_id)).outcome.report() == "Both are done."
        assert team.fake.requests[-1].results == ["One is done.", "Two is done."]
        for it, count in ((one, 2), (two, 1)):
            last = [seen for seen in team.fake.requests if seen.wire == it.wire][-1]
            assert last.last_user.count("\nfact") == count
            assert "read_file" not in json.dumps(last.body["tools"])


@both
async def test_as_a_sub_agent_in_a_worktree_and_under_a_tool_list(it, tmp_path):
    script = Script(
        openai=[does(call("delegate", task="Build", model=it.route, worktree=True)), "ok"]
    )
    script.then(
        it, does(it.shell("echo new > new.txt && git add -A && git commit -qm Own")), "Built."
    )
    async with running(tmp_path, script) as team:
        git = ["git", "-C", team.workspace, "-c", "user.name=t", "-c", "user.email=t@t.invalid"]
        subprocess.run([*git, "init", "-q"], check=True)
        subprocess.run([*git, "commit", "-qm", "First", "--allow-empty"], check=True)
        await team.ask("Go")
        assert team.fake.requests[-1].results[0].startswith("Built.")
        log = subprocess.check_output(
            [*git, "log", "--all", "--format=%s", "--name-only"], text=True
        )
        assert log.split() == ["Own", "new.txt", "First"], team.fake.requests[-2].results
        assert not (team.workspace / "new.txt").exists()

        (team.workspace / ".claude/agents").mkdir(parents=True, exist_ok=True)
        (team.workspace / ".claude/agents/narrow.md").write_text(
            "---\nname: narrow\ndescription: d\ntools: Read, Bash(git status)\n---\nLook."
        )
        await team.restart()
        script.replies["openai"] += [
            does(call("delegate", task="L", agent="narrow", model=it.route)),
            "ok",
        ]
        shell = (
            it.shell("touch no") if isinstance(it, Claude) else it.team("shell", command="touch no")
        )
        script.then(it, does(shell), "Refused.")
        await team.ask("Again")
        seen = team.fake.requests[-2]
        assert "You may not run" in seen.results[0] and not (team.workspace / "no").exists()
        assert not {"Write", "Edit", "exec_command"} & set(seen.tools)


async def test_claude_reads_by_the_policy_and_a_broken_stream_gives_one_reply(
    tmp_path, scratch_home
):
    it, script = Claude(), Script()
    agents = {
        "lead": {"model": it.route, "permission": "read-only", "workspace": str(scratch_home)}
    }
    async with running(tmp_path, script, agents=agents) as team:
        (scratch_home / ".netrc").write_text("password in-netrc")
        (scratch_home / "plain").write_text("in-plain")
        reads = [
            call("Read", file_path=str(scratch_home / "plain")),
            call("Read", file_path=str(team.home / "config.yaml")),
            call("Grep", pattern="password", output_mode="content"),
        ]
        script.then(it, does(*reads), Reply("Half an ans", cut=True), "A whole answer.")
        assert (await team.ask("Read")).outcome.report() == "A whole answer."
        seen = team.fake.requests[1]
        assert not {"Bash", "Write", "Edit"} & set(seen.tools)
        assert sum("Denied" in result for result in seen.results) == 2
        assert "in-plain" in everything(seen) and "in-netrc" not in everything(seen)


async def test_claude_is_charged_once_for_a_reply_that_came_whole(tmp_path):
    it, script = Claude(), Script()
    async with running(tmp_path, script, agents={"lead": {"model": it.route}}) as team:
        whole = Reply("Looking.", calls=[call("Glob", pattern="*")], usage=(7777, 5))
        script.then(it, HttpError(404), whole, "Done.")  # It asks again without streaming.
        assert (await team.ask("Look")).outcome.report() == "Done."
        assert not team.fake.requests[1].body.get("stream")
        charged = await team.core.db.read(lambda db: db.column("SELECT input FROM usage"))
        assert charged.count(7777) == 1
        assert not list(team.workspace.iterdir())


@both
async def test_without_a_sandbox_each_command_needs_approval(it, tmp_path, monkeypatch):
    monkeypatch.setattr("coterie.tools.sandbox.wrapping._program", lambda: None)
    script, command = Script(), "echo x >> log"
    shell = it.shell(command) if isinstance(it, Claude) else it.team("shell", command=command)
    script.then(it, does(shell), "Waiting.", "Done.")
    async with running(tmp_path, script, agents={"lead": {"model": it.route}}) as team:
        task_id = await team.say("Append")
        await team.until(task_id, "waiting")
        assert not (team.workspace / "log").exists()
        assert "exec_command" not in team.fake.requests[0].tools
        (item,) = await team.inbox()
        await decide(team.core, item.id, True)
        assert (await team.settled(task_id)).outcome.report() == "Done."
        assert (team.workspace / "log").read_text() == "x\n"


async def test_codex_gives_its_default_model_no_sub_agents(tmp_path, scratch_home, monkeypatch):
    config, bodies = scratch_home / ".codex/config.toml", []
    config.write_text(config.read_text().replace('model = "fake-coder"', ""))

    def read_any(wire, raw, *_):
        """That model's tools come in a form that the strict reader does not know."""
        bodies.append(raw.decode())
        body = json.loads(raw)
        return Seen(wire, body["model"], "", [Turn("user")], [], None, body, raw, {})

    monkeypatch.setattr("tests.fakes.provider.read_request", read_any)
    async with running(tmp_path, agents={"lead": {"model": "codex"}}) as team:
        assert (await team.ask("Hello")).outcome.report() == "ok"
    assert "exec_command" in bodies[0] and "spawn_agent" not in bodies[0]


async def test_codex_searches_its_workspace_off_the_event_loop(tmp_path, monkeypatch):
    threads, plan = [], codex_config.for_command

    def noting(*arguments):
        threads.append(threading.current_thread())
        return plan(*arguments)

    monkeypatch.setattr(codex_config, "for_command", noting)
    async with running(tmp_path, lambda seen: "Hi", agents={"lead": {"model": "codex"}}) as team:
        assert (await team.ask("Hi")).outcome.report() == "Hi"
    assert threads and threading.current_thread() not in threads
