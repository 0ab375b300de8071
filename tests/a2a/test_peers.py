import asyncio

import pytest
from a2a import types as a2a
from aiohttp import web

from coterie.actions import control
from coterie.actions.approvals import answer, decide
from coterie.actions.board import NewCard, comment, create_card
from coterie.actions.card_edits import CardEdit, edit_card
from coterie.app import doctor
from coterie.config.edit import Secret, Set, edit
from coterie.domain.tasks import Outcome, Reason
from coterie.protocols.a2a.remote import Remote
from coterie.protocols.a2a.visit import Visit
from coterie.queries.a2a import MAX_HOPS
from coterie.tasks.rows import select_tasks
from tests.fakes.a2a_agent import remote_agent
from tests.fakes.provider import Gate, HttpError, Reply, call
from tests.support.a2a import join
from tests.support.clock import FakeClock
from tests.support.projects import Room, hand
from tests.support.sites import serving
from tests.support.team import eventually

WITH_A2A = {"lead": {"toolsets": ["a2a"], "permission": "full"}}
LOOPBACK = {"allow_private": ["127.0.0.1"], "allow_hosts": ["127.0.0.1"]}


def using(tool, **arguments):
    return lambda seen: seen.results[0] if seen.results else Reply(calls=[call(tool, **arguments)])


DELEGATES = using("delegate", task="Count", agent="lab")


async def tasks(team, where):
    return await team.core.db.read(lambda db: select_tasks(db, f"{where} ORDER BY seq"))


async def steers(team):
    sql = "SELECT text FROM messages WHERE kind = 'steer'"
    return await team.core.db.read(lambda db: db.column(sql))


async def waiting_on_peer(team):
    return (await eventually(lambda: tasks(team, f"waiting_on = '{Reason.PEER}'")))[0]


@pytest.fixture
def pair(start):
    async def pair(ours, theirs, **config):
        home, lab = await start(ours, **config), await start(theirs)
        await join(home, lab)
        return home, lab

    return pair


async def test_delegating_sends_only_the_brief_and_the_answer_taints(pair):
    home, lab = await pair(DELEGATES, lambda seen: "42")
    task = await home.ask("A private request")
    assert (task.outcome.text, task.tainted) == ("42", True)
    assert [each.brief for each in await tasks(lab, "1 = 1")] == ["Count"]
    assert "lab: (remote)" in home.fake.requests[0].raw.decode()


async def test_a_handoff_shows_in_the_thread_which_the_peer_does_not_see(pair):
    home, lab = await pair(
        lambda seen: "Done" if seen.results else hand("lab"), lambda s: f"{len(s.user_texts)} heard"
    )
    await edit(home.core.settings, Set(("network", "allow_hosts"), ["127.0.0.1"]))
    room = await Room.open(home)
    await room.ask("@lead A private request")
    await room.ask("And again")
    replies = [(each.author, each.text) for each in await room.messages("reply")]
    assert replies[::2] == [("peer:lab", "1 heard"), ("peer:lab", "2 heard")]
    assert "private" not in lab.fake.requests[-1].raw.decode()
    assert (await home.http.get(f"/threads/{room.thread}")).status_code == 200


async def test_a_card_takes_the_results_it_waited_for_and_later_comments(pair):
    gate = Gate()
    home, lab = await pair(
        lambda seen: "The figures", lambda s: Reply(f"Draft {len(s.user_texts)}", hold=gate)
    )
    first = await create_card(home.core, NewCard(title="Gather"))
    card = await create_card(home.core, NewCard(title="Write", assignee="lab", after=[first.id]))
    await gate.reached()
    await comment(home.core, card.id, "Shorter")
    await eventually(lambda: steers(lab))
    gate.release()
    assert (await home.settled(card.id)).outcome.text == "Draft 2"
    (only,) = await tasks(lab, "1 = 1")
    assert "The figures" in only.brief and "Shorter" in lab.fake.requests[-1].last_user


async def test_steering_that_comes_too_late_for_a_coterie_starts_its_next_task(pair, monkeypatch):
    gate, send = Gate(), Remote.send
    home, lab = await pair(lambda s: "ok", lambda s: Reply(f"Draft {len(s.user_texts)}", hold=gate))

    async def slowly(remote, message):
        if message.task_id:
            gate.release()
            await lab.settled(message.task_id)
        return await send(remote, message)

    monkeypatch.setattr(Remote, "send", slowly)
    card = await create_card(home.core, NewCard(title="Write", assignee="lab"))
    await gate.reached()
    await comment(home.core, card.id, "Shorter")
    assert (await home.settled(card.id)).outcome.text == "Draft 2"
    _, second = await tasks(lab, "1 = 1")
    assert second.brief.endswith("Shorter") and not await steers(lab)


async def test_another_kind_of_agent_is_steered_once_it_has_finished(start):
    go = asyncio.Event()

    async def script(text, updater):
        await updater.start_work()
        await go.wait()
        await updater.complete(updater.new_agent_message([a2a.Part(text=f"Did {text}")]))

    async with remote_agent(script) as agent:
        home = await start(a2a={"peers": {"lab": {"url": agent.url}}})
        card = await create_card(home.core, NewCard(title="Write", assignee="lab"))
        await waiting_on_peer(home)
        await comment(home.core, card.id, "Shorter")
        epoch = (await home.task(card.id)).epoch
        await eventually(lambda: tasks(home, f"epoch > {epoch} AND status = 'waiting'"))
        assert len(agent.heard) == 1
        go.set()
        assert (await home.settled(card.id)).outcome.text.endswith("Shorter")


async def test_a_coteries_json_answer_arrives_as_it_was_written(pair):
    written = '{"z": 1.0,\n "a": []}'
    home, _ = await pair(DELEGATES, lambda seen: written)
    assert (await home.ask("Go")).outcome.text == written


async def test_doctor_tries_each_peer_and_its_token(pair):
    async def found(check):
        return [(f.verdict, f.text) async for f in doctor.examine(home.core.settings, [check])]

    home, lab = await pair(DELEGATES, lambda seen: "42")
    assert await found(doctor.peers) == [("ok", "lab answered, as Coterie.")]
    await edit(home.core.settings, Secret("LAB_TOKEN", "not-the-right-token"))
    ((verdict, text),) = await found(doctor.peers)
    assert verdict == "problem" and "HTTP 401" in text
    await lab.stop()
    assert "Cannot connect to lab" in (await found(doctor.peers))[0][1]
    await edit(home.core.settings, Set(("a2a", "peers", "lab", "token_env"), "UNSET_TOKEN"))
    assert "UNSET_TOKEN is not set" in (await found(doctor.keys))[-1][1]
    assert not lab.fake.requests


async def test_an_agent_files_a_card_for_a_peer(pair):
    def script(seen):
        filing = using("board_create", title="Count", assignee="lab")
        return seen.last_user if seen.last_user.startswith("[Report") else filing(seen)

    home, _ = await pair(script, lambda seen: "42")
    await home.ask("Go")
    (report,) = await eventually(lambda: tasks(home, "kind = 'follow-up' AND status = 'done'"))
    assert "42" in report.outcome.text and report.tainted


async def test_waiting_holds_no_slot_and_a_stop_reaches_a_peer_that_was_down(pair):
    gate = Gate()
    home, lab = await pair(
        lambda seen: "Hello" if seen.last_user.startswith("Hi") else DELEGATES(seen),
        lambda seen: Reply("42", hold=gate),
        workers={"concurrency": 1},
    )
    task_id = await home.say("Go")
    await waiting_on_peer(home)
    assert (await home.ask("Hi", "web:other")).outcome.text == "Hello"
    await lab.stop()
    await control.stop(home.core, task_id)
    await home.restart()
    await lab.start()
    await eventually(lambda: tasks(lab, "status = 'cancelled'"))
    gate.release()


async def test_reassigning_a_card_cancels_it_at_the_peer(pair):
    gate = Gate()
    home, lab = await pair(lambda seen: "Mine", lambda seen: Reply("Theirs", hold=gate))
    card = await create_card(home.core, NewCard(title="Write", assignee="lab"))
    await gate.reached()
    await edit_card(home.core, card.id, CardEdit(assignee="lead"))
    assert (await home.settled(card.id)).outcome.text == "Mine"
    await eventually(lambda: tasks(lab, "status = 'cancelled'"))
    gate.release()


async def test_a_peers_question_goes_to_our_person(pair):
    home, _ = await pair(DELEGATES, using("ask", question="Count what?"))
    task_id = await home.say("Go")
    (question,) = await eventually(home.inbox)
    assert (question.text, question.asker, question.tainted) == ("Count what?", "peer:lab", True)
    await home.restart()
    await answer(home.core, question.id, "Sheep")
    assert (await home.settled(task_id)).outcome.text == "Sheep"
    alone = await home.ask("Go", "web:other", can_answer=False)
    assert "nobody here can answer it: Count what?" in alone.outcome.text


async def test_a_failure_is_told_and_a_retry_asks_again(pair):
    home, lab = await pair(lambda seen: "ok", lambda seen: HttpError(400, "No such model"))
    card = await create_card(home.core, NewCard(title="Write", assignee="lab"))
    assert "No such model" in (await home.settled(card.id)).outcome.error
    lab.fake.script = lambda seen: "Written"
    await control.retry(home.core, card.id)
    assert (await home.settled(card.id)).outcome.text == "Written"


@pytest.mark.parametrize(("permission", "tainted"), [("ask", False), ("full", True)])
async def test_text_goes_out_only_with_leave(pair, permission, tainted):
    home, lab = await pair(DELEGATES, lambda s: "42", agents={"lead": {"permission": permission}})
    for approve, told in ((False, "Nothing was sent"), (True, "42")):
        task_id = await home.say("Go", tainted=tainted)
        (approval,) = await eventually(home.inbox)
        assert "Count" in approval.text and not await tasks(lab, "1 = 1")
        await decide(home.core, approval.id, approve)
        assert told in (await home.settled(task_id)).outcome.text


@pytest.mark.parametrize(
    ("lead", "told"),
    [({"permission": "read-only"}, "read-only"), ({"delegates_to": []}, "delegates_to")],
)
async def test_some_agents_may_not_ask_a_peer(pair, lead, told):
    home, lab = await pair(DELEGATES, lambda seen: "42", agents={"lead": lead})
    assert told in (await home.ask("Go")).outcome.text
    assert not await tasks(lab, "1 = 1")


async def test_two_servers_cannot_loop(start):
    one, two = [await start(DELEGATES, network=LOOPBACK) for _ in range(2)]
    await join(one, two)
    await join(two, one)
    assert "which is the limit" in (await one.ask("Go")).outcome.text
    assert sum([len(await tasks(each, "kind = 'a2a'")) for each in (one, two)]) == MAX_HOPS


async def test_a_wrong_token_or_agent_fails_at_once(pair):
    home, lab = await pair(DELEGATES, lambda seen: "42")
    await edit(home.core.settings, Secret("LAB_TOKEN", "not-the-right-token"))
    assert "HTTP 401. Check its token_env" in (await home.ask("Go")).outcome.text
    await edit(home.core.settings, Set(("a2a", "peers", "lab", "url"), f"{lab.url}/a2a/typo"))
    assert "no agent card" in (await home.ask("Go", "web:other")).outcome.text


async def test_a_peer_that_stays_down_is_given_up_on(pair):
    clock = FakeClock()
    home, lab = await pair(DELEGATES, lambda seen: "42", clock=clock)
    await lab.stop()
    task_id = await home.say("Go")
    assert "cannot be reached" in (await waiting_on_peer(home)).waiting_detail
    clock.advance(301)
    assert "Cannot connect to lab" in (await home.settled(task_id)).outcome.text


@pytest.mark.parametrize("version", ["1.0", "0.3"])
@pytest.mark.parametrize("binding", ["JSONRPC", "HTTP+JSON"])
async def test_an_agent_on_the_sdks_own_server(start, version, binding):
    async def script(text, updater):
        if text == "Count":
            return await updater.requires_input(updater.new_agent_message([a2a.Part(text="What?")]))
        await asyncio.sleep(0.05)
        await updater.add_artifact([a2a.Part(text="4"), a2a.Part(text=f"2 {text}")])
        return await updater.complete()

    async with remote_agent(script, version, binding) as agent:
        home = await start(DELEGATES, a2a={"peers": {"lab": {"url": agent.url}}})
        task_id = await home.say("Go")
        await answer(home.core, (await eventually(home.inbox))[0].id, "sheep")
        assert (await home.settled(task_id)).outcome.text == "42 sheep"
        assert agent.heard == ["Count", "sheep"]


async def test_an_unconfirmed_message_is_not_repeated_to_another_kind_of_agent(start):
    async with remote_agent() as agent:
        agent.drop_replies = True
        home = await start(DELEGATES, a2a={"peers": {"lab": {"url": agent.url}}})
        assert "Outcome unknown" in (await home.ask("Go")).outcome.text
        assert agent.heard == ["Count"]


async def test_the_toolset_reaches_an_agent_by_url(start):
    async with remote_agent() as agent:
        home = await start(using("a2a_discover", agent=agent.url), agents=WITH_A2A)
        assert "private address" in (await home.ask("Go")).outcome.text
        home.fake.script = using("a2a_send", agent=agent.url, message="Hi")
        assert "private address" in (await home.ask("Go", "web:b")).outcome.text
        assert not agent.heard

        await edit(home.core.settings, Set(("network",), LOOPBACK))
        assert (await home.ask("Go", "web:c")).outcome.text == "Re: Hi"
        home.fake.script = using("a2a_discover", agent=agent.url)
        found = await home.ask("Go", "web:d")
        assert (found.outcome.text, found.tainted) == ("Abacus: Does sums\n- Add: Adds up", True)


async def test_an_agent_that_is_not_configured_needs_approval(start):
    async with remote_agent() as agent:
        script = using("a2a_send", agent=agent.url, message="Hi")
        home = await start(script, agents={"lead": {"toolsets": ["a2a"]}}, network=LOOPBACK)
        assert "needs approval" in (await home.ask("Go", can_answer=False)).outcome.text
        assert not agent.heard


async def test_a_message_whose_reply_was_lost_starts_one_task_at_a_coterie(pair):
    home, lab = await pair(DELEGATES, lambda seen: "42")
    posts = []

    async def gateway(request):
        body = await request.read()
        headers = {k: v for k, v in request.headers.items() if k.lower() != "content-length"}
        reply = await lab.http.request(request.method, request.path, content=body, headers=headers)
        posts.extend([body] * (b"SendMessage" in body))
        lost = b"SendMessage" in body and len(posts) == 1
        return web.Response(status=504 if lost else reply.status_code, body=reply.content)

    async with serving({"/a2a": gateway, "/a2a/.well-known/agent-card.json": gateway}) as site:
        await edit(home.core.settings, Set(("a2a", "peers", "lab", "url"), site.url("/a2a")))
        assert (await home.ask("Go")).outcome.text == "42"
    assert (len(posts), len(await tasks(lab, "1 = 1"))) == (2, 1)


async def test_a_stop_during_the_send_still_cancels(start):
    arrived, go_on = asyncio.Event(), asyncio.Event()

    async def script(text, updater):
        await updater.start_work()
        await asyncio.Event().wait()

    async def hold():
        arrived.set()
        await go_on.wait()

    async with remote_agent(script) as agent:
        agent.before_reply = hold
        home = await start(DELEGATES, a2a={"peers": {"lab": {"url": agent.url}}})
        task_id = await home.say("Go")
        await arrived.wait()
        await control.stop(home.core, task_id)
        await eventually(lambda: not home.app.worker.running)
        go_on.set()
        await eventually(lambda: agent.cancelled)


async def test_a_run_lost_just_after_the_answer_keeps_its_files_and_needs_no_peer(
    start, monkeypatch
):
    async def script(text, updater):
        chart = a2a.Part(raw=b"PNG", filename="chart.png", media_type="image/png")
        await updater.add_artifact([a2a.Part(text="42"), chart])
        await updater.complete()

    async def until_answered(visit):
        result = await run(visit)
        if isinstance(result, Outcome):
            await visit._journal.sync()
            answered.set()
            await asyncio.Event().wait()
        return result

    run, answered = Visit.run, asyncio.Event()
    with monkeypatch.context() as patch:
        patch.setattr(Visit, "run", until_answered)
        async with remote_agent(script) as agent:
            home = await start(a2a={"peers": {"lab": {"url": agent.url}}})
            card = await create_card(home.core, NewCard(title="Count", assignee="lab"))
            await answered.wait()
            await home.stop()
    await home.start()
    outcome = (await home.settled(card.id)).outcome
    assert outcome.text.startswith("42") and [file.name for file in outcome.files] == ["chart.png"]
