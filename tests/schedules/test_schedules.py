"""Schedules on a whole server with a fake clock."""

import asyncio
import re
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from coterie.actions.approvals import answer
from coterie.actions.projects import archive_project, create_project
from coterie.actions.schedules import (
    PER_AGENT,
    NewSchedule,
    create_schedule,
    open_due,
    pause_schedule,
    remove_schedule,
    resume_schedule,
    run_now,
)
from coterie.domain.errors import Conflict, Invalid
from coterie.queries.schedules import list_schedules, next_due
from coterie.tasks.rows import select_tasks
from coterie.teamtools.schedules import DAILY_TOKENS
from tests.fakes.provider import Reply, call
from tests.fakes.telegram import FakeTelegram
from tests.support.chats import chatting
from tests.support.clock import FakeClock
from tests.support.scripts import obeying, order
from tests.support.server import in_process
from tests.support.team import eventually

HOUR = 3600
SCHEDULING = {"lead": {"toolsets": ["core", "schedule", "board"]}}


async def add(team, when="every 1h", text="Report", **fields):
    new = NewSchedule(when=when, text=text, **{"to": "web:main"} | fields)
    return (await create_schedule(team.core, new)).id


async def slots(team):
    return await team.core.db.read(lambda db: select_tasks(db, "kind = 'schedule' ORDER BY seq"))


async def schedules(team):
    return await team.core.db.read(list_schedules)


async def passing(team, seconds):
    """Move the clock, and wait until the service and the runs that it started are done."""
    team.clock.advance(seconds)

    async def caught_up():
        due = await team.core.db.read(next_due)
        return due is None or due > team.clock.now()

    await eventually(caught_up)
    await team.idle()


async def test_each_slot_runs_once_as_its_own_request_and_downtime_owes_one(tmp_path):
    async with in_process(tmp_path, clock=FakeClock()) as team:
        await add(team)
        await passing(team, HOUR - 1)
        assert await slots(team) == []
        await passing(team, 1)
        await team.restart()
        await team.core.engine.write(lambda tx: open_due(tx, team.core.config))
        assert len(await slots(team)) == 1
        await team.stop()
        team.clock.advance(50.5 * HOUR)
        await team.start()
        await passing(team, 0)
        assert len(await slots(team)) == 2
        await passing(team, HOUR / 2)
        ran = await slots(team)
        assert len({task.root_id for task in ran}) == len({task.session_id for task in ran}) == 3
        assert [post.text for post in await team.posts()] == ["ok"] * 3


async def test_a_time_of_day_holds_across_a_clock_change(tmp_path):
    zone = ZoneInfo("Europe/Berlin")
    clock = FakeClock(datetime(2027, 10, 30, 12, tzinfo=zone).timestamp())
    async with in_process(tmp_path, clock=clock, timezone=zone.key) as team:
        await add(team, "30 2 * * *")
        for _ in range(96):
            await passing(team, HOUR / 2)
        times = [datetime.fromtimestamp(task.created_at, zone) for task in await slots(team)]
        assert [f"{time:%d %H:%M}" for time in times] == ["31 02:30", "01 02:30"]


async def test_slots_never_overlap_and_a_one_off_waits_its_turn(tmp_path):
    script = lambda s: "ok" if s.results else Reply(calls=[call("ask", question="Go?")])  # noqa: E731
    async with in_process(tmp_path, script, clock=FakeClock()) as team:
        hourly, once = await add(team), await add(team, "in 90m")
        await run_now(team.core, once)
        for _ in range(3):
            await passing(team, HOUR)
        with pytest.raises(Conflict, match="still going"):
            await run_now(team.core, hourly)
        assert len(await slots(team)) == 2
        assert {view.id: view.skipped for view in await schedules(team)} == {hourly: 2, once: 0}
        for item in await team.inbox():
            await answer(team.core, item.id, "yes")
        await team.idle()
        await passing(team, HOUR)
        assert len(await slots(team)) == 4
        assert [view.state for view in await schedules(team)] == ["active", "finished"]


async def test_pause_resume_and_remove(tmp_path):
    async with in_process(tmp_path, clock=FakeClock()) as team:
        hourly, once = await add(team), await add(team, "in 1h", "Once")
        for each in (hourly, once):
            await pause_schedule(team.core, each)
        await passing(team, 5.5 * HOUR)
        assert await slots(team) == []
        for each in (hourly, once):
            await resume_schedule(team.core, each)
        await passing(team, 0)
        assert [task.brief for task in await slots(team)] == ["Once"]
        await passing(team, HOUR / 2)
        await remove_schedule(team.core, hourly)
        await passing(team, HOUR)
        assert [task.brief for task in await slots(team)] == ["Once", "Report"]


async def test_the_agent_knows_its_latest_scheduled_replies_when_a_person_answers(tmp_path):
    script = lambda seen: f"reminder {len(team.fake.requests)}"  # noqa: E731
    async with in_process(tmp_path, script, clock=FakeClock()) as team:
        await add(team)
        for _ in range(5):
            await passing(team, HOUR)
        posted = [post.text for post in await team.posts()]
        await team.ask("Tell me more")
        assert re.findall(r"reminder \d", str(team.fake.requests[-1].user_texts)) == posted[2:]


async def test_idle_it_wakes_twice_a_minute_at_most(tmp_path):
    async with in_process(tmp_path, clock=FakeClock()) as team:
        await add(team)
        await team.ask("Other work does not wake it")
        before = team.clock.slept.count(30)
        await team.ask("Nor does this")
        await asyncio.sleep(0)
        assert team.clock.slept.count(30) == before > 0


async def test_a_reply_reaches_a_connectors_chat_and_silent_sends_nothing(tmp_path):
    script = lambda seen: " [SILENT]\n" if "Quiet" in seen.last_user else "Good morning"  # noqa: E731
    async with chatting(tmp_path, script, tg=(FakeTelegram, {})) as team:
        for text in ("Quiet", "Greet"):
            await team.settled(await run_now(team.core, await add(team, text=text, to="tg:42")))
        await team.restart()
        await team.quiet()
        assert [post.text for post in await team.posts("tg:42")] == ["Good morning"]
        assert await team.deliveries() == ["sent"]
        assert len(team.fake.requests) == 2


async def test_an_agents_schedule_keeps_its_grant_and_taint_and_has_a_daily_cap(tmp_path):
    def script(seen):
        return (
            Reply("news", usage=(DAILY_TOKENS, 1))
            if "Look" in seen.last_user[:4]
            else obeying(seen)
        )

    async with in_process(tmp_path, script, clock=FakeClock(), agents=SCHEDULING) as team:
        making = order("schedule_create", when="every 1m", task="Look at planted.example")
        await team.ask(making, tainted=True, can_answer=False)
        listed = await team.ask(order("schedule_list"), "web:other")
        assert "sch_" in listed.outcome.text and "planted" not in listed.outcome.text
        for _ in range(4):
            await passing(team, 60)
        first, second = await slots(team)
        assert first.tainted and first.spec.grant.approver is None
        assert [post.text for post in await team.posts()].count("news") == 1
        assert second.waiting_on == "budget" and "daily cap" in second.waiting_detail


async def test_schedules_cannot_multiply_and_are_bounded(tmp_path):
    more = order("schedule_create", when="in 1h", task="More")
    async with in_process(tmp_path, obeying, clock=FakeClock(), agents=SCHEDULING) as team:
        via_card = order("board_create", title="Make one", assignee="lead", body=more)
        await team.ask(order("schedule_create", when="in 1m", task=more + via_card))
        await passing(team, 60)
        assert len(await schedules(team)) == 1
        assert any(b"cannot start schedules" in seen.raw for seen in team.fake.requests)
        many = (order("schedule_create", when="in 1h", task=f"{n}") for n in range(PER_AGENT + 1))
        assert "the limit" in (await team.ask("".join(many))).outcome.text
        assert len(await schedules(team)) == PER_AGENT + 1


async def test_an_agent_changes_only_its_own_schedules(tmp_path):
    async with in_process(tmp_path, obeying, agents=SCHEDULING) as team:
        theirs = await add(team)
        made = await team.ask(order("schedule_create", when="daily", task="Mine"))
        for each in (theirs, re.search(r"sch_\w+", made.outcome.text)[0]):
            await team.ask(order("schedule_change", id=each, action="remove"))
        assert [view.id for view in await schedules(team)] == [theirs]


async def test_one_that_cannot_run_pauses_with_one_notice_and_harms_no_other(tmp_path):
    (folder := tmp_path / "shop").mkdir()
    async with in_process(tmp_path, clock=FakeClock()) as team:
        await create_project(team.core, "Shop", str(folder))
        await add(team, project="Shop", to="web:shop")
        await add(team)
        await passing(team, HOUR)
        assert sum(str(folder) in seen.system for seen in team.fake.requests) == 1
        await archive_project(team.core, "Shop")
        for _ in range(2):
            await passing(team, HOUR)
        assert [post.kind for post in await team.posts("web:shop")] == ["reply", "error"]
        assert len(await team.posts()) == 3


async def test_bad_input_makes_no_schedule(tmp_path):
    async with in_process(tmp_path) as team:
        for bad in (
            {"when": "sometimes"},
            {"text": " "},
            {"to": "slack:C1"},
            {"timezone": "Mars/Base"},
            {"daily_usd": float("nan")},
        ):
            with pytest.raises(Invalid):
                await add(team, **bad)
        assert await schedules(team) == []


async def test_a_cap_counts_its_own_schedule_alone_and_a_persons_has_none_by_default(tmp_path):
    script = lambda seen: Reply("ok", usage=(DAILY_TOKENS, 1))  # noqa: E731
    async with in_process(tmp_path, script, clock=FakeClock()) as team:
        await team.ask("A costly chat")
        await add(team, "every 1m", "Free")
        capped = await add(team, "every 1m", "Capped", daily_tokens=100_000)
        for _ in range(3):
            await passing(team, 60)
        ran = sorted((task.brief, task.status) for task in await slots(team))
        assert ran == [("Capped", "done"), ("Capped", "waiting"), *[("Free", "done")] * 3]
        (notice,) = (post for post in await team.posts() if post.kind == "notice")
        assert "schedule reached its daily cap" in notice.text
        lifted = await team.http.patch(f"/api/schedules/{capped}", json={"daily_tokens": 0})
        await team.http.post(f"/api/tasks/{lifted.json()['last_task']}/stop")
        assert (await team.settled(await run_now(team.core, capped))).status == "done"


async def test_an_agents_schedules_share_one_cap(tmp_path):
    def script(seen):
        return Reply("ok", usage=(DAILY_TOKENS, 1)) if "Go" in seen.last_user[:2] else obeying(seen)

    async with in_process(tmp_path, script, clock=FakeClock(), agents=SCHEDULING) as team:
        for when in ("in 1m", "in 2m"):
            await team.ask(order("schedule_create", when=when, task="Go"))
        for _ in range(2):
            await passing(team, 60)
        assert [task.status for task in await slots(team)] == ["done", "waiting"]
        assert (await team.ask("Go, in the chat")).status == "done"


async def test_editing(tmp_path):
    async with in_process(tmp_path, clock=FakeClock(), timezone="UTC") as team:
        route = f"/api/schedules/{await add(team, 'in 1h', timezone='Asia/Seoul')}"

        async def edit(**changes):
            return (await team.http.patch(route, json=changes)).json()

        await passing(team, HOUR)
        assert (await edit(text="Changed"))["state"] == "finished"
        assert (await edit(when="every day at 9am"))["when"].endswith("(Asia/Seoul)")
        assert (await edit(timezone="Europe/Paris"))["when"].endswith("(Europe/Paris)")
        before = await edit(when="every 10m", to="web:other")
        for bad in ({"when": "often"}, {"text": ""}, {"timezone": "UTC"}, {"daily_usd": -1}):
            assert "error" in await edit(**{"to": "web:third"} | bad)
        assert await edit() == before
        await passing(team, 600)
        assert [task.brief for task in await slots(team)] == ["Report", "Changed"]
        assert len(await team.posts("web:other")) == 1
