"""One budget covers a request and all that descends from it."""

import pytest

from coterie.actions.approvals import decide
from coterie.actions.control import retry, stop
from coterie.config.edit import Set, edit
from coterie.domain.events import Live
from coterie.domain.settings import Limits
from coterie.domain.tasks import Request, Spec
from coterie.queries.usage import spent_by, spent_on_request
from coterie.tasks.budget import admit
from coterie.tasks.opening import open_task
from tests.engine.scripts import answer_to, crash, delegate, kinds, one_item, play, value
from tests.fakes.provider import Gate, Reply, call
from tests.support.clock import FakeClock
from tests.support.team import eventually

PRICED = {"m": {"input_price": 10, "output_price": 50, "max_output": 1000}}
LIMITS = {"tasks": 6, "tokens": 40_000, "usd": 0.5}


def insatiable(seen):
    """A lead that always delegates to eight, who each use all the output that they are given."""
    usage = (seen.tokens, min(seen.max_tokens or 1000, 1000))
    if "You are a sub-agent" in seen.system:
        return Reply("done", usage=usage)
    return Reply(calls=[delegate(f"{len(seen.messages)}.{n}") for n in range(8)], usage=usage)


async def used(team, task_id, limit):
    spent = await team.core.db.read(lambda db: spent_on_request(db, task_id))
    tasks = [task for task in await team.tree(task_id) if task.kind != "approval"]
    return {"tasks": len(tasks), "tokens": spent.tokens, "usd": spent.usd}[limit]


async def start_limited(start, limit):
    models = PRICED if limit == "usd" else {"m": {"max_output": 1000}}
    limits = {limit: LIMITS[limit]}
    return await start(insatiable, models=models, limits=limits, subagents={"max_parallel": 8})


@pytest.mark.parametrize("limit", LIMITS)
async def test_at_a_limit_the_person_is_told_once_and_can_raise_it_or_stop(start, limit):
    team = await start_limited(start, limit)
    task_id = await team.say("Go")
    for times in (1, 2):
        await one_item(team)
        await team.idle()
        await crash(team)
        item = await one_item(team)
        assert f"limits.{limit}" in item.text
        assert LIMITS[limit] * (times - 0.5) < await used(team, task_id, limit)
        assert await used(team, task_id, limit) <= LIMITS[limit] * times
        assert (await kinds(team)).count("approval") == times
        await decide(team.core, item.id, approve=times == 1)
    assert (await team.settled(task_id)).status == "cancelled"
    assert all(task.status.settled for task in await team.tree(task_id))


@pytest.mark.parametrize("limit", LIMITS)
async def test_a_caller_that_cannot_be_asked_gets_an_error_naming_the_limit(start, limit):
    team = await start_limited(start, limit)
    task = await team.ask("Go", can_answer=False)
    assert task.outcome.ending == "limit" and f"limits.{limit}" in task.outcome.error
    assert await used(team, task.id, limit) <= LIMITS[limit]
    assert all(task.status.settled for task in await team.tree(task.id))
    assert await kinds(team) == ["message", "error"]


async def test_a_limit_raised_in_the_config_lets_a_retry_finish(start):
    team = await start(limits={"tokens": 100})
    task = await team.ask("Go", can_answer=False)
    assert task.outcome.ending == "limit" and not team.fake.requests
    await edit(team.core.settings, Set(("limits", "tokens"), 100_000))
    await retry(team.core, task.id)
    assert (await team.settled(task.id)).status == "done"


@pytest.mark.parametrize("can_answer", [True, False])
async def test_endless_background_work_stops_at_the_default_limits(start, can_answer):
    again = [delegate("Child", background=True), "[SILENT]"]
    team = await start(play({"Go": again, "[Report": again, "Child": ["done"]}))
    task_id = await team.say("Go", can_answer=can_answer)
    await eventually(lambda: value(team, "SELECT count(*) > 1 FROM messages"))
    await team.idle()
    (notice,) = (await team.posts())[1:]
    assert "limits.tasks (100)" in notice.text
    assert await used(team, task_id, "tasks") in (100, 101)


async def test_depth_counts_nested_tasks_and_no_others(start):
    team = await start()

    def descend(tx):
        nested = Request(to="person:owner", brief="?", kind="any", spec=Spec(agent="lead"))
        task = open_task(tx, "0", nested, "lead")
        while not (breach := admit(tx, task, nested, Limits())):
            task = open_task(tx, task.id, nested, "lead", task)
        question = Request(to="person:owner", brief="?", kind="question", nested=False)
        return task.depth, breach.limit, admit(tx, task, question, Limits())

    assert await team.core.engine.write(descend) == (6, "depth", None)


async def test_approvals_do_not_count_as_tasks(start):
    script = play({"Go": [[call("write_file", path=str(n), content="") for n in range(3)]]})
    team = await start(script, agents={"lead": {"permission": "ask"}}, limits={"tasks": 1})
    task_id = await team.say("Go")
    await team.until(task_id, "waiting")
    for item in await team.inbox():
        await decide(team.core, item.id, True)
    assert (await team.settled(task_id)).status == "done"
    assert len(list(team.workspace.iterdir())) == 3


async def test_a_call_that_a_stop_cuts_short_is_counted(start):
    team = await start(lambda seen: Reply("A long answer", hold_end=Gate()))
    with team.core.feed.subscribe(None) as news:
        task_id = await team.say("Go")
        while not isinstance(await news.get(), Live):
            pass
    await stop(team.core, task_id)
    await eventually(lambda: not team.app.worker.running)
    assert (await team.tree(task_id))[0].usage.calls == 1


async def test_silent_reports_and_errors_start_nothing(start):
    script = play({"Go": [delegate("Child", background=True), "[SILENT]"], "Child": ["[SILENT]"]})
    team = await start(script)
    task = await team.ask("Go")
    await team.idle()
    assert len(await team.tree(task.id)) == 2
    assert await kinds(team) == ["message"]


@pytest.mark.parametrize("cap", [{"daily_tokens": 10_000}, {"daily_usd": 0.1}], ids=str)
async def test_a_daily_cap_pauses_one_agent_until_midnight_and_says_so(start, cap):
    clock = FakeClock()
    team = await start(
        lambda seen: Reply("ok", usage=(9_900, 10)),
        agents={"lead": cap, "other": {}},
        models=PRICED,
        clock=clock,
        timezone="UTC",
    )
    await answer_to(team, "One")
    task_id = await team.say("Two")
    assert (await team.until(task_id, "waiting")).waiting_on == "budget"
    assert "daily cap" in (await team.posts())[-1].text
    await answer_to(team, "Three", address="web:other", agent="other")
    clock.advance(86_400 - clock.time % 86_400)
    assert (await team.settled(task_id)).status == "done"
    by_agent = await team.core.db.scan(lambda db: spent_by(db, "agent", 0))
    assert {name: spent.usd for name, spent in by_agent.items()} == pytest.approx(
        {"lead": 0.199, "other": 0.0995}
    )


@pytest.mark.parametrize("cap", [{"daily_tokens": 10_000}, {"daily_usd": 0.4}], ids=str)
async def test_one_long_reply_cannot_pass_a_daily_cap(start, cap):
    team = await start(
        lambda seen: Reply("ok", usage=(seen.tokens, seen.max_tokens or 50_000)),
        agents={"lead": cap},
        models={"m": PRICED["m"] | {"max_output": 50_000}},
    )
    task = await team.ask("One")
    spent = await team.core.db.read(lambda db: spent_on_request(db, task.id))
    share = spent.tokens / 10_000 if "daily_tokens" in cap else spent.usd / 0.4
    assert 0.8 < share <= 1
