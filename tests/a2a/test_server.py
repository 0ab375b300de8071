import json
import subprocess
import sys

import httpx2
import pytest
from a2a import types as a2a
from a2a.utils import errors
from aiohttp import web
from google.protobuf.json_format import MessageToDict

from coterie.actions.access import revoke_token
from coterie.actions.approvals import decide
from coterie.config.edit import Set, edit
from coterie.domain.errors import Unavailable
from coterie.protocols.a2a import webhooks
from coterie.protocols.a2a.parts import HOPS_KEY, STEER_KEY, data_part
from tests.fakes.provider import Gate, HttpError, Reply, call, in_order
from tests.support.a2a import State, answer_of, message, token_for
from tests.support.clock import FakeClock
from tests.support.projects import who
from tests.support.server import bearer
from tests.support.sites import serving
from tests.support.team import eventually

DIALECTS = pytest.mark.parametrize(
    "dialect", [(v, b) for v in ("1.0", "0.3") for b in ("JSONRPC", "HTTP+JSON")], ids="-".join
)
LOOPBACK = {"allow_private": ["127.0.0.1"]}


def asks(seen):
    if seen.results:
        return f"Painted {seen.results[0]}"
    return Reply(calls=[call("ask", question="Which colour?", options=["red", "blue"])])


def assembled(events):
    """The artifacts as a client puts them together."""
    texts = {}
    for update in (each.artifact_update for each in events if each.HasField("artifact_update")):
        before = texts[update.artifact.artifact_id] if update.append else ""
        texts[update.artifact.artifact_id] = before + update.artifact.parts[0].text
    return list(texts.values())


@DIALECTS
async def test_the_official_client_asks_answers_and_cancels(start, visit, dialect):
    team = await start(asks)
    guest = await visit(team, *dialect)
    task = await guest.send("Paint it")
    assert task.status.state == State.TASK_STATE_INPUT_REQUIRED
    assert task.status.message.parts[0].text == "Which colour?\n- red\n- blue"
    done = await guest.send(message("blue", task_id=task.id))
    assert (done.id, done.status.state) == (task.id, State.TASK_STATE_COMPLETED)
    assert answer_of(await guest.get(task.id)) == ["Painted blue"]
    assert [said.parts[0].text for said in done.history] == ["Paint it", "Which colour?", "blue"]
    assert (await team.task(task.id)).tainted

    other = await guest.send("Paint another")
    assert (await guest.cancel(other.id)).status.state == State.TASK_STATE_CANCELED
    assert await team.inbox() == []


@DIALECTS
async def test_streams_and_resubscribes(start, visit, dialect):
    gate = Gate()
    remark = Reply("Let me look.", calls=[call("glob", pattern="*")])
    team = await start(in_order(remark, Reply("The whole answer", hold_end=gate)))
    guest, events = await visit(team, *dialect), []
    first = guest.stream("Go")
    while assembled(events) != ["The whole answer"]:
        events.append(await anext(first))
    second = guest.subscribe(events[0].task.id)
    assert (await anext(second)).task.status.state == State.TASK_STATE_WORKING
    gate.release()
    for seen in ([*events, *[each async for each in first]], [each async for each in second]):
        assert assembled(seen) == ["The whole answer"]
        assert seen[-1].status_update.status.state == State.TASK_STATE_COMPLETED


async def test_a_repeated_message_finds_its_task_after_a_restart(start, visit):
    gate = Gate()
    team = await start(lambda seen: Reply("Once", hold=gate))
    guest, sent = await visit(team), message("Go")
    task = await guest.send(sent, return_immediately=True)
    await gate.reached()
    await team.restart()
    gate.release()
    again = await guest.send(sent)
    assert (again.id, answer_of(again)) == (task.id, ["Once"])
    assert (await guest.list()).total_size == 1
    with pytest.raises(errors.InvalidParamsError, match="another message"):
        await guest.send(message("Other", message_id=sent.message_id))


async def test_callers_share_nothing(start, visit):
    team = await start(lambda seen: f"{len(seen.user_texts)} heard")
    ann, bob = await visit(team, name="ann"), await visit(team, name="bob")
    same = message("Hi", message_id="1", context_id="c")
    hers = await ann.send(same)
    assert answer_of(await ann.send(message("More", context_id="c"))) == ["2 heard"]
    his = await bob.send(same)
    assert his.id != hers.id and answer_of(his) == ["1 heard"]
    assert [task.id for task in (await bob.list()).tasks] == [his.id]
    hook = a2a.TaskPushNotificationConfig(task_id=hers.id, url=team.url)
    for attempt in (
        bob.get(hers.id),
        bob.cancel(hers.id),
        bob.send(message("Hi", task_id=hers.id)),
        anext(bob.subscribe(hers.id)),
        bob.client.create_task_push_notification_config(hook),
    ):
        with pytest.raises(errors.TaskNotFoundError):
            await attempt


async def test_cards_are_public_and_tokens_reach_only_their_agents(start, visit):
    team = await start(who, agents={"lead": {}, "scout": {"description": "Looks"}, "clerk": {}})
    guest = await visit(team, agents=["scout", "clerk"])
    assert [skill.id for skill in guest.card.skills] == ["lead", "scout", "clerk"]
    own = await guest.client.get_extended_agent_card(a2a.GetExtendedAgentCardRequest())
    assert [skill.id for skill in own.skills] == ["scout", "clerk"]
    assert answer_of(await guest.send("Who?")) == ["scout"]
    assert answer_of(await guest.send(message("Who?", metadata={"agent": "clerk"}))) == ["clerk"]
    with pytest.raises(errors.InvalidParamsError, match="lead"):
        await guest.send(message("Who?", metadata={"agent": "lead"}))
    direct = await visit(team, "1.0", "HTTP+JSON", name="b", agents=["scout"], path="/a2a/scout")
    assert (direct.card.description, answer_of(await direct.send("Who?"))) == ("Looks", ["scout"])
    token = bearer(await token_for(team, "c", "scout"))
    async with httpx2.AsyncClient(base_url=team.url) as anyone:
        assert (await anyone.get("/.well-known/agent-card.json")).json()["url"].endswith("/a2a")
        assert (await anyone.post("/a2a", json={})).status_code == 401
        assert (await anyone.post("/a2a/lead", json={}, headers=token)).status_code == 403


async def test_a_caller_cannot_approve(start, visit):
    write = Reply(calls=[call("write_file", path="a.txt", content="x")])
    team = await start(in_order(write, "Done"), agents={"lead": {"permission": "ask"}})
    guest = await visit(team)
    task = await guest.send("Write it", return_immediately=True)
    (approval,) = await eventually(team.inbox)
    waiting = await guest.send(message("approve", task_id=task.id), return_immediately=True)
    assert waiting.status.state == State.TASK_STATE_WORKING
    assert "owner's approval" in waiting.status.message.parts[0].text
    with pytest.raises(errors.TaskNotFoundError):
        await guest.send(message("approve", task_id=approval.id))
    assert await team.inbox() == [approval] and not (team.workspace / "a.txt").exists()
    await decide(team.core, approval.id, True)
    await team.settled(task.id)
    assert (team.workspace / "a.txt").exists()


async def test_a_task_lasts_until_its_background_work_is_reported(start, visit):
    def script(seen):
        if seen.last_user.startswith("[Report"):
            return "It is 42"
        if seen.last_user.startswith("Count"):
            return "42"
        return "Started" if seen.results else Reply(calls=[later])

    later = call("delegate", task="Count", background=True)
    task = await (await visit(await start(script))).send("How many?")
    assert answer_of(task) == ["Started", "It is 42"]


async def test_a_failure_is_told_and_an_ended_task_stays_ended(start, visit):
    guest = await visit(await start(lambda seen: HttpError(400, "No such model")))
    task = await guest.send("Go")
    assert task.status.state == State.TASK_STATE_FAILED
    assert "No such model" in task.status.message.parts[0].text
    with pytest.raises(errors.UnsupportedOperationError):
        await guest.send(message("More", task_id=task.id))
    with pytest.raises(errors.TaskNotCancelableError):
        await guest.cancel(task.id)


async def test_parts_reach_the_model_and_commands_are_only_text(start, visit):
    team = await start()
    guest = await visit(team)
    data = a2a.Part(data={"struct_value": {"id": 42}})
    notes = a2a.Part(raw=b"In the file", filename="n.md", media_type="text/markdown")
    await guest.send(message("Read", data, notes))
    assert all(text in team.fake.requests[0].last_user for text in ('{"id": 42}', "In the file"))
    assert answer_of(await guest.send("/agents")) == ["ok"]
    with pytest.raises(errors.ContentTypeNotSupportedError):
        await guest.send(message("Hear", a2a.Part(raw=b"x", media_type="audio/wav")))
    with pytest.raises(errors.InvalidParamsError, match="empty"):
        await guest.send(" ")


async def test_lists_in_pages(start, visit):
    guest = await visit(await start())
    ids = [(await guest.send(message("Hi", context_id=f"c{n % 2}"))).id for n in range(5)]
    found, token = [], ""
    for _ in range(3):
        page = await guest.list(page_size=2, page_token=token)
        found, token = found + [task.id for task in page.tasks], page.next_page_token
    assert (found, token) == (ids[::-1], "")
    assert (await guest.list(context_id="c1")).total_size == 2
    assert (await guest.list(status=State.TASK_STATE_WORKING)).total_size == 0
    with pytest.raises(errors.InvalidParamsError):
        await guest.list(page_token="nonsense")


async def test_revoking_a_token_ends_its_stream(start, visit):
    gate = Gate()
    team = await start(lambda seen: Reply("Private", hold=gate))
    stream = (await visit(team)).stream("Go")
    await anext(stream)
    await team.core.db.write(lambda tx: revoke_token(tx, "guest"))
    gate.release()
    assert assembled([each async for each in stream]) == []


async def test_a_revoked_tokens_webhook_hears_nothing_once_the_name_is_used_again(start, visit):
    gate, heard = Gate(), {"/leaked": [], "/new": []}

    async def hook(request):
        heard[request.path].append(await request.text())
        return web.Response()

    async def nothing_is_owed():
        sql = "SELECT 1 FROM a2a_webhooks WHERE due_at IS NOT NULL"
        return not await team.core.db.read(lambda db: db.row(sql))

    team = await start(lambda seen: Reply("Private", hold=gate), network=LOOPBACK)
    async with serving(dict.fromkeys(heard, hook)) as site:
        leaked = {"url": site.url("/leaked")}
        guest = await visit(team)
        task = await guest.send("Go", return_immediately=True, task_push_notification_config=leaked)
        await eventually(nothing_is_owed)
        await team.core.db.write(lambda tx: revoke_token(tx, "guest"))
        new = a2a.TaskPushNotificationConfig(task_id=task.id, url=site.url("/new"))
        await (await visit(team)).client.create_task_push_notification_config(new)
        gate.release()
        await eventually(lambda: "Private" in "".join(heard["/new"]))
        await eventually(nothing_is_owed)
    assert heard["/leaked"] and "Private" not in "".join(heard["/leaked"])


@pytest.mark.parametrize("version", ["1.0", "0.3"])
async def test_a_push_outlasts_an_outage_and_a_restart(start, visit, version):
    heard, up, clock = [], False, FakeClock()

    async def hook(request):
        heard.append((up, json.loads(await request.read()), request.headers))
        return web.Response(status=200 if up else 503)

    team = await start(network=LOOPBACK, clock=clock)
    guest = await visit(team, version)
    async with serving({"/hook": hook}) as site:
        config = {"url": site.url("/hook"), "token": "t0ken"}
        await guest.send("Go", task_push_notification_config=config)
        await eventually(lambda: heard)
        await team.stop()
        up = True
        clock.advance(60)
        await team.start()
        _, body, headers = await eventually(lambda: heard[-1][0] and heard[-1])
    task = body["task"] if version == "1.0" else body
    assert task["status"]["state"].lower().endswith("completed")
    assert task["artifacts"][0]["parts"][0]["text"] == "ok"
    assert headers["X-A2A-Notification-Token"] == "t0ken"


@pytest.mark.parametrize("error", [Unavailable("The database is down."), ValueError("Unforeseen")])
async def test_a_push_is_tried_again_after_a_fault_of_our_own(start, visit, monkeypatch, error):
    heard, faults, clock, view = [], [error], FakeClock(), webhooks.task_view

    async def hook(request):
        heard.append(await request.read())
        return web.Response()

    def failing(*arguments):
        if faults:
            raise faults.pop()
        return view(*arguments)

    async def is_put_off():
        sql = "SELECT attempts FROM a2a_webhooks WHERE due_at IS NOT NULL"
        return await team.core.db.read(lambda db: db.value(sql))

    monkeypatch.setattr(webhooks, "task_view", failing)
    team = await start(network=LOOPBACK, clock=clock)
    guest = await visit(team)
    task = await guest.send("Go")
    async with serving({"/hook": hook}) as site:
        config = a2a.TaskPushNotificationConfig(task_id=task.id, url=site.url("/hook"))
        await guest.client.create_task_push_notification_config(config)
        await eventually(is_put_off)
        clock.advance(1)
        await eventually(lambda: heard)


async def test_a_private_webhook_is_refused_before_work_starts(start, visit):
    team = await start()
    guest = await visit(team)
    async with serving() as site:
        with pytest.raises(errors.InvalidParamsError, match="allow_private"):
            await guest.send("Go", task_push_notification_config={"url": site.url()})
    assert (await guest.list()).total_size == 0


async def test_serving_follows_the_config(start):
    team = await start(a2a={})
    for serve, status in ((False, 404), (True, 200), (False, 404)):
        await edit(team.core.settings, Set(("a2a", "serve"), serve))
        assert (await team.http.get("/.well-known/agent-card.json")).status_code == status


def test_the_sdk_is_not_loaded_until_it_is_needed():
    code = "import sys, coterie.app.server, coterie.app.routers; sys.exit('a2a' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


async def test_media_types_and_broken_requests(start):
    team = await start()
    own, version = "application/a2a+json", {"A2A-Version": "1.0"}
    for accept in (own, "application/json"):
        listed = await team.http.get("/a2a/tasks", headers=version | {"Accept": accept})
        assert listed.headers["content-type"] == accept
    for kind, code in (("text/plain", -32005), ("application/json", -32700)):
        refused = await team.http.post("/a2a", content="{", headers={"Content-Type": kind})
        assert refused.json()["error"]["code"] == code
    for hops in (99, "many", -1):
        sent = {"messageId": "1", "role": "ROLE_USER", "parts": [{"text": "Hi"}]}
        body = {"message": sent | {"metadata": {HOPS_KEY: hops}}}
        refused = await team.http.post("/a2a/message:send", json=body, headers=version)
        assert refused.status_code == 400
    assert not team.fake.requests


async def test_the_result_is_reported_in_the_agents_home(start, visit):
    channels = {"tg": {"type": "telegram", "token_env": "UNSET", "base_url": "http://127.0.0.1:1"}}
    team = await start(agents={"lead": {"home": "tg:7"}}, channels=channels)
    await (await visit(team)).send("Count")
    (report,) = await team.posts("tg:7")
    assert report.text == "Done: Count\n\nok\n\nThe full result went to guest."


async def test_a_full_queue_answers_429(start, visit):
    gate = Gate()
    workers = {"concurrency": 1, "max_queued": 1}
    guest = await visit(await start(lambda seen: Reply("ok", hold=gate), workers=workers))
    await guest.send("One", return_immediately=True)
    await gate.reached()
    await guest.send("Two", return_immediately=True)
    with pytest.raises(errors.A2AError, match="429"):
        await guest.send("Three", return_immediately=True)
    gate.release()


@DIALECTS
async def test_a_json_answer_is_a_data_part_for_callers_that_accept_one(start, visit, dialect):
    value = {"id": 42, "tags": ["é", None, True], "deep": json.loads("[" * 23 + "]" * 23)}
    guest = await visit(await start(lambda seen: json.dumps(value)), *dialect)
    (part,) = (await guest.send("Go")).artifacts[0].parts
    assert MessageToDict(part.data) == value
    *_, last = [
        e.artifact_update async for e in guest.stream("Go") if e.HasField("artifact_update")
    ]
    assert not last.append and MessageToDict(last.artifact.parts[0].data) == value
    plain = await guest.send("Go", accepted_output_modes=["text/plain"])
    assert answer_of(await guest.get(plain.id)) == [json.dumps(value)]


@pytest.mark.parametrize(
    "text",
    [
        "[1]",
        "{a}",
        '{"a": 1} Done',
        '{"id": 9007199254740993}',
        '{"a": NaN}',
        '{"a": 1e999}',
        '{"a": "\\ud800"}',
        '{"a":' * 25 + "1" + "}" * 25,
        '{"a":' * 9000 + "1" + "}" * 9000,
    ],
    ids=lambda text: text[:20],
)
def test_what_a_data_part_would_change_stays_text(text):
    assert data_part(text) is None


async def test_a_message_marked_as_steering_answers_no_question(start, visit):
    team = await start(lambda seen: "Noted" if "Hurry" in seen.raw.decode() else asks(seen))
    guest = await visit(team)
    task = await guest.send("Paint it")
    await guest.send(message("Hurry", task_id=task.id, metadata={STEER_KEY: True}))
    assert len(await team.inbox()) == 1
    assert answer_of(await guest.send(message("blue", task_id=task.id))) == ["Noted"]
