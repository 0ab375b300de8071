"""Posting, answering, steering, stopping, retrying and crashing, in any order."""

import asyncio
import contextlib
import re
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import apsw
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from coterie.actions import approvals, control
from coterie.domain.entries import Asked, Ended, ToolResult, User
from coterie.domain.errors import Conflict
from coterie.tasks.rows import select_tasks
from coterie.tasks.sessions import entries_from, entries_of
from tests.fakes.provider import FakeProvider, Gate, HttpError, Reply, call
from tests.support.clock import FakeClock
from tests.support.projects import Room
from tests.support.team import Team, eventually, write_home

ROLES = ("a", "b", "c", "a:two")
PICK = st.integers(0, 30)


class Teamwork(RuleBasedStateMachine):
    """A brief's first `do-` word says what its agent does. It hands the other words on."""

    def __init__(self):
        super().__init__()
        self.exits = contextlib.ExitStack()
        self.folder = Path(self.exits.enter_context(tempfile.TemporaryDirectory()))
        self.run = self.exits.enter_context(asyncio.Runner()).run
        self.gate, self.posts, self.steers, self.reopened = Gate(), [], [], Counter()
        self.fake = self.exits.enter_context(FakeProvider(self.script))
        environ = write_home(self.folder, self.fake, {"a": {}, "b": {}, "c": {}})
        self.team = Team(self.folder, self.fake, environ, FakeClock())
        self.run(self.team.start())
        self.exits.callback(lambda: self.run(self.team.stop()))

    def script(self, seen):
        last = seen.messages[-1]
        words = re.findall(r"do-(\S+)", last.text) if last.role == "user" else []
        if last.text.startswith("[") or not words:
            return "Finished."
        rest = "Go. " + " ".join(f"do-{word}" for word in words[1:])
        match words[0]:
            case "ask":
                return Reply(calls=[call("ask", question="Which?")])
            case "hold":
                return Reply("Finished.", hold=self.gate)
            case "fail":
                return HttpError(400)
            case names:
                return Reply(calls=[call("handoff", agent=n, task=rest) for n in names.split("+")])

    def tasks(self, where="1 = 1"):
        return self.run(
            self.team.core.db.read(lambda db: select_tasks(db, f"{where} ORDER BY seq"))
        )

    def pick(self, number, where):
        tasks = self.tasks(where)
        return [tasks[number % len(tasks)]] if tasks else []

    @initialize(max_runs=st.sampled_from([1, 2, 4]))
    def open(self, max_runs):
        self.max_runs = max_runs
        self.room = self.run(Room.open(self.team, max_runs=max_runs))
        self.post(["a"], ["b+c", "ask"])

    @rule(
        roles=st.lists(st.sampled_from(ROLES), min_size=1, max_size=2, unique=True),
        plan=st.lists(st.sampled_from(["ask", "hold", "fail", "b+c", *ROLES]), max_size=3),
    )
    def post(self, roles, plan):
        key = f"post{len(self.posts)}."
        text = " ".join([key, *(f"@{role}" for role in roles), *(f"do-{step}" for step in plan)])
        posted = self.run(self.room.post(text, id=key))
        assert len(posted.tasks) == len(roles)
        self.posts.append((key, text, posted))

    @precondition(lambda self: len(self.posts) > 1)
    @rule()
    def post_again(self):
        key, text, posted = self.posts[-1]
        assert self.run(self.room.post(text, id=key)) == posted

    @rule(number=PICK)
    def answer(self, number):
        for task in self.pick(number, "kind = 'question'"):
            with contextlib.suppress(Conflict):
                self.run(approvals.answer(self.team.core, task.id, "That one."))

    @rule(number=PICK)
    def steer(self, number):
        for task in self.pick(number, "session_id IS NOT NULL"):
            text = f"steer{len(self.steers)}."
            for _ in "12":
                self.run(control.steer(self.team.core, task.id, text, key=text))
            self.steers.append((task.id, text))
            self.reopened[task.id] += 1

    @rule(number=PICK)
    def stop(self, number):
        for task in self.pick(number, "settled_at IS NULL"):
            self.run(control.stop(self.team.core, task.id))

    @rule(number=PICK)
    def retry(self, number):
        for task in self.pick(
            number, "session_id IS NOT NULL AND status IN ('failed', 'cancelled')"
        ):
            self.run(control.retry(self.team.core, task.id))
            self.reopened[task.id] += 1

    @rule(calls=st.integers(1, 4))
    def let_it_work(self, calls):
        async def work():
            goal = len(self.fake.requests) + calls
            for _ in range(20):
                if len(self.fake.requests) < goal:
                    await asyncio.sleep(0.002)

        self.run(work())
        assert len(self.tasks("status = 'running'")) <= self.max_runs

    @rule()
    def release(self):
        held, self.gate = self.gate, Gate()
        held.release()

    @rule()
    def crash(self):
        """Only what was committed at this moment survives, with its runs still leased."""
        database, copy = self.team.home / "state.db", self.folder / "copy.db"
        with contextlib.closing(apsw.Connection(str(database))) as connection:
            connection.execute("VACUUM INTO ?", (str(copy),))
        self.run(self.team.stop())
        for file in self.team.home.glob("state.db*"):
            file.unlink()
        shutil.move(copy, database)
        self.team.clock.advance(60)
        self.run(self.team.start())

    def teardown(self):
        with self.exits:
            if self.posts:
                self.gate.release()
                self.run(eventually(self.drain))
                self.check()

    async def drain(self):
        for item in await self.team.inbox():
            with contextlib.suppress(Conflict):
                await approvals.answer(self.team.core, item.id, "That one.")
        sql = "SELECT count(*) = 0 FROM tasks WHERE settled_at IS NULL"
        return await self.team.core.db.read(lambda db: db.value(sql))

    def check(self):
        tasks = {task.id: task for task in self.tasks("session_id IS NOT NULL")}
        started = [task for _, _, posted in self.posts for task in posted.tasks]
        assert [task.id for task in tasks.values() if not task.parent_id] == started
        messages = self.run(self.room.messages())
        for task in tasks.values():
            self.check_task(task, [m.kind for m in messages if m.tasks == [task.id]])
        retried = {key for key, _, p in self.posts if any(self.reopened[t] for t in p.tasks)}
        for session in {task.session_id for task in tasks.values()}:
            entries = self.read(lambda db, session=session: entries_from(db, session, 0))
            # A request that was stopped unread is overheard, and a retry then makes it a brief.
            told = [
                (entry.origin if key in retried else "", key)
                for entry in entries
                if isinstance(entry, User)
                for key in re.findall(r"(?:post|steer)\d+\.", entry.text)
            ]
            assert len(told) == len(set(told))
            for task_id, text in self.steers:
                if (tasks[task_id].session_id, tasks[task_id].status) == (session, "done"):
                    assert ("", text) in told

    def check_task(self, task, kinds):
        outcomes = kinds.count("reply") + kinds.count("error")
        assert (task.status != "cancelled") <= outcomes <= 1 + self.reopened[task.id]
        assert kinds.count("handoff") == (task.kind == "handoff")
        assert task.status != "failed" or re.search("400|died 5 times", task.outcome.error)
        entries = [entry for _, entry in self.read(lambda db: entries_of(db, task))]
        briefs = sum(isinstance(entry, User) and entry.origin == "brief" for entry in entries)
        assert (task.status == "done") <= briefs <= 1
        asked = [entry for entry in entries if isinstance(entry, Asked)]
        results = Counter(entry.call_id for entry in entries if isinstance(entry, ToolResult))
        assert set(results.values()) <= {1}
        if task.status == "done" and not any(isinstance(entry, Ended) for entry in entries):
            assert [results[each.call_id] for each in asked] == [1] * len(asked)
            children = self.tasks(f"parent_id = '{task.id}'")
            assert {child.id for child in children} == {each.task_id for each in asked}

    def read(self, view):
        return self.run(self.team.core.db.read(view))


TestTeamwork = Teamwork.TestCase
# Runs interleave differently each time, so a failure would not shrink.
TestTeamwork.settings = settings(
    max_examples=12, stateful_step_count=25, deadline=None, phases=[Phase.generate]
)
