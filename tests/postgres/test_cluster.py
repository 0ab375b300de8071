"""Several processes, with homes of their own, on one database."""

import asyncio
import contextlib
import itertools
import json
import shutil
import subprocess

import pytest

from bench.cluster import faults
from coterie.actions.approvals import decide
from coterie.actions.control import steer, stop
from coterie.app.application import load_settings, open_core, open_worker
from coterie.app.server import open_server
from coterie.config.serving import server_url
from coterie.domain.errors import Invalid, Unavailable
from coterie.domain.events import Live
from coterie.domain.models import Delta
from coterie.store.events import latest_cursor
from coterie.worker.cluster.pins import LABELS
from coterie.worker.transcripts import Transcripts
from coterie.worker.worker import Worker
from tests.engine.scripts import delegate, play, value
from tests.fakes.provider import FakeProvider, Gate, Reply, call
from tests.fakes.telegram import FakeTelegram
from tests.support.chats import ChatTeam, chatting
from tests.support.postgres import need_postgres
from tests.support.projects import Room
from tests.support.team import Team, eventually, write_home

pytestmark = pytest.mark.usefixtures("on_postgres")


class Front(Team):
    """A process that runs no tasks, so all that it sees has come from another."""

    async def start(self):
        self.core = await self._exits.enter_async_context(open_core(load_settings(self.environ)))


class Company:
    def __init__(self, folder, exits):
        self._folder, self._exits, self._numbers = folder, exits, itertools.count()

    async def open(self, script, **config):
        self.fake = self._exits.enter_context(FakeProvider(script))
        self._environ = write_home(self._folder, self.fake, **config)
        return await self._start(Front(self._folder, self.fake, self._environ))

    async def worker(self, labels=""):
        home = self._folder / f"home-{next(self._numbers)}"
        home.mkdir()
        shutil.copy(self._folder / "home/config.yaml", home)
        environ = self._environ | {"COTERIE_HOME": str(home), LABELS: labels}
        return await self._start(Team(self._folder, self.fake, environ))

    async def _start(self, team):
        self._exits.push_async_callback(team.stop)
        await team.start()
        return team


@pytest.fixture
async def company(tmp_path):
    async with contextlib.AsyncExitStack() as exits:
        yield Company(tmp_path, exits)


async def ran_on(front):
    return set(await front.core.db.read(lambda db: db.column("SELECT worker FROM runs")))


async def test_the_queue_alone_spreads_work_within_each_workers_room(company, monkeypatch):
    async def no_sweep(self):
        pass

    monkeypatch.setattr(Worker, "tick", no_sweep)
    gate = Gate()
    agents = {"lead": {"workspace": None}}  # Each worker has it in its own home.
    script, workers = lambda seen: Reply("ok", hold=gate), {"concurrency": 2}
    front = await company.open(script, agents=agents, workers=workers)
    workers = [await company.worker() for _ in range(3)]
    tasks = [await front.say("Go", f"web:{n}") for n in range(10)]
    await gate.reached(6)
    assert [worker.app.worker.running for worker in workers] == [2, 2, 2]
    gate.release()
    assert [(await front.settled(task)).status for task in tasks] == ["done"] * 10
    assert await value(front, "SELECT count(*) FROM pgqueuer") == 0


async def test_a_task_whose_job_was_lost_still_runs(company):
    front = await company.open(lambda seen: "ok")
    await company.worker()
    front.core.engine.dispatcher = None
    assert (await front.ask("Go")).status == "done"


async def test_a_run_whose_first_read_fails_is_not_a_crash(company, monkeypatch):
    async def lost(self, task):
        monkeypatch.undo()
        raise Unavailable("The connection was lost.")

    front = await company.open(lambda seen: "ok")
    await company.worker()
    monkeypatch.setattr(Transcripts, "take", lost)
    task = await front.ask("Go")
    assert (task.status, task.epoch) == ("done", 1)


async def test_live_text_of_any_size_crosses_once_and_before_the_end(company):
    text = "한글 \0 😀 words " * 3000
    front = await company.open(lambda seen: text)
    worker, heard, own = await company.worker(), [], []
    with (
        front.core.feed.listening(None, heard.append),
        worker.core.feed.listening(None, own.append),
    ):
        worker.core.feed.publish(Live("t", "t", None, Delta("reset")))
        task = await front.ask("Go")
        last = await front.core.db.read(latest_cursor)
        await eventually(lambda: min(front.core.feed.cursor, worker.core.feed.cursor) >= last)
    for news in (heard, own):
        pieces = [piece.delta for piece in news if isinstance(piece, Live)]
        assert pieces[0].kind == "reset"
        assert "".join(piece.text for piece in pieces) == text
        assert not isinstance(news[-1], Live)
    assert task.outcome.text.strip() == text.strip()


async def test_approving_steering_and_stopping_reach_a_run_elsewhere(company):
    steering, stopping = Gate(), Gate()

    def script(seen):
        if "turn left" in seen.last_user:
            return Reply("never", hold=stopping)
        if seen.results:
            return Reply(calls=[call("read_file", path="a")], hold=steering)
        return Reply(calls=[call("write_file", path="a", content="written")])

    front = await company.open(script, agents={"lead": {"permission": "ask"}})
    worker = await company.worker()
    task = await front.say("Go")
    (question,) = await eventually(front.inbox)
    await decide(front.core, question.id, True)
    await steering.reached()
    assert (front.workspace / "a").read_text() == "written"
    await steer(front.core, task, "turn left")
    steered = await front.core.db.read(latest_cursor)
    await eventually(lambda: worker.core.feed.cursor >= steered)
    steering.release()
    await stopping.reached()
    await stop(front.core, task)
    await eventually(lambda: worker.app.worker.running == 0)
    assert (await front.task(task)).status == "cancelled"
    stopping.release()


async def test_a_projects_slots_hold_across_workers(company):
    running, most = set(), []

    async def script(seen):
        running.add(id(seen))
        most.append(len(running))
        await eventually(lambda: max(most) >= 2)
        await asyncio.sleep(0.1)  # Room for a third to start, if it could.
        running.remove(id(seen))
        return "ok"

    front = await company.open(script, workers={"concurrency": 1})
    for _ in range(4):
        await company.worker()
    room = await Room.open(front, max_runs=2)
    await room.ask(" ".join(f"@lead:role{n}" for n in range(8)) + " go")
    assert (len(most), max(most)) == (8, 2)
    assert len(await ran_on(front)) > 1


async def test_a_requests_budget_holds_across_workers(company):
    script = play({"Go": [[delegate(f"Part {n}") for n in range(6)]], "Part": ["done"]})
    front = await company.open(script, workers={"concurrency": 1}, limits={"tasks": 4})
    for _ in range(3):
        await company.worker()
    await front.say("Go")
    await eventually(front.inbox)
    assert await value(front, "SELECT count(*) FROM tasks WHERE session_id IS NOT NULL") <= 4


@pytest.mark.parametrize("by", ["agent", "folder"])
async def test_a_pinned_task_says_why_it_waits_and_its_children_follow_it(company, tmp_path, by):
    script = play({"Go": [[delegate(f"Part {n}") for n in range(4)]], "Part": ["done"]})
    pins = {"lead" if by == "agent" else str(tmp_path): "build-box"}
    front = await company.open(script, workers={"pins": pins})
    await company.worker("other")
    task = await front.say("Go")

    async def notices():
        return [post.text for post in await front.posts() if post.kind == "notice"]

    (notice,) = await eventually(notices)
    assert "No running worker has the label 'build-box'" in notice
    waiting = await front.task(task)
    assert (waiting.status, waiting.waiting_detail) == ("queued", notice)
    box = await company.worker("gpu, build-box")
    assert (await front.settled(task)).status == "done"
    assert await ran_on(front) == {box.app.worker.id}
    assert await notices() == [notice]


async def test_a_corrected_pin_frees_the_tasks_that_it_stranded(company):
    front = await company.open(lambda seen: "ok", workers={"pins": {"lead": "typo"}})
    worker = await company.worker("box")
    task = await front.say("Go")
    config = worker.core.home.config
    config.write_text(json.dumps(json.loads(config.read_text()) | {"workers": {}}))
    assert (await front.settled(task)).status == "done"


@pytest.mark.parametrize("pins", [{"laed": "box"}, {"~/shop": "box"}, {"lead": "a,b"}])
async def test_a_pin_that_could_never_apply_is_refused(company, pins):
    with pytest.raises(Invalid, match=r"workers\.pins"):
        await company.open(lambda seen: "ok", workers={"pins": pins})


async def test_a_terminals_request_runs_in_its_own_process_and_folder(company):
    script = play({"Go": [[delegate(f"Part {n}") for n in range(4)]], "Part": ["done"]})
    front = await company.open(script, agents={"lead": {"workspace": None}})
    await company.worker()
    async with open_worker(front.core, adopted_only=True) as terminal:
        task = await front.say("Go", origin=str(front.workspace))
        await terminal.worker.adopt(task)
        assert (await front.settled(task)).status == "done"
        assert await ran_on(front) == {terminal.worker.id}
        assert (await front.ask("Part", "web:other")).status == "done"
        assert len(await ran_on(front)) == 2


async def test_a_worktree_keeps_its_task_to_the_home_that_has_it(company):
    gate = Gate()
    steps = [call("write_file", path="a", content="x"), Reply("done", hold=gate)]
    front = await company.open(play({"Go": [delegate("Edit", worktree=True)], "Edit": steps}))
    for command in (
        "init -q",
        "-c user.name=t -c user.email=t@example.com commit -qm0 --allow-empty",
    ):
        subprocess.run(["git", *command.split()], cwd=front.workspace, check=True)
    first = await company.worker()
    task = await front.say("Go")
    await gate.reached()
    await first.stop()
    gate.release()
    await company.worker()
    sql = "SELECT max(waiting_detail) FROM tasks WHERE status = 'queued'"
    assert str(first.core.home.root) in await eventually(lambda: value(front, sql))
    await first.start()
    assert "coterie/" in (await front.settled(task)).outcome.text


async def test_a_connector_runs_on_one_server_and_moves_when_that_one_goes(tmp_path):
    async with chatting(tmp_path, chat=(FakeTelegram, {})) as first:
        chat, holder = first.chats["chat"], "SELECT holder FROM connectors"
        await first.in_state("chat", "connected")
        was = await value(first, holder)
        second = ChatTeam(tmp_path, first.fake, first.environ)
        second.chats, second.chat_clock = first.chats, first.chat_clock
        await second.start()
        try:
            chat.say("one")
            await second.quiet()
            assert await value(second, holder) == was
            await first.stop()
            chat.say("two")
            await second.quiet()
            assert await value(second, holder) != was
            assert chat.texts == ["ok", "ok"]
        finally:
            await second.stop()


async def test_two_servers_share_a_home_and_commands_find_the_one_that_is_left(tmp_path):
    with FakeProvider(lambda seen: "ok") as fake:
        environ = write_home(tmp_path, fake)
        settings = load_settings(environ)
        async with open_server(settings, listen="127.0.0.1:0") as (_, first):
            async with open_server(load_settings(environ), listen="127.0.0.1:0") as (_, second):
                assert server_url(settings.home) in (first, second)
            assert server_url(settings.home) == first


async def test_fan_outs_survive_kills_a_frozen_worker_and_a_crash_of_the_server():
    need_postgres()
    report = await faults(fans=60, conversations=12, kills=2, lease=3, seed=1)
    assert (report["problems"], report["fan-outs"]) == ([], 60)
