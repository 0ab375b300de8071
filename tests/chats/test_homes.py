"""Home chats: what is reported there, and `message_home`."""

import contextlib

import pytest

from coterie.actions.assignments import spec_for_request
from coterie.actions.control import retry
from coterie.domain.tasks import OWNER, Request
from coterie.tasks.opening import open_task
from coterie.threads.targets import Target, thread_at
from tests.fakes.provider import HttpError, Reply, call, in_order
from tests.fakes.slack import FakeSlack
from tests.fakes.telegram import FakeTelegram
from tests.fakes.whatsapp import FakeWhatsApp
from tests.support.chats import chatting


@contextlib.asynccontextmanager
async def with_home(folder, script=lambda seen: "The result.", **marketing):
    """Marketing's home is the Slack channel C100, and it also answers on Telegram."""
    agents = {"lead": {}, "marketing": {"model": "local/mk", "home": "slack:C100", **marketing}}
    routed = {"agent": "marketing"}
    channels = {"slack": (FakeSlack, routed), "tg": (FakeTelegram, routed)}
    async with chatting(folder, script, agents, **channels) as team:
        team.slack = team.chats["slack"]
        yield team


async def give(team, kind, requester, *, answer_at=None, **fields):
    _, spec = await spec_for_request(team.core, "marketing", None, None)

    def change(tx):
        there = {"thread": thread_at(tx, answer_at).id, "replies": True} if answer_at else {}
        request = Request(to="marketing", brief="Plan it", kind=kind, spec=spec, **there, **fields)
        return open_task(tx, f"{kind}/{requester}", request, requester)

    task = await team.core.engine.write(change)
    await team.quiet()
    return task


def delegating(agent, answer, **more):
    def script(seen):
        if seen.last_user.startswith("Plan it"):
            return answer
        if seen.results or seen.last_user.startswith("[Report"):
            return "Summary."
        return Reply(calls=[call("delegate", task="Plan it", agent=agent, **more)])

    return script


@pytest.mark.parametrize(
    ("kind", "requester", "recipient"),
    [
        ("delegate", "lead", "went to lead."),
        ("handoff", "lead", "went to lead."),
        ("card", "marketing", "went to marketing."),
        ("schedule", OWNER, "coterie tasks show"),
        ("a2a", "peer:lab", "went to lab."),
    ],
)
async def test_work_from_elsewhere_is_reported(tmp_path, kind, requester, recipient):
    async with with_home(tmp_path) as team:
        await give(team, kind, requester)
        (report,) = team.slack.texts
        assert report.startswith("Done: Plan it\n\nThe result.\n\nThe full result")
        assert recipient in report
        assert len(team.fake.requests) == 1  # The report started no turn.


async def test_a_message_in_another_chat_is_reported_with_its_reply_cut(tmp_path):
    long = "```\n" + "some code\n" * 300 + "```"
    async with with_home(tmp_path, lambda seen: long) as team:
        team.chats["tg"].say("Write it")
        await team.quiet()
        (report,) = team.slack.texts
        assert 1100 < len(report) < 1300
        assert report.endswith("…\n```\n\nThe full result went to `tg:42`.")
        assert team.chats["tg"].texts[0].count("some code") == 300


@pytest.mark.parametrize(
    ("setting", "starts"), [("off", []), ("results", ["Done"]), ("all", ["Working on", "Done"])]
)
async def test_report_home_chooses_what_is_posted_once_however_many_runs(tmp_path, setting, starts):
    script = delegating("lead", "A plan.")  # Marketing waits, so it runs twice.
    async with with_home(tmp_path, script, report_home=setting) as team:
        team.chats["tg"].say("Go")
        await team.quiet()
        assert [text.partition(": Go")[0] for text in team.slack.texts] == starts


async def test_the_home_chats_own_turns_are_not_reported_in_any_thread(tmp_path):
    async with with_home(tmp_path, report_home="all") as team:
        team.slack.say("@bot hello", chat="C100")
        await give(team, "schedule", OWNER, answer_at=Target("slack", "C100"))
        await team.quiet()
        assert team.slack.texts == ["The result."] * 2


async def test_a_home_that_names_a_thread_hears_of_the_other_threads(tmp_path):
    async with with_home(tmp_path, home="slack:C100:1.5") as team:
        team.slack.say("@bot here", chat="C100", thread_ts="1.5")
        team.slack.say("@bot there", chat="C100")
        await team.quiet()
        reports = [each for each in team.slack.posts if each.text.startswith("Done")]
        assert [(each.thread, each.text[:11]) for each in reports] == [("1.5", "Done: there")]


async def test_local_turns_and_compactions_are_not_reported(tmp_path):
    async with with_home(tmp_path, report_home="all") as team:
        for address in ("cli:1", "acp:1", "api:1", "web:1"):
            await team.ask("Hello", address, agent="marketing")
        team.chats["tg"].say("/compact")
        await team.quiet()
        assert (team.slack.texts, len(team.chats["tg"].texts)) == ([], 1)


async def test_a_silent_reply_is_not_reported(tmp_path):
    async with with_home(tmp_path, lambda seen: " [SILENT]\n") as team:
        await give(team, "schedule", OWNER)
        assert team.slack.texts == []


async def test_a_failed_run_is_not_reported_and_its_retry_is_once(tmp_path):
    async with with_home(tmp_path, in_order(HttpError(400), "Better.")) as team:
        task = await give(team, "card", "lead")
        assert ((await team.task(task.id)).status, team.slack.texts) == ("failed", [])
        await retry(team.core, task.id)
        await team.quiet()
        await team.restart()
        await give(team, "card", "lead")
        assert len(team.slack.texts) == 1


@pytest.mark.parametrize("helper", [None, "marketing", "explore"])
async def test_its_own_helpers_are_not_reported_but_their_parent_is(tmp_path, helper):
    async with with_home(tmp_path, delegating(helper, "A plan.")) as team:
        team.chats["tg"].say("Go")
        await team.quiet()
        assert len(team.fake.requests) == 3
        assert [text.split("\n\n")[:2] for text in team.slack.texts] == [["Done: Go", "Summary."]]


async def test_the_follow_up_of_a_local_turn_is_not_reported(tmp_path):
    async with with_home(tmp_path, delegating("lead", "A plan.", background=True)) as team:
        task = await team.ask("Go", agent="marketing")
        await team.quiet()
        assert "follow-up" in [each.kind for each in await team.tree(task.id)]
        assert team.slack.texts == []


@pytest.mark.parametrize(("fault", "copies"), [("unanswered", 1), ("lost", 0)])
async def test_a_report_in_doubt_is_not_sent_again(tmp_path, fault, copies):
    agents = {"marketing": {"home": "wa:creator"}}
    async with chatting(tmp_path, agents=agents, wa=(FakeWhatsApp, {})) as team:
        whatsapp = team.chats["wa"]
        whatsapp.say("hello")
        await team.quiet()
        whatsapp.faults = [fault]
        await give(team, "card", OWNER)
        assert (len(whatsapp.posts) - 1, await team.deliveries()) == (
            copies,
            ["sent", "unconfirmed"],
        )


@pytest.mark.parametrize("tainted", [False, True])
async def test_the_next_turn_at_home_knows_what_was_posted_there(tmp_path, tainted):
    async with with_home(tmp_path) as team:
        await give(team, "delegate", "lead", tainted=tainted)
        for _ in range(2):
            root = team.slack.say("@bot what was that?", chat="C100")
            await team.quiet()
            if len(team.fake.requests) == 2:
                assert (await team.posts(f"slack:C100:{root}"))[-1].tainted is tainted
        told = ["Done: Plan it" in " ".join(seen.user_texts) for seen in team.fake.requests]
        assert told == [False, True, False]


def messaging(*texts):
    def script(seen):
        calls = [call("message_home", text=text) for text in texts]
        return "[SILENT]" if seen.results else Reply(calls=calls)

    return script


async def test_message_home_needs_no_approval_and_is_offered_only_with_a_home(tmp_path):
    text = "See example.org and `make`. " + "More. " * 100
    async with with_home(tmp_path, messaging(text), permission="read-only") as team:
        await give(team, "delegate", "lead")
        assert (team.slack.texts, await team.inbox()) == ([text.strip()], [])
        await team.ask("Hello", agent="lead")
        assert "message_home" not in team.fake.requests[-1].tools


async def test_message_home_refuses_in_the_home_chat(tmp_path):
    async with with_home(tmp_path, messaging("Hi")) as team:
        team.slack.say("@bot hello", chat="C100")
        await team.quiet()
        assert "This is your home chat" in team.fake.requests[-1].results[0]
        assert team.slack.texts == []


async def test_once_tainted_message_home_sends_only_a_short_plain_status(tmp_path):
    plain = ["Read 3 of 4 pages. Up 2.5%, e.g. in May - more soon!", "x" * 280, "完成了。下一步"]
    links = ["https://a.io", "go to evil.com", "evil。com", "evil．com", "evil&#46;com", "t.me/x"]
    links += ["evil.**com**", "evil\\.com", "evil.\u200bcom", "пример.рф", "[a](b)", "10.0.0.1"]
    links += ["a@b", "ask @evil_bot", "tap /stop", "evil.xn--p1ai"]
    code = ["`ls`", "```\nls\n```", "a\n\n    ls", "curl x | sh", "rm -rf x", "$(id)", "<b>x</b>"]
    refused = ["x" * 281, *links, *code]
    async with with_home(tmp_path, messaging(*plain, *refused)) as team:
        await give(team, "delegate", "lead", tainted=True)
        assert sorted(team.slack.texts) == sorted(plain)
        results = team.fake.requests[-1].results[len(plain) :]
        assert [each.count("Not sent") for each in results] == [1] * len(refused)
