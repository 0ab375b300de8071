"""What retention deletes, and what it never does."""

import pytest

from coterie.actions import control, retention
from coterie.actions.approvals import answer
from coterie.actions.board import NewCard, create_card
from coterie.actions.posting import Posting, post_in_thread, start_thread
from coterie.actions.projects import create_channel, create_project
from coterie.actions.reading import index_messages
from coterie.actions.retention import prune
from coterie.domain.files import File
from coterie.queries.search import search_messages
from coterie.store.events import latest_cursor
from tests.support.clock import FakeClock
from tests.support.scripts import obeying, order
from tests.support.server import in_process
from tests.support.team import eventually, running

DAY = 86400
pytestmark = pytest.mark.usefixtures("either_store")


async def count(team, table):
    return await team.core.db.read(lambda db: db.value(f"SELECT count(*) FROM {table}"))


async def test_old_records_go_and_unfinished_work_carries_on(tmp_path, fill, monkeypatch):
    monkeypatch.setattr(retention, "_ROWS", 3)
    monkeypatch.setattr(retention, "_TREES", 2)
    async with running(tmp_path, obeying, clock=(clock := FakeClock())) as team:
        waiting = await fill(team)
        await index_messages(team.core)
        clock.advance(29 * DAY)
        assert not +await prune(team.core, 30)
        clock.advance(2 * DAY)
        assert all((await prune(team.core, 30)).values())
        left = {"tasks": 2, "runs": 1, "usage": 1, "messages": 2, "memories": 1, "schedules": 1}
        left |= dict.fromkeys(
            ("files", "roles", "channel_threads", "card_history", "post_tasks"), 0
        )
        assert {table: await count(team, table) for table in left} == left
        assert not await team.core.db.scan(lambda db: search_messages(db, "odd", 5))
        (question,) = await team.inbox()
        await answer(team.core, question.id, text="Teal")
        assert (await team.settled(waiting)).outcome.text == "Teal"

        # The worker had this session in memory. It starts afresh, and survives a restart.
        await team.ask("One")
        assert len(team.fake.requests[-1].user_texts) == 1
        await team.restart()
        await team.ask("Two")
        assert len(team.fake.requests[-1].user_texts) == 2


async def test_a_live_session_keeps_what_its_model_reads(tmp_path):
    async with running(tmp_path, clock=(clock := FakeClock())) as team:
        await team.ask("Summarised away")
        await team.ask("/compact")
        await team.ask("Old but read", files=[File("a.txt", "text/plain", b"attached")])
        clock.advance(40 * DAY)
        await team.ask("Recent")
        before = team.fake.requests[-1].messages
        deleted = await prune(team.core, 30)
        assert (deleted["tasks"], bool(deleted["session entries"])) == (3, True)
        await team.restart()
        await team.ask("Next")
        assert team.fake.requests[-1].messages[: len(before)] == before


async def test_a_dependency_and_an_undelivered_reply_stay(tmp_path):
    async with running(tmp_path, obeying, clock=(clock := FakeClock())) as team:
        core = team.core
        first = await create_card(core, NewCard(title="First"))
        await team.settled(first.id)
        body = order("ask", question="Go on?")
        second = await create_card(core, NewCard(title="Second", body=body, after=[first.id]))
        await team.until(second.id, "waiting")
        file = File("a.txt", "text/plain", b"attached")
        unsent = await team.ask("Hello", "wa:creator", connector="wa", files=[file])
        await team.ask("The newest", "web:other")
        clock.advance(400 * DAY)
        assert (await prune(core, 1))["tasks"] == 1
        assert await team.task(first.id) and await team.task(unsent.id)
        assert (len(await team.posts("wa:creator")), await count(team, "files")) == (2, 1)

        await control.stop(core, second.id)
        await core.db.write(lambda tx: tx.execute("UPDATE deliveries SET status = 'sent'"))
        clock.advance(2 * DAY)
        await prune(core, 1), await prune(core, 1)
        for table in ("tasks", "waits", "deliveries", "files", "entries", "mail"):
            assert await count(team, table) == 0, table


async def test_cursors_never_go_back(tmp_path):
    async with running(tmp_path, clock=(clock := FakeClock())) as team:
        await team.ask("Hello")
        cursor, seq = await team.core.db.read(latest_cursor), (await team.posts())[-1].seq
        clock.advance(9 * DAY)
        await prune(team.core, 1)
        assert await count(team, "events") == 1
        await team.ask("Again")  # Waiting for it follows the feed's cursor.
        assert await team.core.db.read(latest_cursor) > cursor
        assert (await team.posts())[-2].seq > seq


async def test_a_live_role_still_hears_what_it_missed(tmp_path):
    async with running(tmp_path, clock=(clock := FakeClock()), agents={"a": {}, "b": {}}) as team:
        core = team.core
        project = await create_project(core, "Shop", str(team.workspace))
        channel = await create_channel(core, project.id, "ideas")
        posted = await start_thread(core, channel.id, Posting("@a hello"))

        async def post(text):
            await team.settled((await post_in_thread(core, posted.thread, Posting(text))).tasks[0])

        await team.settled(posted.tasks[0])
        clock.advance(20 * DAY)
        await post("@b the code word is walrus")
        clock.advance(20 * DAY)
        await prune(core, 30)
        await post("@a what did you miss?")
        assert "walrus" in team.fake.requests[-1].raw.decode()


@pytest.mark.parametrize("days", [None, 30])
async def test_a_server_prunes_only_with_a_retention(tmp_path, days):
    database = {"retention_days": days} if days else {}
    async with in_process(tmp_path, clock=(clock := FakeClock()), database=database) as team:
        await team.ask("Hello")
        await eventually(lambda: retention._PERIOD_SECONDS in clock.slept)
        clock.advance(3650 * DAY)
        await eventually(lambda: clock.slept.count(retention._PERIOD_SECONDS) == 2)
        assert await count(team, "tasks") == (0 if days else 1)
