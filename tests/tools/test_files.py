import asyncio
import json
import os
import re
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coterie.domain.approvals import Approval, Denial
from coterie.domain.home import Home
from coterie.domain.tools import ToolError
from coterie.tools.core import LocalTools
from coterie.tools.files import editing, searching
from coterie.tools.files.disk import open_file, replace_file
from tests.support.local_tools import git, make_repository, put, use
from tests.support.seats import make_seat


@pytest.fixture
def seat(tmp_path):
    return make_seat(tmp_path)


async def test_the_schemas_are_small(seat):
    specs = [tool.spec for tool in await LocalTools().tools(seat)]
    sent = [
        {"name": s.name, "description": s.description, "parameters": s.parameters} for s in specs
    ]
    assert len(specs) == 6 and len(json.dumps(sent, separators=(",", ":"))) < 1_900


@pytest.mark.parametrize("content", ["a\né\n", "\ufeffa\r\né\r\n"])
async def test_files_read_and_search_the_same_however_saved(seat, content):
    put(seat.workspace / "f", content)
    assert await use(seat, "read_file", path="f") == "a\né\n"
    assert await use(seat, "grep", pattern="^(a|é)$") == "f:1:a\nf:2:é"


async def test_paging_gives_every_line_once(seat):
    content = "".join(f"line {n} é\n" for n in range(1, 40_001))
    put(seat.workspace / "f", content)
    seen, offset = "", 1
    while offset:
        page = await use(seat, "read_file", path="f", offset=offset)
        assert len(page.encode()) < 30_000
        more = re.search(r"\[Lines.*offset=(\d+)\.\]$", page)
        seen, offset = seen + page[: more and more.start()], more and int(more[1])
    assert seen == content
    page = await use(seat, "read_file", path="f", offset=7, limit=1)
    assert page.startswith("line 7 é\n[Lines 7-7")
    put(seat.workspace / "long", "x" * 100_000 + "\nend")
    assert "offset=2" in await use(seat, "read_file", path="long")
    assert await use(seat, "read_file", path="long", offset=2) == "end"


async def test_images_and_pdfs_are_attached(seat):
    for name, kind in (("a.PNG", "image/png"), ("a.pdf", "application/pdf")):
        put(seat.workspace / name, b"\x89\0data")
        (file,) = (await use(seat, "read_file", path=name)).files
        assert (file.media_type, file.data) == (kind, b"\x89\0data")


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("none", "does not exist"),
        (".", "is a folder"),
        ("fifo", "not a regular file"),
        ("loop", "not a regular file"),
        ("binary", "not UTF-8 text"),
        ("binary/x", "Not a directory"),
        ("a\0", "not a valid path"),
    ],
)
async def test_what_cannot_be_read_is_explained(seat, path, message):
    os.mkfifo(seat.workspace / "fifo")
    (seat.workspace / "loop").symlink_to("loop")
    put(seat.workspace / "binary", b"\0\1")
    with pytest.raises(ToolError, match=message):
        await use(seat, "read_file", path=path)
    assert await use(seat, "grep", pattern=".") == "No matches."


async def test_symlinks_lead_nowhere_new(tmp_path):
    put(tmp_path / "linked/a", "linked")
    seat = make_seat(tmp_path, linked=[tmp_path / "linked"])
    outside = put(tmp_path / "outside/a", "OUTSIDE")
    (seat.workspace / "door").symlink_to(outside.parent)
    (seat.workspace / "window").symlink_to(outside)
    assert await use(seat, "read_file", path="../linked/a") == "linked"
    for path in ("door/a", "window", "../outside/a"):
        assert (await use(seat, "read_file", path=path)).rules == (f"read:{outside}",)
        assert (await use(seat, "write_file", path=path, content="")).rules == (f"write:{outside}",)
    assert await use(seat, "grep", pattern="OUTSIDE") == "No matches."
    for pattern in ("door/*", "../*", f"{tmp_path}/**"):
        assert isinstance(await use(seat, "glob", pattern=pattern), Approval)
    # As when a folder becomes a symlink after the policy has looked.
    with pytest.raises(OSError):
        open_file(seat.workspace / "door/a")
    with pytest.raises(OSError):
        replace_file(seat.workspace / "door/a", b"")


@pytest.mark.parametrize("mode", ["read-only", "ask", "workspace", "full"])
async def test_coteries_secrets_are_out_of_reach_in_every_mode(tmp_path, mode):
    seat = replace(make_seat(tmp_path, mode), workspace=tmp_path)
    home = seat.home
    home.env.symlink_to(tmp_path / "dotfiles-env")
    private = [home.env, home.token, home.root / "state.db-wal", home.soul("other")]
    private += [home.workspace("other") / "a", home.worktrees / "t_9/a"]
    for path in private:
        put(path, "PRIVATE")
        assert isinstance(await use(seat, "read_file", path=str(path)), Denial)
        assert isinstance(await use(seat, "grep", pattern=".", path=str(path)), Denial)
        assert isinstance(await use(seat, "edit_file", path=str(path), old="?", new=""), Denial)
    assert await use(seat, "grep", pattern="PRIVATE") == "No matches."
    assert await use(seat, "glob", pattern="**") == "work/"
    assert isinstance(await use(seat, "read_file", path="/proc/self/status"), Denial)
    assert isinstance(await use(replace(seat, workspace=home.root), "glob", pattern="*"), Denial)
    for own in (home.workspace("other"), home.worktrees / "t_9"):
        assert await use(replace(seat, workspace=own), "read_file", path="a") == "PRIVATE"


async def test_a_workspace_in_the_users_home_does_not_include_credentials(seat, monkeypatch):
    monkeypatch.setenv("HOME", str(seat.workspace))
    seat = replace(seat, home=Home(seat.workspace / ".coterie"))
    put(seat.workspace / ".ssh/id", "PRIVATE")
    assert isinstance(await use(seat, "read_file", path="~/.ssh/id"), Approval)
    assert await use(seat, "grep", pattern="PRIVATE") == "No matches."


async def test_changes_keep_mode_line_endings_mark_and_odd_bytes(seat):
    path = put(seat.workspace / "f", b"\xef\xbb\xbfa\r\nb\r\n\xff\r\n")
    path.chmod(0o751)
    await use(seat, "edit_file", path="f", old="a\nb", new="x\ny\\1")
    assert path.read_bytes() == b"\xef\xbb\xbfx\r\ny\\1\r\n\xff\r\n"
    await use(seat, "write_file", path="f", content="new\n")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"\xef\xbb\xbfnew\r\n", 0o751)
    await use(seat, "write_file", path="made/on/the/way", content="é\n")
    assert (seat.workspace / "made/on/the/way").read_bytes() == "é\n".encode()


async def test_a_failed_write_leaves_the_old_file(seat, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    path = put(seat.workspace / "f", "old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(ToolError, match="No space"):
        await use(seat, "write_file", path="f", content="new")
    assert (path.read_text(), os.listdir(seat.workspace)) == ("old", ["f"])


async def test_an_edit_must_be_unambiguous(seat):
    path = put(seat.workspace / "f", "a a a")
    for old, message in (("a", "3 times"), ("a a", "2 times"), ("b", "not in"), ("", "empty")):
        with pytest.raises(ToolError, match=message):
            await use(seat, "edit_file", path="f", old=old, new="c")
    await use(seat, "edit_file", path="f", old="a", new="c", all=True)
    assert path.read_text() == "c c c"


async def test_parallel_edits_of_one_file_all_land(seat):
    path, tools = put(seat.workspace / "f", "".join(f"<{n}>" for n in range(20))), LocalTools()
    edits = (use(seat, "edit_file", {}, tools, path="f", old=f"<{n}>", new=".") for n in range(20))
    await asyncio.gather(*edits)
    assert path.read_text() == "." * 20


async def test_an_approval_shows_the_diff(tmp_path):
    seat = make_seat(tmp_path, "ask")
    put(seat.workspace / "f", "".join(f"{n}\n" for n in range(1, 10)))
    asked = await use(seat, "edit_file", path="f", old="5", new="five")
    assert asked.preview.endswith("@@ -2,7 +2,7 @@\n 2\n 3\n 4\n-5\n+five\n 6\n 7\n 8")
    assert (await use(seat, "write_file", path="g", content="hi")).preview.endswith("\n+hi")


async def test_an_approval_for_a_large_file_shows_the_call_without_reading_it(
    tmp_path, monkeypatch
):
    seat = make_seat(tmp_path, "ask")
    put(seat.workspace / "f", "a\n" + "line\n" * 100_000 + "a\n")
    monkeypatch.delattr(editing, "load")
    edit = await use(seat, "edit_file", path="f", old="a", new="b\nc", all=True)
    assert edit.preview.endswith("/f\n@@ every match @@\n-a\n+b\n+c")
    write = await use(seat, "write_file", path="f", content="short")
    assert write.preview.endswith("/f\n@@ all 500,004 bytes of the file are replaced @@\n+short")


LINES = st.lists(st.sampled_from("abc"), max_size=25)


@settings(derandomize=True, deadline=None, database=None)
@given(LINES, LINES)
def test_applying_the_diff_gives_the_new_text(old, new):
    patched = list(old)
    hunks = editing.diff(Path("f"), "\n".join(old), "\n".join(new)).split("\n@@ -")[1:]
    for hunk in reversed(hunks):
        head, *lines = hunk.split("\n")
        start, count = map(int, head.split()[0].split(","))
        patched[start - 1 : start - 1 + count] = [line[1:] for line in lines if line[0] != "-"]
    assert patched == new


async def test_searches_ignore_what_git_ignores(seat):
    work = seat.workspace
    make_repository(work)
    put(work / ".gitignore", "\ufeff*.log\r\n!keep.log\r\n/build\r\ncache/\r\n!\r\nd/**/x\r\n")
    put(work / "src/.gitignore", "!src.log\n/local\n")
    put(work / ".git/info/exclude", "mine\n")
    names = "a.log keep.log build/a src/build/a src/cache/a src/src.log src/b.log src/local"
    for name in [*names.split(), "src/d/local", "d/e/x", "d/cache", "mine", "src/mine"]:
        put(work / name)
    for folder in (".", "src"):
        listed = (await use(seat, "glob", pattern="**", path=folder)).split("\n")
        expected = git(work, "ls-files", "-co", "--exclude-standard", folder).split("\n")
        assert sorted(name for name in listed if name[-1] != "/") == sorted(expected)
    assert await use(seat, "grep", pattern="text", path="build") == "build/a:1:text"


async def test_glob_patterns(seat):
    for name in ("a.py", "b.ts", "src/c.py", "src/deep/d.ts", "app/[id]/e.ts"):
        put(seat.workspace / name)
    for pattern, expected in {
        "*": "a.py app/ b.ts src/",
        "**/*.py": "a.py src/c.py",
        "./src/**/*.{py,ts}": "src/c.py src/deep/d.ts",
        "[!a].??": "b.ts",
        "app/[id]/*": "app/[id]/e.ts",
        "src/c.py": "src/c.py",
    }.items():
        assert (await use(seat, "glob", pattern=pattern)).split() == expected.split()
    assert (
        await use(seat, "grep", pattern="(?i)TEXT", glob="*.py") == "a.py:1:text\nsrc/c.py:1:text"
    )


async def test_grep_counts_lines_across_blocks_and_is_capped(seat, monkeypatch):
    monkeypatch.setattr(searching, "_BLOCK_BYTES", 64)
    put(seat.workspace / "f", "".join(f"n{n}\n" for n in range(1, 1001)))
    assert await use(seat, "grep", pattern="^n.77$") == "\n".join(
        f"f:{n}:n{n}" for n in range(177, 1000, 100)
    )
    assert "Stopped at 500" in await use(seat, "grep", pattern="")


async def test_hard_and_bad_patterns(seat):
    put(seat.workspace / ("a" * 200), "a" * 100_000 + "!")
    put(seat.workspace / ".gitignore", "*a" * 30 + "b\n")
    assert await use(seat, "grep", pattern="^(a+)+$") == "No matches."
    assert "No files" in await use(seat, "glob", pattern="*a" * 30 + "b")
    assert len(await use(seat, "grep", pattern="a!")) < 600
    with pytest.raises(ToolError, match="Bad pattern"):
        await use(seat, "grep", pattern="f(")


async def test_an_edit_that_starts_with_a_line_break_matches_once_in_a_crlf_file(seat):
    file = put(seat.workspace / "f", "a\r\nb\r\nc\r\n")
    await use(seat, "edit_file", path="f", old="\nb", new="\nx")
    assert file.read_bytes() == b"a\r\nx\r\nc\r\n"


async def test_patterns_may_start_with_a_dot_folder_or_end_in_a_slash(seat):
    for name in ("top.py", "src/a.py", "src/deep/b.py"):
        put(seat.workspace / name)
    assert await use(seat, "glob", pattern="*/") == "src/"
    assert await use(seat, "glob", pattern="**/") == "src/\nsrc/deep/"
    assert await use(seat, "grep", pattern="text", glob="./src/*.py") == "src/a.py:1:text"
    assert await use(seat, "grep", pattern="text", glob="./*.py") == "top.py:1:text"


async def test_grep_does_not_say_no_matches_of_a_named_file_that_it_cannot_search(seat):
    put(seat.workspace / "notes.txt", "needle".encode("utf-16"))
    assert await use(seat, "grep", pattern="needle") == "No matches."
    with pytest.raises(ToolError, match="not UTF-8 text"):
        await use(seat, "grep", pattern="needle", path="notes.txt")
