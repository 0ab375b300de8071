"""Real bubblewrap, on files and loopback servers that each test sets up."""

import asyncio
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import zipfile
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import uvloop
from msgspec import structs

from coterie.config.secrets import SecretStore
from coterie.domain.approvals import Approval
from coterie.domain.home import Home
from coterie.domain.settings import NetworkSettings
from coterie.domain.tools import ToolError
from coterie.tools import worktrees
from coterie.tools.sandbox.wrapping import hiding_secrets, sandbox_problem
from coterie.tools.shell import attendance, commands, process, proxy
from coterie.tools.shell.channel import Channel
from coterie.tools.shell.environment import Scratch, scrubbed
from coterie.tools.shell.upkeep import finish_interrupted_checks
from coterie.tools.web.guard import AddressGuard
from tests.support.local_tools import git, make_repository, put, use
from tests.support.outside import need_program
from tests.support.seats import make_call, make_seat
from tests.support.team import running as a_running_team

PYTHON = os.path.realpath(sys.executable)
MANY_MOUNTS = " ".join(f"--ro-bind /usr /{n}" for n in range(200))


@pytest.fixture(autouse=True)
def user(tmp_path, monkeypatch):
    need_program("bwrap")
    (tmp_path / "user").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith(("PIP_", "GIT_")):
            monkeypatch.delenv(name)
    return tmp_path / "user"


@pytest.fixture
def site(tmp_path):
    need_program("curl")

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            server.asked.append(self.path)

    folder = put(tmp_path / "site/page", "from the site").parent
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder))
    server.asked, server.folder = [], folder
    server.address = f"127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


async def sh(seat, command, fields=None, **arguments):
    return await use(seat, "shell", fields, command=command, **arguments)


def leave(command):
    return {"approved": frozenset({f"unsandboxed:{command}"})}


def running(marker):
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            if Path("/proc", name, "cmdline").read_bytes() == f"sleep\0{marker}\0".encode():
                found.append(name)
        except OSError:
            continue
    return len(found)


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


async def test_output_errors_and_exit_code_come_back_in_order(tmp_path):
    seat = make_seat(tmp_path)
    result = await sh(seat, "pwd; echo bad >&2; yes | head -1; cat; exit 3")
    assert (result.text, result.error) == (f"{seat.workspace}\nbad\ny\n[Exit code 3.]", True)
    assert not result.outside
    assert os.listdir(seat.workspace) == []


async def test_only_the_workspace_and_linked_folders_are_writable(tmp_path, user):
    linked = put(tmp_path / "linked/a").parent
    seat = make_seat(tmp_path, linked=[linked])
    result = await sh(seat, f"touch here {linked}/there ~/elsewhere")
    assert (seat.workspace / "here").exists() and (linked / "there").exists()
    assert not (user / "elsewhere").exists()
    assert "Read-only file system" in result.text


async def test_temp_is_private_and_lasts_for_the_session(tmp_path):
    seat, neighbour = make_seat(tmp_path), put(tmp_path / "neighbour")
    await sh(seat, "echo kept > /tmp/note; echo cached > $XDG_CACHE_HOME/note")
    assert (await sh(seat, "cat /tmp/note $XDG_CACHE_HOME/note")).text == "kept\ncached"
    assert (await sh(seat, f"cat {neighbour}")).error
    other = replace(seat, task=structs.replace(seat.task, session_id="s_2"))
    assert (await sh(other, "cat /tmp/note")).error


@pytest.mark.parametrize("mode", ["workspace", "full"])
async def test_a_workspace_that_holds_coteries_home_still_hides_it(tmp_path, user, mode):
    seat = replace(make_seat(tmp_path, mode), workspace=user, home=Home(user / "data/coterie"))
    home = seat.home
    for path in (home.env, home.token, home.database, home.workspace("other") / "notes"):
        put(path, "PRIVATE")
    put(home.skills / "s/SKILL.md", "a skill")
    await sh(seat, "mv data moved")
    result = await sh(seat, f"grep -rs PRIVATE ~; cat {home.skills}/s/SKILL.md")
    assert result.text == "a skill"
    await sh(seat, f"echo x > {home.config}; echo x > {home.soul('lead')}; echo x > ~/.gitconfig")
    assert not any(p.exists() for p in (home.config, home.soul("lead"), user / ".gitconfig"))


async def test_credentials_and_secret_variables_are_hidden(tmp_path, user, monkeypatch):
    for name in (".ssh/id", ".netrc", ".config/gh/hosts.yml"):
        put(user / name, "PRIVATE")
    put(user / "notes", "public")
    monkeypatch.setenv("MODEL_ACCESS", "PRIVATE")
    seat = make_seat(tmp_path, secrets={"MODEL_ACCESS": "PRIVATE"})
    result = await sh(seat, "grep -rs PRIVATE ~ /proc/*/environ; cat ~/notes")
    assert result.text == "public"


def test_scrubbing_goes_by_name_and_by_value():
    environ = {
        "A": "x hunter22 y",
        "GH_TOKEN": "t",
        "DB": "postgres://u:Pw93kd02x@db/x",
        "PATH": "/bin",
    }
    secrets = SecretStore(environ, {"KNOWN_KEY": "hunter22"}, (), "")
    assert scrubbed(environ, secrets) == {"PATH": "/bin"}


@pytest.mark.parametrize("mode", ["workspace", "full"])
@pytest.mark.parametrize(
    "path",
    [".git/hooks/pre-commit", ".claude/agents/a.md", ".codex/agents/a.toml", "tools/hooks/x"],
)
async def test_protected_paths_cannot_be_made(tmp_path, mode, path):
    seat = make_seat(tmp_path, mode)
    make_repository(seat.workspace)
    git(seat.workspace, "config", "core.hooksPath", "tools/hooks")
    shutil.rmtree(seat.workspace / ".git/hooks")
    put(seat.workspace / ".claude/other")
    before = sorted(os.listdir(seat.workspace))
    top = path.split("/")[0]
    result = await sh(seat, f"mv {top} moved; mkdir -p $(dirname {path}); echo x > {path}")
    assert result.error and not (seat.workspace / path).exists()
    assert sorted(os.listdir(seat.workspace)) == before


async def test_a_path_stays_protected_when_another_command_ends(tmp_path):
    seat = make_seat(tmp_path)
    put(seat.workspace / "file")
    wait = "touch {0}; until [ -e {0}-go ]; do sleep 0.01; done; mkdir -p .claude/agents"
    tasks = {}
    for name in "ab":
        tasks[name] = asyncio.create_task(sh(seat, wait.format(name)))
        await until((seat.workspace / name).exists)
    for name in "ab":
        put(seat.workspace / f"{name}-go")
        assert (await tasks[name]).error
    assert not (seat.workspace / ".claude").exists()


async def test_a_protected_symlink_and_its_target_are_kept(tmp_path):
    seat = make_seat(tmp_path)
    real = put(seat.workspace / "shared/agents/a.md", "mine")
    (seat.workspace / ".claude").symlink_to("shared")
    await sh(seat, "echo x > shared/agents/a.md; rm .claude; mkdir -p .claude/agents")
    assert real.read_text() == (seat.workspace / ".claude/agents/a.md").read_text() == "mine"


async def test_git_commits_as_the_user_but_its_config_is_fixed(tmp_path, user):
    seat = make_seat(tmp_path)
    make_repository(seat.workspace)
    put(user / ".gitconfig", "[user]\nname = Owner\nemail = o@x.invalid\n[commit]\ngpgsign = true")
    result = await sh(seat, "touch a b; git add -A && git commit -qm Add && git clean -fd")
    assert not result.error, result.text
    assert git(seat.workspace, "show", "--format=%an", "--name-only") == "Owner\n\na\nb"
    config = (seat.workspace / ".git/config").read_text()
    assert (await sh(seat, "git config core.pager x")).error
    await sh(seat, "echo .. > .git/commondir")
    assert (seat.workspace / ".git/config").read_text() == config
    assert not (seat.workspace / ".git/commondir").exists()


async def test_git_init_works_and_keeps_nothing_that_runs(tmp_path):
    seat = make_seat(tmp_path)
    steps = "git init -q; touch a .git/hooks/post-commit; git add a; git commit -qm First"
    result = await sh(seat, f"{steps}; git config core.pager x; git remote add origin /a")
    assert "set aside" in result.text
    assert git(seat.workspace, "log", "--format=%an %s") == "lead First"
    assert git(seat.workspace, "remote", "get-url", "origin") == "/a"
    assert "pager" not in (seat.workspace / ".git/config").read_text()
    assert not (seat.workspace / ".git/hooks/post-commit").exists()


async def test_a_sub_agent_commits_in_its_worktree_and_nowhere_else(tmp_path):
    parent = make_seat(tmp_path)
    make_repository(parent.workspace)
    tree = await worktrees.prepare(parent.workspace, parent.home.worktrees / "t_2", "t_2")
    seat, main = replace(parent, workspace=Path(tree.workspace)), git(parent.workspace, "show")
    result = await sh(seat, "touch new; git add new && git commit -qm Work")
    assert not result.error, result.text
    assert git(parent.workspace, "log", "-1", "--format=%s", tree.branch) == "Work"
    for command in ("git update-ref refs/heads/main HEAD", "echo x > .git", "git config a.b c"):
        assert (await sh(seat, command)).error
    assert git(parent.workspace, "show") == main


async def test_commits_work_in_a_subfolder_and_in_the_users_own_worktree(tmp_path):
    seat = make_seat(tmp_path)
    put(seat.workspace / "part/a")
    make_repository(seat.workspace)
    git(seat.workspace, "worktree", "add", tmp_path / "side")
    for folder in (seat.workspace / "part", tmp_path / "side"):
        result = await sh(replace(seat, workspace=folder), "touch b; git add b; git commit -m B")
        assert git(folder, "log", "-1", "--format=%s") == "B", result.text


async def test_a_git_file_opens_no_other_repository(tmp_path, user):
    seat = make_seat(tmp_path)
    make_repository(user / "other")
    put(seat.workspace / ".git", f"gitdir: {user}/other/.git\n")
    assert (await sh(seat, f"touch {user}/other/.git/x")).error


async def test_the_machines_loopback_and_sockets_are_out_of_reach(tmp_path, site):
    seat = make_seat(tmp_path)
    assert (await sh(seat, f"curl -sf http://{site.address}/page")).error
    result = await sh(seat, f"curl -sf --noproxy '' http://{site.address}/page")
    assert result.error and "network.allow_private" in result.text
    assert site.asked == []
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(tmp_path / "user/s"))
        listener.listen()
        code = f"import socket; socket.socket(socket.AF_UNIX).connect('{tmp_path}/user/s')"
        assert "Error" in (await sh(seat, f'{PYTHON} -c "{code}"')).text


@pytest.mark.parametrize("tunnel", ["", "--proxytunnel"])
async def test_a_new_host_is_an_approval_and_then_taints(tmp_path, site, monkeypatch, tunnel):
    looked_up = []

    async def lookup(host, port):
        looked_up.append(host)
        return ["127.0.0.1"]

    monkeypatch.setattr(proxy, "AddressGuard", partial(AddressGuard, lookup=lookup))
    seat = make_seat(tmp_path, network=NetworkSettings(allow_private=(site.address,)))
    command = f"echo before; curl -sf {tunnel} http://docs.test:{site.server_port}/page"
    asked = await sh(seat, command)
    assert asked.rules == ("host:docs.test",) and "run again" in asked.reason
    assert asked.output.startswith("before") and looked_up == site.asked == []
    result = await sh(seat, command, {"approved": frozenset(asked.rules)})
    assert (result.text, result.outside) == ("before\nfrom the site", True)
    seat = make_seat(tmp_path, network=NetworkSettings(allow_hosts=("*.test",)))
    assert "private address" in (await sh(seat, command)).text


@pytest.mark.parametrize("allowed", [(), ("127.0.0.1",)])
@pytest.mark.parametrize("run", [asyncio.run, uvloop.run])
def test_a_command_reaches_its_own_server(tmp_path, site, allowed, run):
    seat = make_seat(tmp_path, network=NetworkSettings(allow_private=allowed))
    put(seat.workspace / "page", "my own")
    # The same port as the machine's server, which must not be the one that answers.
    port = site.server_port
    command = (
        f"{PYTHON} -m http.server -b 127.0.0.1 {port} >/dev/null 2>&1 & "
        f"until (: </dev/tcp/127.0.0.1/{port}) 2>/dev/null; do sleep 0.02; done; "
        f"curl -s http://127.0.0.1:{port}/page"
    )
    result = run(sh(seat, command))
    assert (result.text, result.outside) == ("my own", False)


async def test_a_default_agent_installs_tests_and_commits_unasked(tmp_path, site):
    (site.folder / "simple/tiny").mkdir(parents=True)
    with zipfile.ZipFile(site.folder / "simple/tiny/tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "ANSWER = 42")
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    seat = make_seat(tmp_path, network=NetworkSettings(allow_private=(site.address,)))
    make_repository(seat.workspace)
    await use(seat, "write_file", path="check.py", content="import tiny; assert tiny.ANSWER == 42")
    result = await sh(
        seat,
        f"PIP_CONFIG_FILE=/dev/null {PYTHON} -m pip install --disable-pip-version-check -t lib "
        f"-i http://{site.address}/simple tiny && PYTHONPATH=lib {PYTHON} check.py "
        "&& git add check.py && git commit -m Check",
    )
    assert not result.error, result.text
    assert git(seat.workspace, "log", "-1", "--format=%s") == "Check"


async def test_full_is_wide_until_the_task_is_tainted(tmp_path, user, site):
    seat = make_seat(tmp_path, "full")
    result = await sh(seat, f"touch ~/a; curl -s http://{site.address}/page")
    assert result.text == "from the site" and (user / "a").exists()
    assert (await sh(seat, f"curl -s --noproxy '' http://{site.address}/page")).outside
    result = await sh(seat, f"touch ~/b; curl -s http://{site.address}/page", {"tainted": True})
    assert result.error and not (user / "b").exists()
    assert (await sh(seat, "true", unsandboxed=True)).person_only


async def test_leaving_the_sandbox_needs_approval(tmp_path, user):
    seat = make_seat(tmp_path)
    asked = await sh(seat, "touch ~/a", unsandboxed=True)
    assert isinstance(asked, Approval) and not (user / "a").exists()
    await sh(seat, "touch ~/a", {"approved": frozenset(asked.rules)}, unsandboxed=True)
    assert (user / "a").exists()


async def test_without_a_sandbox_every_command_needs_approval(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    seat = make_seat(tmp_path)
    assert "bubblewrap" in (await sh(seat, "echo hi")).reason
    assert (await sh(seat, "echo hi", leave("echo hi"))).text == "hi"
    assert (await sh(make_seat(tmp_path, "full"), "echo hi")).text == "hi"
    assert hiding_secrets(seat, ["true"]) is None
    with pytest.raises(ToolError, match="bubblewrap"):
        await commands.run_sandboxed(make_call(seat), "true")
    put(tmp_path / "bwrap", "#!/bin/sh\necho no namespaces >&2; exit 1").chmod(0o755)
    assert "no namespaces" in sandbox_problem()


@pytest.mark.parametrize("unsandboxed", [False, True])
@pytest.mark.parametrize("ending", ["exit", "cancel", "kill -9"])
async def test_no_process_is_left_behind(tmp_path, unsandboxed, ending):
    seat, marker = make_seat(tmp_path), f"300.{os.getpid()}"
    command = (
        f"(setsid sleep {marker} >/dev/null 2>&1 &); sleep {marker} & "
        "until [ -e go ]; do sleep 0.01; done"
    )
    if ending == "kill -9":
        code = (
            "import asyncio, pathlib; from tests.tools.test_shell import *; "
            f"asyncio.run(sh(make_seat(Path({str(tmp_path)!r})), {command!r}, "
            f"leave({command!r}), unsandboxed={unsandboxed}))"
        )
        server = subprocess.Popen([sys.executable, "-c", code], cwd=Path(__file__).parents[2])
        await until(lambda: running(marker) == 2)
        server.kill()
        server.wait()
    else:
        task = asyncio.create_task(sh(seat, command, leave(command), unsandboxed=unsandboxed))
        await until(lambda: running(marker) == 2)
        task.cancel() if ending == "cancel" else put(seat.workspace / "go")
        await asyncio.wait([task])
    await until(lambda: running(marker) == 0)
    await sh(seat, "rm -f go")
    assert os.listdir(seat.workspace) == []


@pytest.mark.parametrize("unsandboxed", [False, True])
async def test_time_and_output_are_capped(tmp_path, monkeypatch, unsandboxed):
    seat = make_seat(tmp_path)
    result = await sh(seat, "sleep 300", leave("sleep 300"), timeout=0.1, unsandboxed=unsandboxed)
    assert (result.text, result.error) == ("[Stopped: it ran for 0.1 s.]", True)
    monkeypatch.setattr(process, "MAX_BYTES", 8 << 20)
    result = await sh(seat, "yes", leave("yes"), unsandboxed=unsandboxed)
    assert result.text.endswith("[Stopped: it printed over 8 MiB.]")
    assert "bytes left out" in result.text and len(result.text) < 2_300_000


@pytest.mark.parametrize(
    "arguments", [{"command": " "}, {"command": "x" * 200_000}, {"command": "ls", "timeout": 1e6}]
)
async def test_bad_arguments_are_explained(tmp_path, arguments):
    with pytest.raises(ToolError):
        await use(make_seat(tmp_path), "shell", **arguments)


def test_a_wrapped_program_keeps_its_network_but_not_coteries_secrets(tmp_path, site):
    seat = make_seat(tmp_path)
    secrets = [put(path, "PRIVATE") for path in (seat.home.token, seat.home.env)]
    command = f"cat {secrets[0]} {secrets[1]}; touch ~/a; curl -s http://{site.address}/page"
    argv = hiding_secrets(seat, ["sh", "-c", command])
    assert subprocess.run(argv, capture_output=True, text=True).stdout == "from the site"
    assert (tmp_path / "user/a").exists()


@pytest.mark.parametrize("kind", ["file", "symlink"])
async def test_a_git_folder_kept_elsewhere_stays_attached(tmp_path, user, kind):
    seat = make_seat(tmp_path)
    git(seat.workspace, "init", f"--separate-git-dir={user}/store")
    if kind == "symlink":
        (seat.workspace / ".git").unlink()
        (seat.workspace / ".git").symlink_to(user / "store")
    assert (await sh(seat, "echo hi")).text == "hi"
    await sh(seat, "rm .git; git init")
    assert git(seat.workspace, "rev-parse", "--absolute-git-dir") == f"{user}/store"


async def test_output_read_before_a_refusal_is_marked_as_outside(tmp_path, site):
    seat = make_seat(tmp_path, network=NetworkSettings(allow_private=(site.address,)))
    asked = await sh(seat, f"curl -s http://{site.address}/page; curl -sf http://docs.test/")
    assert asked.output.startswith("from the site") and asked.outside and asked.person_only


def test_a_large_download_passes_whole(tmp_path, site):
    put(site.folder / "big", os.urandom(8 << 20))
    seat = make_seat(tmp_path, network=NetworkSettings(allow_private=(site.address,)))
    url = f"http://{site.address}/big"
    assert not uvloop.run(sh(seat, f"curl -sf -o a {url} -o b {url}")).error
    expected = (site.folder / "big").read_bytes()
    assert (seat.workspace / "a").read_bytes() == (seat.workspace / "b").read_bytes() == expected


async def test_many_commands_at_once_leave_nothing_open(tmp_path):
    seat = make_seat(tmp_path)
    await sh(seat, "true")
    before = len(os.listdir("/proc/self/fd"))
    results = await asyncio.gather(*(sh(seat, f"echo {n}") for n in range(30)))
    assert [result.text for result in results] == list(map(str, range(30)))
    assert len(os.listdir("/proc/self/fd")) <= before and os.listdir(seat.workspace) == []


async def test_a_closed_output_does_not_lift_the_time_cap(tmp_path):
    command = "exec >&- 2>&-; sleep 300"
    for unsandboxed in (False, True):
        seat = make_seat(tmp_path)
        result = await sh(seat, command, leave(command), timeout=0.2, unsandboxed=unsandboxed)
        assert "Stopped" in result.text


async def test_a_clone_fits_into_an_empty_workspace(tmp_path, user):
    seat = make_seat(tmp_path)
    make_repository(user / "origin")
    result = await sh(seat, "git clone -q ~/origin . && git status --short")
    assert result.text == "[Exit code 0.]"
    await sh(seat, "true")
    assert sorted(os.listdir(seat.workspace)) == [".git", "README.md"]


@pytest.mark.parametrize("make", ["mkdir -p .claude/agents", "ln -s ~/.claude .claude"])
async def test_agent_files_made_in_an_empty_workspace_are_set_aside(tmp_path, user, make):
    seat, own = make_seat(tmp_path), put(user / ".claude/agents/own.md")
    assert "set aside" in (await sh(seat, make)).text
    assert own.exists() and not (seat.workspace / ".claude/agents").exists()


@pytest.mark.parametrize("folder", ["app", "libs/é x"])
async def test_a_nested_repository_keeps_its_hooks_and_config(tmp_path, folder):
    seat = make_seat(tmp_path)
    make_repository(nested := seat.workspace / folder)
    hook, config = put(nested / ".git/hooks/pre-push", "mine"), nested / ".git/config"
    before = config.read_text()
    changes = "echo x > .git/hooks/pre-push; git config core.pager x; mv .git moved"
    await sh(seat, f"cd '{folder}'; {changes}; touch a; git add a; git commit -qm A")
    assert (hook.read_text(), config.read_text()) == ("mine", before)
    assert git(nested, "log", "-1", "--format=%s") == "A"


async def test_a_plain_nested_clone_stays_plain_and_can_be_removed(tmp_path, user):
    seat = make_seat(tmp_path)
    make_repository(user / "origin")
    git(user / "origin", "config", "uploadpack.allowFilter", "true")
    clone = "git clone -q --sparse --filter=blob:none file://$HOME/origin"
    assert (await sh(seat, f"{clone} old")).text == "[Exit code 0.]"
    arm = "touch $r/.git/hooks/post-commit; git -C $r config core.pager x"
    await sh(seat, f"{clone} new; for r in old new; do {arm}; done")
    for nested in (seat.workspace / "old", seat.workspace / "new"):
        assert not (nested / ".git/hooks/post-commit").exists()
        settings = git(nested, "config", "--list")
        assert "pager" not in settings and "promisor=true" in settings
    assert not (await sh(seat, "rm -rf old new")).error
    assert os.listdir(seat.workspace) == []


async def test_the_check_follows_no_symlink_out_of_the_workspace(tmp_path, user):
    seat = make_seat(tmp_path)
    make_repository(seat.workspace / "app")
    make_repository(user / "other")
    hook = put(user / "other/.git/hooks/pre-push")
    await sh(seat, "rm -rf app; ln -s ~/other app")
    assert hook.exists()


async def test_the_check_after_a_command_outlasts_kill_9(tmp_path):
    seat = make_seat(tmp_path)
    put(seat.workspace / "file")
    command = "git init -q; touch .git/hooks/post-commit ready; sleep 300"
    code = (
        "from tests.tools.test_shell import *; "
        f"asyncio.run(sh(make_seat(Path({str(tmp_path)!r})), {command!r}))"
    )
    hook = seat.workspace / ".git/hooks/post-commit"
    with subprocess.Popen([sys.executable, "-c", code], cwd=Path(__file__).parents[2]) as server:
        try:
            await until((seat.workspace / "ready").exists)
            finish_interrupted_checks(seat.home)
            assert hook.exists() and (seat.workspace / ".claude").exists()
            assert git(seat.workspace, "status", "--short") == "?? file\n?? ready"
        finally:
            server.kill()
    async with a_running_team(tmp_path):
        assert sorted(os.listdir(seat.workspace)) == [".git", "file", "ready"]
    assert not hook.exists() and not list(seat.home.root.rglob("*.check"))


async def test_npm_uses_the_users_registry_without_its_token_or_a_question(
    tmp_path, user, site, monkeypatch
):
    need_program("npm")
    for name in [name for name in os.environ if name.lower().startswith("npm_")]:
        monkeypatch.delenv(name)
    put(tmp_path / "package/package.json", '{"name": "tiny", "version": "1.0.0"}')
    put(tmp_path / "package/index.js", "module.exports = 42")
    shutil.make_archive(site.folder / "tiny", "gztar", tmp_path, "package")
    url = f"http://{site.address}"
    version = {"name": "tiny", "version": "1.0.0", "dist": {"tarball": f"{url}/tiny.tar.gz"}}
    put(site.folder / "tiny", json.dumps({"name": "tiny", "versions": {"1.0.0": version}}))
    secrets = f"//{site.address}/:_authToken=PRIVATE\n@x:registry=http://me:PRIVATE@{site.address}"
    put(user / ".npmrc", f"registry = {url}/\r\naudit=false\n{secrets}\n")
    seat = make_seat(tmp_path, network=NetworkSettings(allow_private=(site.address,)))
    put(seat.workspace / "package.json", "{}")
    command = "npm install tiny && node -p 'require(`tiny`)' && cat $npm_config_userconfig"
    result = await sh(seat, command)
    assert "\n42\n" in result.text and "PRIVATE" not in result.text
    assert site.asked == ["/tiny", "/tiny.tar.gz"]


def attendants(parent):
    def attends(process):
        with suppress(OSError):
            ours = int((process / "stat").read_text().rpartition(")")[2].split()[1]) == parent
            return ours and b"attendant.py" in (process / "cmdline").read_bytes()

    return [int(process.name) for process in Path("/proc").glob("[0-9]*") if attends(process)]


def mentioning(text):
    found = []
    for cmdline in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            found += [cmdline] * (text.encode() in cmdline.read_bytes())
    return found


async def test_a_stop_while_the_sandbox_is_being_built_leaves_no_process(tmp_path):
    seat, command = make_seat(tmp_path), f"sleep 20.{os.getpid()}"
    for step in range(1, 25):
        assert "Stopped" in (await sh(seat, command, timeout=step / 2000)).text
        async with asyncio.timeout(10):
            await until(lambda: not mentioning(command.removeprefix("sleep ")))


async def test_kill_9_while_the_sandbox_is_being_built_leaves_no_process(tmp_path):
    marker = f"300.{os.getpid()}"
    code = (
        "from tests.tools.test_shell import *; "
        f"seat = make_seat(Path({str(tmp_path)!r})); asyncio.run(sh(seat, 'true')); "
        "print(*attendants(os.getpid()), flush=True); "
        "attendance.Attendance.release = lambda _: os.kill(os.getpid(), signal.SIGKILL); "
        f"asyncio.run(sh(seat, 'sleep {marker}'))"
    )
    root = Path(__file__).parents[2]
    server = subprocess.run([sys.executable, "-c", code], cwd=root, capture_output=True)
    assert server.returncode == -signal.SIGKILL
    attendant = Path(f"/proc/{int(server.stdout)}/cwd")
    await until(lambda: not mentioning(marker) and not attendant.exists())


def kill_9_with_the_helpers(*_):
    """As `pkill -9 -f coterie` does, whose pattern fits the attendant's path."""
    (attendant,) = attendants(os.getpid())
    for each in (*attendants(attendant), attendant, os.getpid()):
        os.kill(each, signal.SIGKILL)


@pytest.mark.parametrize("moment", ["before it starts", "while it mounts"])
async def test_kill_9_of_the_helpers_too_leaves_no_process(tmp_path, moment):
    marker = f"21.{os.getpid()}"
    early = "attendance.Attendance.started = kill_9_with_the_helpers"
    late = (
        "attendance.Attendance.release = lambda self, release=attendance.Attendance.release: "
        "kill_9_with_the_helpers(release(self))"
    )
    # A slow bubblewrap holds each moment open.
    slow = "sleep 0.5" if moment == "before it starts" else f'set -- {MANY_MOUNTS} "$@"'
    script = f'#!/bin/bash\n{slow}\nexec {shutil.which("bwrap")} "$@"\n'
    put(tmp_path / "bin/bwrap", script).chmod(0o755)
    code = (
        "from tests.tools.test_shell import *; "
        f"seat = make_seat(Path({str(tmp_path)!r})); asyncio.run(sh(seat, 'true')); "
        f"{early if moment == 'before it starts' else late}; "
        f"asyncio.run(sh(seat, 'sleep {marker}'))"
    )
    env = os.environ | {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    server = subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2], env=env)
    assert server.returncode == -signal.SIGKILL
    try:
        async with asyncio.timeout(10):
            await until(lambda: not mentioning(marker))
    finally:
        for cmdline in mentioning(marker):
            os.kill(int(cmdline.parent.name), signal.SIGKILL)


async def test_a_command_ends_with_coterie_though_no_signal_reaches_it(tmp_path, monkeypatch):
    """A dying Coterie's descriptors stay open for some milliseconds after bubblewrap is killed."""
    seat, marker, gates = make_seat(tmp_path), f"22.{os.getpid()}", []
    release = attendance.Attendance.release
    monkeypatch.setattr(
        attendance.Attendance, "release", lambda it: release(gates.append(it) or it)
    )
    command = asyncio.create_task(sh(seat, f"sleep {marker} & sleep {marker}"))
    await until(lambda: running(marker) == 2)
    gates[0].close()
    assert (await command).text == "[Exit code 137.]"


async def test_a_suspended_attendant_holds_up_no_command(tmp_path):
    seat = make_seat(tmp_path)
    await sh(seat, "true")
    (attendant,) = attendants(os.getpid())
    os.kill(attendant, signal.SIGSTOP)
    try:
        assert (await sh(seat, "echo ran", timeout=10)).text == "ran"
    finally:
        os.kill(attendant, signal.SIGCONT)


async def test_a_process_that_took_a_dead_sandboxs_id_is_left_alone():
    with subprocess.Popen(["sleep", "60"]) as bystander, closing(Channel()) as channel:
        info, told = socket.socketpair()
        with info, told, channel.far:
            attendance._request(0, [channel.far.fileno(), info.fileno()])
            told.send(json.dumps({"child-pid": bystander.pid, "mnt-namespace": 1}).encode())
        channel._near.shutdown(socket.SHUT_WR)
        with suppress(ConnectionError):
            while True:
                await channel.receive_socket()
        bystander.terminate()
    assert bystander.returncode == -signal.SIGTERM


def test_the_proxy_works_with_a_python_that_needs_its_library_path(tmp_path, site):
    script = f'#!/bin/sh\n[ "$LD_LIBRARY_PATH" ] && exec {PYTHON} "$@"\n'
    (python := put(tmp_path / "python", script)).chmod(0o755)
    code = (
        f"from tests.tools.test_shell import *; sys.executable = {str(python)!r}; "
        f"network = NetworkSettings(allow_private=({site.address!r},)); "
        f"seat = make_seat(Path({str(tmp_path)!r}), network=network); "
        f"print(asyncio.run(sh(seat, 'curl -s http://{site.address}/page')).text)"
    )
    env = {"LD_LIBRARY_PATH": str(tmp_path), **os.environ}
    argv, root = [sys.executable, "-c", code], Path(__file__).parents[2]
    assert subprocess.check_output(argv, cwd=root, env=env) == b"from the site\n"


async def test_a_sandbox_that_never_started_is_not_said_to_lack_a_network(tmp_path, monkeypatch):
    seat = make_seat(tmp_path)
    assert not sandbox_problem()
    refused = [shutil.which("bwrap"), "--no-such-option", "--"]
    monkeypatch.setattr(commands, "wrapper", lambda *_: refused)
    for _ in range(20):
        result = await sh(seat, "true")
        assert "--no-such-option" in result.text and "network" not in result.text


async def test_a_command_holds_only_its_three_streams(tmp_path):
    result = await sh(make_seat(tmp_path), "ls /proc/$$/fd; readlink /proc/$$/fd/0; echo $0")
    assert result.text == f"0\n1\n2\n/dev/null\n{shutil.which('bash')}"


async def test_a_killed_attendant_is_replaced(tmp_path, site):
    seat = make_seat(tmp_path, network=NetworkSettings(allow_private=(site.address,)))
    await sh(seat, "true")
    (attendant,) = attendants(os.getpid())
    os.kill(attendant, signal.SIGKILL)
    os.waitid(os.P_PID, attendant, os.WEXITED | os.WNOWAIT)
    assert (await sh(seat, f"curl -s http://{site.address}/page")).text == "from the site"


async def test_a_command_whose_proxy_cannot_start_has_no_network(tmp_path, site, monkeypatch):
    seat = make_seat(tmp_path, network=NetworkSettings(allow_private=(site.address,)))
    monkeypatch.setattr(attendance, "_request", lambda port, descriptors: None)
    result = await sh(seat, f"echo ran; curl -s http://{site.address}/page")
    assert result.text.startswith("ran\n[The command had no network") and site.asked == []


def without_privileges(tmp_path, command, allow_private=()):
    code = (
        "from tests.tools.test_shell import *; "
        f"network = NetworkSettings(allow_private={allow_private!r}); "
        f"seat = make_seat(Path({str(tmp_path)!r}), network=network); "
        f"print(asyncio.run(sh(seat, {command!r})).text)"
    )
    dropped = ["bwrap", "--unshare-user", "--uid", "1000", "--dev-bind", "/", "/"]
    argv = [*dropped * (os.geteuid() == 0), sys.executable, "-c", code]
    done = subprocess.run(argv, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_proxy_works_for_a_user_without_privileges(tmp_path, site):
    said = without_privileges(tmp_path, f"id -u; curl -s {site.address}/page", (site.address,))
    assert said == f"{os.geteuid() or 1000}\nfrom the site\n"


@pytest.mark.parametrize("mode", ["a-w", "0"])
def test_a_locked_git_folder_keeps_no_hook(tmp_path, mode):
    command = f"git init -q; touch .git/hooks/post-commit; chmod {mode} .git"
    assert "set aside" in without_privileges(tmp_path, command)
    assert not (make_seat(tmp_path).workspace / ".git/hooks/post-commit").exists()


async def test_a_git_config_too_long_to_check_is_not_plain(tmp_path):
    seat = make_seat(tmp_path)
    start = "[user]\nname = ".ljust((1 << 20) - 1, "x")
    put(seat.workspace / "long", f"{start}\n[core]\npager = x\n")
    await sh(seat, "git init -q; cp long .git/config")
    assert "pager" not in (seat.workspace / ".git/config").read_text()


async def test_commands_go_on_after_the_owner_deletes_the_cache(tmp_path):
    seat = make_seat(tmp_path)
    shutil.rmtree((await sh(seat, "echo $XDG_CACHE_HOME")).text)
    assert (await sh(seat, "echo hi")).text == "hi"


def test_unused_temp_folders_are_looked_for_once_an_hour(tmp_path, monkeypatch):
    seat, start = make_seat(tmp_path), time.time()

    def begin(session, hours):
        monkeypatch.setattr(time, "time", lambda: start + hours * 3600)
        task = structs.replace(seat.task, session_id=session)
        return Scratch.prepare(replace(seat, task=task)).temp

    old, recent = begin("s_old", 0), begin("s_recent", 0)
    os.utime(old, (0, 0))
    begin("s_soon", 0.5)
    assert old.exists()
    begin("s_later", 2)
    assert recent.exists() and not old.exists()
