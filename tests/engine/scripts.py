"""Scripted models, crashes and probes that the engine's tests share."""

import asyncio

from coterie.domain.errors import Unavailable
from coterie.store.database import Commit
from coterie.tools.sandbox.wrapping import sandbox_problem
from tests.fakes.provider import Call, Reply, call
from tests.support.outside import need_program
from tests.support.team import eventually


def echo(seen):
    return " | ".join(seen.results) or seen.last_user


def position(seen, briefs):
    """Which of `briefs` the latest request starts with, and how many replies followed it."""
    replies = 0
    for turn in reversed(seen.messages):
        replies += turn.role == "assistant"
        for brief in briefs if turn.role == "user" else ():
            if turn.text.startswith(brief):
                return brief, replies
    return None, 0


def play(scenes):
    """A script from {start of a brief: its replies}. Past the last, it echoes what it was told.

    A reply may also be a call, a list of calls, or a function of the request. It keeps no state,
    so a request that is repeated after a crash gets the same reply.
    """

    def script(seen):
        brief, replies = position(seen, scenes)
        steps = scenes.get(brief, ())
        step = steps[replies] if replies < len(steps) else echo
        step = step(seen) if callable(step) else step
        step = [step] if isinstance(step, Call) else step
        return Reply(calls=step) if isinstance(step, list) else step

    return script


def delegate(task, **options):
    return call("delegate", task=task, **options)


def write(path, content="text"):
    return call("write_file", path=str(path), content=content)


def shell(command, **options):
    return call("shell", command=command, **options)


def asked(team, brief):
    """The requests made for the tasks whose brief starts so."""
    return [seen for seen in team.fake.requests if seen.user_texts[0].startswith(brief)]


async def answer_to(team, text, **fields):
    task = await team.ask(text, **fields)
    assert task.status == "done", task.outcome
    return task.outcome.text


async def one_item(team):
    (item,) = await eventually(team.inbox)
    return item


async def kinds(team, address="web:main"):
    return [post.kind for post in await team.posts(address)]


async def value(team, sql, *arguments):
    return await team.core.db.read(lambda db: db.value(sql, *arguments))


def need_sandbox():
    need_program("bwrap")
    need_program("git")
    assert sandbox_problem() is None


class Fuse:
    """Makes storage unreachable from the `at`th write on, which to the database is a dead process.

    With `commits`, that write is still stored, but its caller never learns it.
    """

    def __init__(self, db, at=1, commits=False):
        self.writes = 0
        self.blown = asyncio.Event()
        self._at, self._commits, self._write = at, commits, db.write
        db.write = self.write

    def write(self, change, commit=Commit.NOW):
        self.writes += 1
        if self.writes < self._at:
            return self._write(change, commit)
        return self._fail(
            self._write(change) if self._commits and self.writes == self._at else None
        )

    async def _fail(self, last_write):
        if last_write:
            await asyncio.wait([asyncio.ensure_future(last_write)])
        self.blown.set()
        raise Unavailable("The process is dead.")


async def crash(team):
    """Restart with nothing handed back, as after kill -9."""
    Fuse(team.core.db)
    await team.restart()
