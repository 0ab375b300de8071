import shlex
import subprocess
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coterie.domain.approvals import Approval, Denial
from coterie.domain.settings import NetworkSettings
from coterie.domain.subagents import Subagent
from coterie.domain.tools import Intent, Risk
from coterie.tools.command_patterns import refusal
from coterie.tools.policy import judge
from tests.support.local_tools import git, make_repository, put
from tests.support.outside import need_program
from tests.support.seats import make_call, make_seat

MODES = ("read-only", "ask", "workspace", "full")
URL = "https://Docs.test./page"


def intents(folder):
    def file(risk, name):
        return Intent(tool="file", risk=risk, paths=(folder / name,))

    return {
        "note": Intent(tool="remember", risk=Risk.NONE),
        "read": file(Risk.READ, "work/a"),
        "read skill": file(Risk.READ, "home/skills/s/SKILL.md"),
        "read outside": file(Risk.READ, "work-2/a"),
        "read secret": file(Risk.READ, "home/.env"),
        "write": file(Risk.WRITE, "work/a"),
        "write outside": file(Risk.WRITE, "a"),
        "write secret": file(Risk.WRITE, "home/token"),
        "write config": file(Risk.WRITE, "home/config.yaml"),
        "command": Intent(tool="shell", risk=Risk.COMMAND, command="make"),
        "unsandboxed": Intent(tool="shell", risk=Risk.COMMAND, command="make", unsandboxed=True),
        "fetch": Intent(tool="web_fetch", risk=Risk.WEB, url=URL),
        "search": Intent(tool="web_search", risk=Risk.WEB),
        "mcp": Intent(tool="mcp__a__b", risk=Risk.EXTERNAL),
    }


def letter(verdict):
    if isinstance(verdict, Approval):
        return "P" if verdict.person_only else "a"
    return "X" if verdict else "."


# One letter for each mode: runs (.), approval (a), a person's approval (P), denied (X).
@pytest.mark.parametrize(
    ("name", "clean", "tainted"),
    [
        ("note", "....", "...."),
        ("read", "....", "...."),
        ("read skill", "....", "...."),
        ("read outside", "Xaa.", "XPP."),
        ("read secret", "XXXX", "XXXX"),
        ("write", "Xa..", "XP.."),
        ("write outside", "Xaa.", "XPPP"),
        ("write secret", "XXXX", "XXXX"),
        ("write config", "XPPP", "XPPP"),
        ("command", "Xa..", "XP.."),
        ("unsandboxed", "XaaP", "XPPP"),
        ("fetch", ".a..", "PPPP"),
        ("search", ".a..", ".P.."),
        ("mcp", "Xaa.", "XPP."),
    ],
)
def test_modes_and_taint(tmp_path, name, clean, tainted):
    need_program("bwrap")
    intent = intents(tmp_path)[name]
    for mark, expected in ((False, clean), (True, tainted)):
        calls = [make_call(make_seat(tmp_path, mode), tainted=mark) for mode in MODES]
        assert "".join(letter(judge(intent, call)) for call in calls) == expected
        for call in calls:
            if isinstance(asked := judge(intent, call), Approval):
                rules = frozenset(asked.rules)
                assert judge(intent, replace(call, approved=rules)) is None
                assert (judge(intent, replace(call, standing=rules)) is None) == asked.savable


@pytest.mark.parametrize(
    ("name", "tainted"),
    [("command", True), ("unsandboxed", True), ("write outside", True), ("write config", False)],
)
def test_what_no_saved_rule_answers(tmp_path, name, tainted):
    call = make_call(make_seat(tmp_path, "ask"), tainted=tainted)
    assert not judge(intents(tmp_path)[name], call).savable


def test_a_rule_for_the_sandbox_does_not_let_the_command_out(tmp_path):
    call = make_call(make_seat(tmp_path), standing=frozenset({"shell:make"}))
    assert judge(intents(tmp_path)["unsandboxed"], call).rules == ("unsandboxed:make",)


def test_a_tainted_task_fetches_supplied_urls_and_allowed_hosts(tmp_path):
    fetch, seat = intents(tmp_path)["fetch"], make_seat(tmp_path)
    assert judge(fetch, make_call(seat, tainted=True)).rules == ("host:docs.test",)
    assert judge(fetch, make_call(seat, tainted=True, supplied=URL.__eq__)) is None
    for entry, runs in (("docs.test", True), ("*.test", True), ("ocs.test", False)):
        seat = make_seat(tmp_path, network=NetworkSettings(allow_hosts=(entry,)))
        assert (judge(fetch, make_call(seat, tainted=True)) is None) == runs


@pytest.mark.parametrize(
    "name",
    [
        "home/agents/lead/SOUL.md",
        "work/.git/config",
        "work/sub/.GIT/hooks/pre-push",
        "work/.claude/agents/deep/a.md",
        "work/shared/a.md",
        "work/.husky/pre-commit",
        "work/team.gitconfig",
    ],
)
def test_protected_files_need_a_person_in_full_mode(tmp_path, name):
    seat = make_seat(tmp_path, "full")
    make_repository(seat.workspace)
    git(seat.workspace, "config", "core.hooksPath", ".husky")
    git(seat.workspace, "config", "include.path", "../team.gitconfig")
    put(seat.workspace / ".codex/notes").with_name("agents").symlink_to("../shared")
    intent = Intent(tool="write_file", risk=Risk.WRITE, paths=(tmp_path / name,))
    assert letter(judge(intent, make_call(seat))) == "P"


GIT_ONLY = Subagent(name="r", tools=("read_file", "shell(git diff *)", "shell(ls*)"))


@pytest.mark.parametrize(
    "command", ["git diff", "git  diff 'a;$(b)' 2>&1", "ls && git diff HEAD~1 | ls\n", 'ls "a b"']
)
def test_commands_that_match_a_sub_agents_patterns(command):
    assert refusal(GIT_ONLY, command) is None


@pytest.mark.parametrize(
    "command",
    [
        "git push",
        "git difftool",
        "ls; rm a",
        "ls\nrm a",
        "ls & rm a",
        "ls | sh",
        "ls $(rm a)",
        'ls "`rm a`"',
        "ls > a",
        "ls 2>/dev/null/../a",
        "ls <(rm a)",
        "ls #'\nrm a #'",
        "ls $'\\'' ; rm a #'",
        "X=1 ls",
    ],
)
def test_a_pattern_is_not_escaped(tmp_path, command):
    call = make_call(make_seat(tmp_path, "full", subagent=GIT_ONLY))
    assert isinstance(judge(Intent(tool="shell", risk=Risk.COMMAND, command=command), call), Denial)


def test_a_banned_command_is_found_behind_wrappers():
    careful = Subagent(name="c", disallowed=("shell(rm *)",))
    for command in ("rm a", "ls && r''m a", "/bin/rm a", "env rm a", "sh -c 'ls;rm a'", "$X a"):
        assert refusal(careful, command)
    assert refusal(careful, "make format") is None


PIECES = ["ok ", "no ", " ", ";", "&", "|", "\n", "'", '"', "\\", "#", "$(", ")", "`", "2>&1", "\r"]


@settings(derandomize=True, deadline=None, max_examples=400, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=8))
def test_bash_runs_nothing_that_the_patterns_did_not_see(pieces):
    command = "ok " + "".join(pieces)
    if refusal(Subagent(name="r", tools=("shell(ok *)",)), command) is None:
        script = f"exec 3>&1; ok() {{ :; }}; no() {{ echo ran >&3; }}; eval {shlex.quote(command)}"
        done = subprocess.run([need_program("bash"), "-c", script], capture_output=True, env={})
        assert done.stdout == b""
