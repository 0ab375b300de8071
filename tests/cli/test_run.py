"""`run` and `tasks wait`, as real processes."""

import signal
import subprocess
import sys

import pytest

from tests.fakes.provider import FakeProvider, Gate, HttpError, Reply, call
from tests.support.commands import Shell, line_with, shell, task_of
from tests.support.server import serving
from tests.support.team import write_home

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))


def fan_out(gate):
    """Five sub-agents each add a line to a file, and are then held at the gate."""

    def script(seen):
        if "Try that request again" in seen.last_user:
            return "Tried again"
        if "delegate" in seen.tools:
            calls = [call("delegate", task=f"part{n}", agent="general") for n in range(5)]
            return " ".join(seen.results) or Reply(calls=calls)
        if seen.results:
            return Reply(f"did-{seen.last_user}", hold=gate)
        return Reply(calls=[call("write_file", path=seen.last_user, content="x")])

    return script


SUMMARY = "did-part0 did-part1 did-part2 did-part3 did-part4\n"


def first_steps(fake):
    return [seen for seen in fake.requests if not seen.results]


def test_sessions_ids_stdin_and_attachments(either_way):
    coterie = either_way(lambda seen: f"turn {len(seen.user_texts)}\x1b[1m")
    (coterie.folder / "notes.ts").write_bytes("\ufefflet café\r\n".encode())

    first = coterie(
        "run", "-s", "work", "--id", "a", "-f", "notes.ts", "Sum up", "-", stdin="piped"
    )
    assert first.stdout == "turn 1\x1b[1m\n"
    assert (
        "Sum up\n\npiped\n\n[Attached file notes.ts]\nlet café"
        in coterie.fake.requests[0].last_user
    )

    again = coterie("run", "--id", "a", "Sum up")
    assert again.stdout == first.stdout
    warning, _, rest = again.stderr.partition("\n")
    assert "another text" in warning and rest == first.stderr
    assert len(coterie.fake.requests) == 1

    assert coterie("run", "--session", "work", "More").stdout.startswith("turn 2")
    assert coterie("run", "Fresh").stdout.startswith("turn 1")
    assert "Did you mean 'lead'" in coterie("run", "-agent", "leed", "Hi", code=2).stderr
    assert "no task" in coterie("tasks", "wait", "t_nothing", code=2).stderr


def test_a_piped_run_denies_approvals_and_a_failure_exits_1(either_way):
    def script(seen):
        if "fail" in seen.last_user:
            return HttpError(400, "No \x1b[2Jgood")
        return "".join(seen.results) or Reply(calls=[call("write_file", path="a", content="x")])

    coterie = either_way(script, agents={"lead": {"permission": "ask"}})
    assert "nobody here can give it" in coterie("run", "Write").stdout
    assert not (coterie.folder / "a").exists()

    failed = coterie("run", "fail", code=1)
    assert failed.stdout == ""
    assert "good" in failed.stderr and "\x1b" not in failed.stderr


def test_it_stays_for_the_follow_up_of_background_work(either_way):
    gate = Gate()

    def script(seen):
        if "delegate" not in seen.tools:
            return Reply("found it", hold=gate)
        if "found it" in seen.last_user:
            return "Second"
        later = call("delegate", task="dig", agent="explore", background=True)
        return "First" if seen.results else Reply(calls=[later])

    with either_way(script).started("run", "Go") as process:
        assert process.stdout.readline() == "First\n"
        gate.release()
        assert process.stdout.read() == "Second\n"
        assert process.wait() == 0


def test_ctrl_c_stops_the_whole_tree_and_retry_carries_on(either_way):
    coterie = either_way(fan_out(gate := Gate()))
    with coterie.started("run", "Go") as process:
        task_id = task_of(process)
        gate.wait(5)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    assert [task["status"] for task in coterie.json("tasks", "show", task_id)] == ["cancelled"] * 6

    gate.release()
    coterie("tasks", "retry", task_id)
    assert coterie("tasks", "wait", task_id).stdout == "Tried again\n"


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=lambda how: how.name)
def test_wait_gives_the_answer_of_a_killed_run_once(tmp_path, how):
    with shell(tmp_path, fan_out(gate := Gate())) as coterie:
        with coterie.started("run", "Go") as process:
            task_id = task_of(process)
            gate.wait(5)
            process.send_signal(how)
            assert process.stdout.read() == ""
        states = {task["status"] for task in coterie.json("tasks", "show", task_id)[1:]}
        assert states == {"running" if how is signal.SIGKILL else "queued"}
        written = {path: path.stat().st_ino for path in coterie.folder.glob("part*")}

        gate.release()
        assert coterie("tasks", "wait", task_id).stdout == SUMMARY
        assert len(first_steps(coterie.fake)) == 6
        assert len(written) == 5
        assert {path: path.stat().st_ino for path in written} == written

        asked = len(coterie.fake.requests)
        assert coterie("tasks", "wait", task_id).stdout == SUMMARY
        assert len(coterie.fake.requests) == asked


@pytest.mark.parametrize("comes_back", [True, False])
def test_it_outlives_the_server(tmp_path, comes_back):
    with serving(tmp_path, fan_out(gate := Gate())) as server:
        with Shell(server.workspace, server.environ).started("run", "Go") as process:
            gate.wait(5)
            server.kill()
            line_with(process, "The server has gone")
            gate.release()
            if comes_back:
                server.start()
            else:
                line_with(process, "Carrying on in this process")
            assert process.stdout.read() == SUMMARY
            assert process.wait() == 0
        assert len(first_steps(server.fake)) == 6


def test_the_thin_client_loads_no_engine_and_needs_no_key(tmp_path):
    providers = {"keyed": {"type": "openai", "key_env": "SERVERS_KEY"}}
    with FakeProvider(key="only-the-server-has-it") as fake:
        providers["keyed"]["base_url"] = fake.url
        config = {"providers": providers, "agents": {"lead": {"model": "keyed/m"}}}
        with serving(tmp_path, env={"SERVERS_KEY": fake.key}, **config) as server:
            done = subprocess.run(
                [sys.executable, "-X", "importtime", "-m", "coterie", "run", "Hi"],
                env={k: v for k, v in server.environ.items() if k != "SERVERS_KEY"},
                capture_output=True,
                text=True,
            )
    assert done.stdout == "ok\n"
    loaded = {line.rpartition("| ")[2].strip() for line in done.stderr.splitlines()}
    assert "coterie.cli.terminal.remote" in loaded
    assert not loaded & {"coterie.app", "coterie.store", "rich", "aiohttp", "ruamel.yaml"}


def test_an_agent_files_agent_works_in_the_current_folder_and_sees_images(tmp_path):
    config = {"agents": {"lead": {"workspace": None}}, "models": {"m": {"images": True}}}
    with shell(tmp_path, **config) as coterie:
        file = coterie.folder / ".claude/agents/critic.md"
        file.parent.mkdir(parents=True)
        file.write_text("---\ntools: Read\n---\nFind the faults.")
        (coterie.folder / "shot.png").write_bytes(PNG)
        coterie("run", "-a", "critic", "-f", "shot.png", "Look")
        (seen,) = coterie.fake.requests
        assert "Find the faults." in seen.system and str(coterie.folder) in seen.system
        assert [data for _, data in seen.messages[-1].files] == [PNG]
        (task,) = coterie.json("tasks")
        assert f"defined in {file}" in coterie("tasks", "show", task["id"]).stdout


def test_bad_input_is_refused_before_anything_is_stored(tmp_path):
    with shell(tmp_path) as coterie:
        (coterie.folder / "blob").write_bytes(PNG)
        assert "empty" in coterie("run", "-", stdin=" \n", code=2).stderr
        assert "Cannot attach gone" in coterie("run", "-f", "gone", "Hi", code=2).stderr
        assert "not UTF-8" in coterie("run", "-f", "blob", "Hi", code=2).stderr
        assert "not UTF-8" in coterie("run", b"caf\xe9", code=2).stderr
        assert "needs a terminal" in coterie("chat", code=2).stderr
        assert "Did you mean 'tasks'" in coterie("task", code=2).stderr
        assert coterie.json("tasks") == []


def test_the_first_run_writes_a_team_on_the_key_at_hand(tmp_path):
    with FakeProvider(key="sk-test-first-run") as fake:
        environ = write_home(tmp_path, fake)
        (tmp_path / "home/config.yaml").unlink()
        advice = Shell(tmp_path, environ)("run", "Hi", code=2).stderr
        assert "export ANTHROPIC_API_KEY=" in advice and "coterie demo" in advice

        environ |= {"OPENAI_API_KEY": fake.key, "OPENAI_BASE_URL": fake.url}
        done = Shell(tmp_path, environ)("run", "Hi")
    assert done.stdout == "ok\n" and "Found OPENAI_API_KEY" in done.stderr
