"""Cards, from filing to the creator's conversation."""

import pytest

from coterie.actions.approvals import decide
from coterie.actions.board import CARDS_AT_ONCE, NewCard, comment, create_card
from coterie.actions.card_edits import CardEdit, edit_card
from coterie.actions.control import retry, stop
from coterie.actions.projects import create_project
from coterie.domain.errors import Conflict, Invalid, NotFound, Overloaded
from coterie.domain.tasks import Status
from coterie.queries.board import board, card_detail, column
from coterie.tools.sandbox.wrapping import sandbox_problem
from tests.fakes.provider import Gate, Reply, call
from tests.support.clock import FakeClock
from tests.support.scripts import obeying, order
from tests.support.team import eventually, running

AGENTS = {"lead": {}, "ops": {"toolsets": ["core"]}}


def is_worker(seen):
    return "board_complete" in seen.tools


async def file(team, title, **fields):
    return (await create_card(team.core, NewCard(title=title, **fields))).id


async def cards(team):
    return [card for page in await team.core.db.read(board) for card in page.cards]


async def detail(team, card_id):
    return await team.core.db.read(lambda db: card_detail(db, card_id))


async def reports(team):
    await team.idle()
    return [post.text for post in await team.posts() if "[Report from" in post.text]


@pytest.mark.parametrize(
    ("ending", "heard"),
    [
        (Reply("plain result"), "plain result"),
        (Reply(calls=[call("board_complete", result="full result")]), "full result"),
        (Reply(calls=[call("board_block", reason="need a key")]), "blocked] need a key"),
    ],
)
async def test_the_creator_hears_once_however_the_worker_ends(tmp_path, ending, heard):
    gate = Gate()
    ending.hold = gate
    script = lambda seen: ending if is_worker(seen) else obeying(seen)  # noqa: E731
    async with running(tmp_path, script, agents=AGENTS) as team:
        filed = await team.ask(order("board_create", title="Ship", assignee="ops", body="All"))
        assert filed.status == "done"
        await gate.reached()
        await team.restart()
        gate.release()
        (report,) = await reports(team)
        assert heard in report
        await team.restart()
        assert await reports(team) == [report]
        (card,) = await cards(team)
        assert (card.title, card.creator, card.assignee) == ("Ship", "lead", "ops")


async def test_a_silent_worker_starts_nothing(tmp_path):
    async with running(tmp_path, lambda s: "[SILENT]" if is_worker(s) else obeying(s)) as team:
        await team.ask(order("board_create", title="Tidy", assignee="lead"))
        assert await reports(team) == []
        assert len(team.fake.requests) == 3


@pytest.mark.parametrize("workers_file_too", [False, True])
@pytest.mark.parametrize("can_answer", [False, True])
async def test_a_model_that_always_files_cards_stops_with_one_notice(
    tmp_path, workers_file_too, can_answer
):
    def script(seen):
        if seen.results or (is_worker(seen) and not workers_file_too):
            return "ok"
        return Reply(calls=[call("board_create", title="More", assignee="lead")])

    async with running(tmp_path, script) as team:
        root = await team.say("Go", can_answer=can_answer)
        await eventually(lambda: len(team.fake.requests) > 6)
        await team.restart()
        await team.idle()
        # Runs and not requests: a call that the stop cut off can reach the provider after this.
        runs = [task.runs for task in await team.tree(root)]
        await team.restart()
        await team.idle()
        assert [task.runs for task in await team.tree(root)] == runs
        assert sum("reached limits." in post.text for post in await team.posts()) == 1
        assert sum(task.kind == "card" for task in await team.tree(root)) < 100
        for item in await team.inbox():
            await decide(team.core, item.id, False)
        assert all(task.status.settled for task in await team.tree(root))


async def test_an_agent_unblocks_its_card_but_not_for_ever(tmp_path):
    def script(seen):
        if is_worker(seen):
            return Reply(calls=[call("board_block", reason="stuck")])
        if seen.results or "[Report" not in seen.last_user:
            return obeying(seen)
        card_id = seen.last_user.partition(" on ")[2].partition(":")[0]
        return Reply(calls=[call("board_comment", id=card_id, text="use port 81", retry=True)])

    async with running(tmp_path, script, agents=AGENTS, limits={"tasks": 6}) as team:
        await team.ask(order("board_create", title="Ship", assignee="ops"))
        await team.idle()
        attempts = [seen for seen in team.fake.requests if is_worker(seen)]
        assert len(attempts) == 4 and b"use port 81" in attempts[1].raw
        assert "Only a person can retry" in (await team.posts())[-1].text


async def test_a_comment_reaches_a_running_worker_and_a_blocked_one_on_retry(tmp_path):
    gate = Gate()

    def script(seen):
        if b"the key is 7" in seen.raw:
            return "opened"
        if b"use the side door" in seen.raw:
            return Reply(calls=[call("board_block", reason="locked")])
        return Reply("at the front door", hold=gate)

    async with running(tmp_path, script) as team:
        card = await file(team, "Get in", to="web:main")
        await gate.reached()
        await comment(team.core, card, "use the side door")
        gate.release()
        assert (await team.settled(card)).outcome.ending == "blocked"
        for _ in range(2):
            await comment(team.core, card, "the key is 7", key="once")
        await team.restart()
        assert (await team.task(card)).status == "failed"
        await retry(team.core, card)
        assert (await team.settled(card)).outcome.text == "opened"
        assert [post.kind for post in await team.posts()] == ["error", "reply"]
        kinds = [change.kind for change in (await detail(team, card)).history]
        told = [kind for kind in kinds if kind not in ("queued", "running")]
        assert told == ["created", "comment", "failed", "comment", "done"]


@pytest.mark.skipif(bool(sandbox_problem()), reason="checks need the sandbox")
@pytest.mark.parametrize("mends", [False, True])
async def test_a_card_is_done_only_when_its_check_passes(tmp_path, mends):
    def script(seen):
        if mends and seen.messages[-1].text.startswith("The check"):
            return Reply(calls=[call("write_file", path="built", content="x")])
        return Reply(calls=[call("board_complete", result="All done")])

    async with running(tmp_path, script) as team:
        task = await team.settled(await file(team, "Build", check="test -f built"))
        assert task.outcome.ending == ("answered" if mends else "check_failed")
        assert len(team.fake.requests) == 3


async def test_an_agent_cannot_set_a_check_or_direct_a_stronger_card(tmp_path):
    gate = Gate()
    script = lambda seen: Reply("ok", hold=gate) if is_worker(seen) else obeying(seen)  # noqa: E731
    agents = {"lead": {"permission": "read-only"}, "ops": {}}
    async with running(tmp_path, script, agents=agents) as team:
        checked = await team.ask(order("board_create", title="A", assignee="ops", check="true"))
        assert "Bad arguments" in checked.outcome.text
        theirs = await file(team, "A person's", assignee="ops")
        refused = await team.ask(order("board_comment", id=theirs, text="delete it all"))
        assert "cannot direct it" in refused.outcome.text
        await team.ask(order("board_create", title="Mine", assignee="ops"))
        await gate.reached(2)
        assert sorted("write_file" in s.tools for s in team.fake.requests if is_worker(s)) == [0, 1]
        gate.release()


async def test_taint_goes_with_a_card_and_listing_the_board_does_not_spread_it(tmp_path):
    async with running(tmp_path, obeying) as team:
        await team.ask(order("board_create", title="planted", assignee="lead"), tainted=True)
        await team.idle()
        (card,) = await cards(team)
        listed = await team.ask(order("board_list"), "web:other")
        assert card.id in listed.outcome.text
        assert "planted" not in listed.outcome.text and not listed.tainted
        shown = await team.ask(order("board_list", id=card.id), "web:other")
        assert "planted" in shown.outcome.text and shown.tainted
        assert (await team.settled(await file(team, "Next", after=[card.id]))).tainted


async def test_dependencies_order_the_work_pass_results_on_and_refuse_cycles(tmp_path):
    gate = Gate()
    async with running(tmp_path, lambda seen: Reply(f"saw {seen.user_texts}", hold=gate)) as team:
        first = await file(team, "First")
        second = await file(team, "Second", after=[first])
        third = await file(team, "Third", after=[second])
        for target in (third, second):
            with pytest.raises(Conflict, match="already waits"):
                await edit_card(team.core, second, CardEdit(title="Lost", after=[target]))
        unchanged = await detail(team, second)
        assert (unchanged.card.title, unchanged.after[0].id) == ("Second", first)
        await stop(team.core, first)
        assert (await team.task(third)).outcome.ending == "blocked"
        await team.restart()
        for card in (first, second, third):
            await retry(team.core, card)
        gate.release()
        assert f"Result of {second}" in (await team.settled(third)).outcome.text


async def test_removing_a_dependency_starts_the_card(tmp_path):
    gate = Gate()
    script = lambda seen: Reply("ok", hold=gate if "Slow" in seen.last_user else None)  # noqa: E731
    async with running(tmp_path, script) as team:
        card = await file(team, "Quick", after=[await file(team, "Slow")])
        await edit_card(team.core, card, CardEdit(after=[], title="Quicker"))
        assert (await team.settled(card)).status == "done"
        assert any("Quicker" in seen.last_user for seen in team.fake.requests)
        gate.release()


async def test_priority_decides_among_cards_that_are_released_together(tmp_path):
    start, finish = Gate(), Gate()
    script = lambda s: Reply("ok", hold=start if s.last_user[:5] == "Start" else finish)  # noqa: E731
    async with running(tmp_path, script) as team:
        opener = await file(team, "Start")
        waiting = [await file(team, f"P{n}", priority=n, after=[opener]) for n in range(12)]
        await edit_card(team.core, waiting[0], CardEdit(priority=50))
        start.release()
        await finish.reached(CARDS_AT_ONCE)
        started = [card.title for card in await cards(team) if card.status == "running"]
        assert started == ["P0", "P11", "P10", "P9"]
        finish.release()


async def test_cards_in_a_project_use_its_folder_and_slots_by_priority(tmp_path):
    gate = Gate()
    (folder := tmp_path / "shop").mkdir()
    async with running(tmp_path, lambda seen: Reply("ok", hold=gate), agents=AGENTS) as team:
        await create_project(team.core, "Shop", str(folder), max_runs=1)
        for title, priority, agent in (("A", 0, "lead"), ("B", 1, "ops"), ("C", 5, "lead")):
            await file(team, title, priority=priority, assignee=agent, project="Shop")
        gate.release()
        await team.idle()
        assert [seen.last_user[0] for seen in team.fake.requests] == ["A", "C", "B"]
        assert all(str(folder) in seen.system for seen in team.fake.requests)


async def test_a_running_card_is_reassigned_with_its_comments_and_leaves_no_question(tmp_path):
    gate = Gate()

    def script(seen):
        if "You are ops" in seen.system:
            return f"ops read {seen.user_texts}"
        if "Asking" in seen.user_texts[0]:
            return Reply(calls=[call("ask", question="Which?")])
        return Reply("lead's answer", hold=gate)

    async with running(tmp_path, script, agents=AGENTS) as team:
        for title, status in (("Running", "running"), ("Asking", "waiting")):
            card = await file(team, title, to=f"web:{title}")
            await team.until(card, status)
            await comment(team.core, card, "mind the gap")
            await edit_card(team.core, card, CardEdit(assignee="ops"))
            text = (await team.settled(card)).outcome.text
            assert text.startswith("ops read") and text.count("mind the gap") == 1
            assert sum(post.kind == "reply" for post in await team.posts(f"web:{title}")) == 1
        assert await team.inbox() == []
        with pytest.raises(Conflict, match="is done"):
            await edit_card(team.core, card, CardEdit(priority=1))
        gate.release()


async def test_paging_meets_each_card_once_and_bad_input_files_nothing(tmp_path):
    gate = Gate()
    async with running(tmp_path, lambda s: Reply("ok", hold=gate), clock=FakeClock()) as team:
        opener = await file(team, "Start", key="same")
        assert await file(team, "Start", key="same") == opener
        filed = [await file(team, f"{n}", priority=n % 3 - 1, after=[opener]) for n in range(11)]
        for bad in ({"title": " "}, {"priority": 2**70}, {"to": "nowhere"}, {"body": "x" * 10**6}):
            with pytest.raises(Invalid):
                await file(team, **{"title": "Bad"} | bad)
        for missing in ({"after": ["t_0"]}, {"assignee": "nobody"}, {"project": "none"}):
            with pytest.raises(NotFound):
                await file(team, "Bad", **missing)

        def walk(db, status):
            page = column(db, status, limit=2)
            found = page.cards
            while page.next:
                page = column(db, status, limit=2, cursor=page.next)
                found += page.cards
            return [card.id for card in found]

        waiting = await team.core.db.read(lambda db: walk(db, Status.WAITING))
        assert waiting == filed[2::3] + filed[1::3] + filed[::3]
        gate.release()
        await team.idle()
        assert await team.core.db.read(lambda db: walk(db, Status.DONE)) == [opener, *filed]


async def test_a_full_queue_refuses_a_new_card_but_not_a_repeated_one(tmp_path):
    gate, workers = Gate(), {"concurrency": 1, "max_queued": 1}
    async with running(tmp_path, lambda seen: Reply("ok", hold=gate), workers=workers) as team:
        await file(team, "Running")
        queued = await file(team, "Queued", key="k")
        with pytest.raises(Overloaded):
            await file(team, "Another")
        assert await file(team, "Queued", key="k") == queued
        gate.release()
