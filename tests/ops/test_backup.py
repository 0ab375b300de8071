"""Backing up, restoring and moving, through the real commands."""

import asyncio
import io
import json
import os
import socket
import tarfile
from contextlib import closing

import apsw
import pytest

from bench.postgres import psql
from coterie.actions.approvals import answer
from coterie.actions.reading import index_messages
from coterie.app.application import load_settings
from coterie.app.upkeep.archive import MANIFEST
from coterie.app.upkeep.backup import back_up
from coterie.app.upkeep.moving import move_to_postgres
from coterie.app.upkeep.restore import restore
from coterie.domain.errors import Conflict, Invalid, Unavailable
from coterie.queries.memory import search_memories
from coterie.queries.search import search_messages
from coterie.store import copying
from coterie.tools import worktrees
from tests.support import postgres
from tests.support.commands import Shell
from tests.support.local_tools import make_repository
from tests.support.scripts import obeying
from tests.support.team import Team, running


async def run(environ, folder, *arguments, code=0):
    return await asyncio.to_thread(Shell(folder, environ), *map(str, arguments), code=code)


async def carries_on(team, waiting):
    """The home has its records and its indexes, finishes old work and takes new."""
    await team.start()
    try:
        core = team.core
        assert "Odd text: \0 \uffff 한글 🙂" in [post.text for post in await team.posts()]
        assert await core.db.read(lambda db: db.value("SELECT data FROM files")) == bytes(
            range(256)
        )
        assert await core.db.scan(lambda db: search_memories(db, "lead", "walrus"))
        await index_messages(core)
        assert await core.db.scan(lambda db: search_messages(db, "colour", 5))
        (question,) = await team.inbox()
        await answer(core, question.id, text="Teal")
        assert (await team.settled(waiting)).outcome.text == "Teal"
        await team.ask("More")
        assert "Odd text" in team.fake.requests[-1].user_texts[0]
        return await team.task(waiting)
    finally:
        await team.stop()


def elsewhere(team, folder, **environ):
    environ = team.environ | {"COTERIE_HOME": str(folder / "home")} | environ
    return Team(folder, team.fake, environ)


async def test_a_running_home_comes_back_whole(tmp_path, fill, either_store, request):
    async with running(tmp_path, obeying, agents={"lead": {"workspace": None}}) as team:
        waiting = await fill(team)
        pin = (
            "UPDATE tasks SET pin = ? WHERE id = ?",
            f"{socket.gethostname()}:{team.home}",
            waiting,
        )
        await team.core.db.write(lambda tx: tx.execute(*pin))
        own = team.home / "agents/lead/workspace"
        (own / "empty").mkdir()
        (own / os.fsdecode(b"caf\xe9.sh")).write_text("true")
        (own / os.fsdecode(b"caf\xe9.sh")).chmod(0o755)
        (tmp_path / "private").write_text("not the agent's")
        (own / "link").symlink_to(tmp_path / "private")
        os.mkfifo(own / "pipe")
        (tmp_path / "soul").write_text("Be kind.")
        (own.parent / "SOUL.md").symlink_to(tmp_path / "soul")
        (team.home / ".env").write_text("SOME_KEY=abc\n")
        (team.home / "skills/tea").mkdir(parents=True)
        (team.home / "skills/tea/SKILL.md").write_text("Boil.")
        file = (await run(team.environ, tmp_path, "backup")).stdout.strip()
        await team.stop()
        assert os.stat(file).st_mode & 0o777 == 0o600

        copy = elsewhere(team, tmp_path / "new")
        if either_store == "postgres":
            refused = await run(copy.environ, tmp_path, "restore", file, code=1)
            assert "not empty" in refused.stderr
            assert os.listdir(copy.home) == ["run"]
            copy.environ[postgres.URL] = request.getfixturevalue("postgres_url")
        told = await run(copy.environ, tmp_path, "restore", file)
        assert "Unfinished tasks: 2" in told.stderr
        mine = copy.home / "agents/lead/workspace"
        assert sorted(os.listdir(mine)) == [os.fsdecode(b"caf\xe9.sh"), "empty", "link"]
        assert os.access(mine / os.fsdecode(b"caf\xe9.sh"), os.X_OK)
        assert (mine / "link").is_symlink()
        assert not (mine.parent / "SOUL.md").is_symlink()
        for name in ("config.yaml", ".env", "token", "skills/tea/SKILL.md", "agents/lead/SOUL.md"):
            assert (copy.home / name).read_bytes() == (team.home / name).read_bytes()
        assert (copy.home / ".env").stat().st_mode & 0o777 == 0o600
        assert (copy.home / "state.db").exists() == (either_store == "sqlite")
        assert str(team.home) not in repr((await carries_on(copy, waiting)).spec)


async def test_a_backup_under_load_is_one_moment(tmp_path, either_store):
    async with running(tmp_path) as team:

        async def chat(name):
            while True:
                await team.ask("Hello", f"web:{name}")

        await team.ask("Hello")
        load = [asyncio.create_task(chat(name)) for name in "abcd"]
        file, _ = await back_up(team.core.settings)
        for task in load:
            task.cancel()
    copy = elsewhere(team, tmp_path / "new")
    await restore(copy.environ, file, as_sqlite=True)
    assert load_settings(copy.environ).config.database.url_env is None
    with closing(apsw.Connection(str(copy.home / "state.db"))) as db:
        asked, answered, tasks, done, runs = db.execute(
            "SELECT (SELECT count(*) FROM messages WHERE kind = 'message'),"
            " (SELECT count(*) FROM messages WHERE kind = 'reply'), count(*),"
            " count(settled_at), (SELECT count(ended_at) FROM runs) FROM tasks"
        ).get
    assert asked == tasks
    assert answered == done == runs > 0


async def test_nothing_is_overwritten_unasked_or_while_running(tmp_path):
    async with running(tmp_path) as team:
        await team.ask("Before")
        file, _ = await back_up(team.core.settings, tmp_path / "b.tar.gz")
        with pytest.raises(Conflict, match="--force"):
            await back_up(team.core.settings, file)
        with pytest.raises(Unavailable, match="folder exists"):
            await back_up(team.core.settings, tmp_path / "no/such/b.tar.gz")
        await team.ask("After")
        with pytest.raises(Conflict, match="is running"):
            await restore(team.environ, file, force=True)
        await team.stop()
        with pytest.raises(Conflict, match="--force"):
            await restore(team.environ, file)
        with closing(apsw.Connection(str(team.home / "state.db"))) as reader:
            reader.execute("SELECT 1 FROM tasks").fetchall()
            with pytest.raises(Conflict, match="Another process"):
                await restore(team.environ, file, force=True)
        (team.home / "state.db").write_text("Damaged beyond reading. " * 100)
        done = await restore(team.environ, file, force=True)
        assert (done.replaced / "state.db").read_text().startswith("Damaged")
        await team.start()
        assert [post.text for post in await team.posts()] == ["Before", "ok"]


@pytest.mark.parametrize("case", ["as it was", "forgotten by git", "another home"])
async def test_uncommitted_work_in_a_worktree_survives(tmp_path, case):
    make_repository(repository := tmp_path / "shop")
    async with running(tmp_path) as team:
        folder = team.home / "worktrees/t_1"
        await worktrees.prepare(repository, folder, "t_1")
        (folder / "draft.txt").write_text("Half done")
        file, _ = await back_up(team.core.settings)
    if case == "forgotten by git":
        await worktrees.finish(folder)
    target = elsewhere(team, tmp_path / "new") if case == "another home" else team
    done = await restore(target.environ, file, force=True)
    if case == "as it was":
        assert "draft.txt" in await worktrees.finish(folder)
    else:
        assert next(done.worktrees.glob("t_1*/draft.txt")).read_text() == "Half done"
        assert not (target.home / "worktrees/t_1").exists()


def rewritten(file, *added, **changed):
    with tarfile.open(file) as old, tarfile.open(new := file.with_name("new.tgz"), "w:gz") as tar:
        for member in old:
            data = old.extractfile(member).read() if member.isreg() else b""
            member.size = len(data := changed.get(member.name, data))
            tar.addfile(member, io.BytesIO(data))
        for name, kind, link in added:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = kind, link
            tar.addfile(member)
    return new


async def test_a_bad_or_newer_backup_changes_nothing(tmp_path):
    async with running(tmp_path) as team:
        file, _ = await back_up(team.core.settings, tmp_path / "b.tgz")
        await team.core.db.write(lambda tx: tx.execute("INSERT INTO migrations VALUES (9999)"))
        newer, _ = await back_up(team.core.settings, tmp_path / "newer.tgz")
    outside, copy = tmp_path / "outside", elsewhere(team, tmp_path / "new")
    outside.mkdir()

    async def refused(backup, why):
        with pytest.raises(Invalid, match=why):
            await restore(copy.environ, backup, force=True)
        assert (os.listdir(copy.home), os.listdir(outside)) == (["run"], [])

    await refused(newer, "newer Coterie")
    await refused(
        rewritten(file, **{MANIFEST: json.dumps({"format": 2}).encode()}), "newer Coterie"
    )
    await refused(rewritten(file, **{"state.db": b"not a database" * 99}), "damaged")
    plain, link = tarfile.REGTYPE, tarfile.SYMTYPE
    for added in (
        [(f"{outside}/x", plain, "")],
        [("../../../../outside/x", plain, "")],
        [("door", link, str(outside)), ("door/x", plain, "")],
        [("door", link, f"{outside}/x"), ("door", plain, "")],
        [("x", tarfile.LNKTYPE, str(file))],
        [("x", tarfile.FIFOTYPE, "")],
    ):
        await refused(rewritten(file, *added), "damaged")
    whole = file.read_bytes()
    flipped = whole[:-6] + bytes([whole[-6] ^ 1]) + whole[-5:]
    for data in (b"", b"text", whole[: len(whole) // 2], whole[:-4], flipped):
        file.write_bytes(data)
        await refused(file, "damaged")
    assert "newer Coterie" in (await run(team.environ, tmp_path, "tasks", code=2)).stderr


async def test_a_home_moves_to_postgres(tmp_path, fill, postgres_url, monkeypatch):
    monkeypatch.delenv(postgres.CLUSTER, raising=False)
    monkeypatch.setenv("DATABASE_URL", postgres_url)
    async with running(tmp_path, obeying) as team:
        waiting = await fill(team)
        await index_messages(team.core)
        assert (
            "is running" in (await run(team.environ, tmp_path, "database", "move", code=1)).stderr
        )
        await team.stop()
        before = (team.home / "state.db").read_bytes()
        assert "verified" in (await run(team.environ, tmp_path, "database", "move")).stderr
        await carries_on(team, waiting)
        assert psql(postgres_url, "SELECT count(*) FROM tasks WHERE brief = 'More'") == "1\n"
        assert (team.home / "state.db").read_bytes() == before

    (other := tmp_path / "other").mkdir()
    async with running(other) as second:
        pass
    with pytest.raises(Conflict, match="not empty"):
        await move_to_postgres(load_settings(second.environ), "DATABASE_URL")
    assert psql(postgres_url, "SELECT count(*) FROM memories") == "1\n"


async def test_a_copy_that_differs_is_undone(tmp_path, postgres_url, monkeypatch):
    monkeypatch.delenv(postgres.CLUSTER, raising=False)
    monkeypatch.setenv("DATABASE_URL", postgres_url)
    monkeypatch.setattr(copying, "_PAGE_BYTES", 100)
    async with running(tmp_path) as team:
        await team.ask("Hello")
    settings, insert = load_settings(team.environ), copying._insert
    psql(postgres_url, "CREATE TABLE invoices ()")
    with pytest.raises(Conflict, match="it has invoices"):
        await move_to_postgres(settings, "DATABASE_URL")
    assert psql(postgres_url, "DROP TABLE invoices; SELECT to_regclass('tasks')") == "\n"

    def spoiling(table, page, tx):
        insert(table, page, tx)
        tx.execute("UPDATE messages SET text = lower(text)")

    with (
        monkeypatch.context() as patch,
        pytest.raises(Unavailable, match="copy of messages differs"),
    ):
        patch.setattr(copying, "_insert", spoiling)
        await move_to_postgres(settings, "DATABASE_URL")
    assert load_settings(team.environ).config.database.url_env is None
    assert await move_to_postgres(settings, "DATABASE_URL") > 10
