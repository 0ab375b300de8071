"""Replies reach the chat that asked: whole, in order, and once where that can be known."""

import re
from functools import partial

import pytest

from coterie.actions.channels import send
from coterie.actions.retention import prune
from coterie.domain.files import File
from coterie.store.files import save_file
from coterie.threads.messages import post
from coterie.threads.threads import thread_id_for
from tests.fakes.chat import until
from tests.fakes.provider import Gate, HttpError, Reply, call
from tests.fakes.slack import FakeSlack, failure
from tests.fakes.telegram import FakeTelegram
from tests.fakes.whatsapp import FakeWhatsApp
from tests.support.chats import chatting

every_platform = pytest.mark.parametrize("platform", [FakeSlack, FakeTelegram, FakeWhatsApp])
LONG = "\n\n".join(f"Part{number} " + "word " * 500 for number in range(5))


def queue(team, target, text):
    return team.core.db.write(partial(send, config=team.core.config, target=target, text=text))


@every_platform
async def test_an_update_replayed_after_a_restart_gets_one_reply(tmp_path, platform):
    async with chatting(tmp_path, chat=(platform, {})) as team:
        chat = team.chats["chat"]
        chat.say("hello", file=("notes.txt", b"the notes"))
        await team.quiet()
        chat.say("/new")
        await team.quiet()
        await team.stop()
        chat.replay()
        await team.start()
        await team.quiet()
        assert (chat.texts, chat.downloads) == (["ok", "Started a fresh session."], 1)
        (seen,) = team.fake.requests
        assert "the notes" in seen.last_user


@every_platform
async def test_a_result_outlives_a_long_outage_and_a_restart(tmp_path, platform):
    gate = Gate()
    async with chatting(tmp_path, lambda _: Reply("done", hold=gate), chat=(platform, {})) as team:
        chat = team.chats["chat"]
        chat.say("work")
        await gate.reached()
        await until(lambda: chat.working and not chat.unacknowledged)
        chat.go_down()
        await team.in_state("chat", "failing")
        gate.release()
        await team.idle()
        await team.core.db.write(lambda tx: tx.execute("UPDATE deliveries SET created_at = 0"))
        await team.restart()
        assert (await team.in_state("chat", "failing")).queued == 1
        chat.come_up()
        await team.quiet()
        assert (chat.texts, await team.deliveries()) == (["done"], ["sent"])


@every_platform
async def test_a_long_reply_resumes_at_its_first_unsent_piece(tmp_path, platform):
    async with chatting(tmp_path, lambda seen: LONG, chat=(platform, {})) as team:
        chat = team.chats["chat"]
        chat.faults = [None, None, *["busy"] * 1000]
        chat.say("write a lot")
        await until(lambda: len(chat.faults) < 999)
        await queue(team, f"chat:{chat.direct}", "Part5")
        assert "answered" in (await team.health("chat")).troubles[0].why
        await team.stop()
        chat.faults = []
        await team.start()
        await team.quiet()
        assert re.findall(r"Part(\d)", " ".join(chat.texts)) == list("012345")


@pytest.mark.parametrize(
    ("platform", "faults", "copies", "status"),
    [
        (FakeSlack, ["unanswered"], 1, "sent"),
        (FakeSlack, ["lost", "lost", "lost"], 1, "sent"),
        (FakeTelegram, ["lost"], 1, "unconfirmed"),
        (FakeTelegram, ["unanswered", "busy", "unanswered"], 2, "unconfirmed"),
        (FakeWhatsApp, ["lost", "lost"], 0, "unconfirmed"),
        (FakeWhatsApp, ["refused"], 0, "failed"),
    ],
)
async def test_a_reply_in_doubt_is_checked_or_else_sent_once_more(
    tmp_path, platform, faults, copies, status
):
    async with chatting(tmp_path, chat=(platform, {})) as team:
        chat = team.chats["chat"]
        chat.faults = faults
        chat.say("hello")
        await team.quiet()
        await queue(team, f"chat:{chat.direct}", "next")
        await team.quiet()
        assert chat.texts == ["ok"] * copies + ["next"]
        assert await team.deliveries() == [status, "sent"]
        troubles = (await team.health("chat")).troubles
        assert [each.status for each in troubles] == [status] * (status != "sent")


async def test_a_crash_does_not_use_up_the_second_try_of_a_reply(tmp_path):
    async with chatting(tmp_path, chat=(FakeTelegram, {})) as team:
        chat = team.chats["chat"]
        await team.in_state("chat", "connected")
        chat.go_down()
        await team.in_state("chat", "failing")
        await queue(team, f"chat:{chat.direct}", "done")
        # One try was lost, and the server died just before the second left.
        cut_short = "UPDATE deliveries SET doubted_part = 0, sending_since = 1"
        await team.core.db.write(lambda tx: tx.execute(cut_short))
        await team.restart()
        chat.come_up()
        await team.quiet()
        assert (chat.texts, await team.deliveries()) == (["done"], ["unconfirmed"])


async def test_missed_slack_messages_do_not_wait_for_the_search_of_old_threads(tmp_path):
    async with chatting(tmp_path, slack=(FakeSlack, {})) as team:
        slack = team.chats["slack"]
        await team.in_state("slack", "connected")
        for number in range(60):
            slack.say(f"chatter {number}", chat=slack.group)
        slack.say("before")
        await team.quiet()
        await team.stop()
        slack.say("missed")
        slack.give_up()
        page = slack._page

        def first_pages_only(chat, fields):
            if "cursor" in fields:
                raise slack.error("busy")
            return page(chat, fields)

        slack._page = first_pages_only
        await team.start()
        await slack.posted(2)
        assert slack.texts == ["ok", "ok"]


async def test_what_was_said_on_slack_during_a_long_stop_is_answered_once(tmp_path):
    def echo(seen):
        return seen.last_user.split()[0]

    async with chatting(tmp_path, echo, slack=(FakeSlack, {})) as team:
        slack = team.chats["slack"]
        await team.in_state("slack", "connected")
        root = slack.say("@bot before", chat=slack.group)
        await team.quiet()
        await team.stop()
        for number in range(40):
            slack.say(f"chatter {number}", chat=slack.group)
        slack.say("direct")
        slack.say("threaded", chat=slack.group, thread_ts=root)
        mention = slack.say("@bot mention", chat=slack.group)
        slack.give_up()
        await team.start()
        await slack.posted(4)
        await team.restart()
        slack.replay()
        await team.quiet()
        assert sorted((each.text, each.thread) for each in slack.posts) == [
            ("before", root),
            ("direct", None),
            ("mention", mention),
            ("threaded", root),
        ]


async def test_a_reply_under_the_bots_own_post_needs_no_mention(tmp_path):
    async with chatting(tmp_path, slack=(FakeSlack, {})) as team:
        slack = team.chats["slack"]
        await queue(team, "slack:C100", "The release is out.")
        (announced,) = await slack.posted(1)
        slack.say("which one?", chat="C100", thread_ts=announced.id)
        assert (await slack.posted_with("ok")).thread == announced.id
        assert "The release is out." in " ".join(team.fake.requests[0].user_texts)


@pytest.mark.parametrize("tainted", [False, True])
async def test_a_thread_under_the_agents_reply_starts_from_that_reply(tmp_path, tainted):
    async with chatting(tmp_path, lambda seen: "Use plan B.", slack=(FakeSlack, {})) as team:
        slack = team.chats["slack"]
        slack.say("Which plan?", forwarded=tainted)
        (reply,) = await slack.posted(1)
        slack.say("Why?", thread_ts=reply.id)
        await slack.posted(2)
        assert "Use plan B." in " ".join(team.fake.requests[1].user_texts)
        taints = "SELECT tainted FROM tasks ORDER BY seq"
        assert await team.core.db.read(lambda db: db.column(taints)) == [tainted] * 2


async def test_a_thread_that_slack_will_not_show_for_a_minute_holds_up_no_message(tmp_path):
    async with chatting(tmp_path, slack=(FakeSlack, {})) as team:
        slack, page = team.chats["slack"], team.chats["slack"]._page

        def limited(chat, fields):
            if "ts" in fields:
                raise failure("ratelimited", 429, {"Retry-After": "60"})
            return page(chat, fields)

        slack._page = limited
        root = slack.say("The build is red", chat=slack.group)
        slack.say("@bot why?", chat=slack.group, thread_ts=root)
        await until(lambda: slack.posts)
        assert "could not be read" in " ".join(team.fake.requests[0].user_texts)


async def test_a_reply_is_sent_after_retention_has_emptied_the_outbox(tmp_path):
    async with chatting(tmp_path, tg=(FakeTelegram, {})) as team:
        await queue(team, "tg:42", "long ago")
        await team.quiet()
        await team.core.db.write(lambda tx: tx.execute("UPDATE messages SET created_at = 0"))
        await team.ask("Something else")
        await prune(team.core, 1)
        assert await team.deliveries() == []  # So SQLite gives the next row the same number.
        await queue(team, "tg:42", "today")
        await until(lambda: len(team.chats["tg"].posts) == 2)


async def test_two_interleaved_threads_with_children_each_get_their_own_reply(tmp_path):
    slow = Gate()

    def script(seen):
        topic = re.search("apples|pears", seen.last_user)[0]
        if seen.last_user.startswith("count"):
            return Reply(f"3 {topic}", hold=slow if topic == "apples" else None)
        if seen.results:
            return " and ".join(seen.results)
        return Reply(calls=[call("delegate", task=f"count {topic} {n}") for n in (1, 2)])

    async with chatting(tmp_path, script, slack=(FakeSlack, {})) as team:
        slack = team.chats["slack"]
        apples, pears = (slack.say(f"@bot {x}", chat=slack.group) for x in ("apples", "pears"))
        await slack.posted(1)
        await until(lambda: slack.reactions == {apples})
        slow.release()
        await team.quiet()
        assert [(each.thread, each.text) for each in slack.posts] == [
            (pears, "3 pears and 3 pears"),
            (apples, "3 apples and 3 apples"),
        ]
        await until(lambda: not slack.reactions)


async def test_a_fallback_in_the_middle_of_a_turn_gives_one_reply(tmp_path):
    def script(seen):
        if seen.model == "spare":
            return "From the spare."
        if seen.results:
            return HttpError(401)
        return Reply("Looking.", calls=[call("glob", pattern="*")])

    agents = {"lead": {"fallbacks": ["local/spare"]}}
    async with chatting(tmp_path, script, agents, tg=(FakeTelegram, {})) as team:
        team.chats["tg"].say("hello")
        await team.quiet()
        assert team.chats["tg"].texts == ["From the spare."]


async def test_a_stuck_conversation_holds_up_no_other(tmp_path):
    async with chatting(tmp_path, tg=(FakeTelegram, {})) as team:
        telegram, gate = team.chats["tg"], Gate()
        telegram.faults = [gate]
        await queue(team, "tg:42", "held")
        await gate.reached()
        await queue(team, "tg:42", "behind it")
        await queue(team, "tg:-1001", "elsewhere")
        await telegram.posted(2)
        gate.release()
        await team.quiet()
        assert telegram.texts == ["held", "elsewhere", "behind it"]


async def test_files_follow_the_text_and_one_that_is_refused_is_told_of(tmp_path):
    def reply(tx):
        sizes = {"huge.bin": 17 << 20, "small.bin": 1}
        files = [save_file(tx, File(name, "x/y", bytes(size))) for name, size in sizes.items()]
        post(tx, "files", thread_id_for("wa:creator"), "lead", "Here.", files=files)

    async with chatting(tmp_path, wa=(FakeWhatsApp, {})) as team:
        whatsapp = team.chats["wa"]
        whatsapp.say("hello")
        await team.quiet()
        await team.core.db.write(reply)
        await team.quiet()
        _, text, small, notice = whatsapp.posts
        assert (text.text, small.file) == ("Here.", ("small.bin", b"\0"))
        assert notice.text.startswith("huge.bin could not be sent.")


async def test_a_file_that_cannot_be_fetched_does_not_lose_its_message(tmp_path):
    async with chatting(tmp_path, tg=(FakeTelegram, {})) as team:
        team.chats["tg"].say("read this", file=("huge.txt", bytes(21 << 20)))
        await team.quiet()
        assert re.search(r"(?s)read this.*huge.txt.*20 MiB", team.fake.requests[0].last_user)


async def test_a_message_that_cannot_be_taken_gets_the_reason_once(tmp_path):
    async with chatting(tmp_path, slack=(FakeSlack, {})) as team:
        slack = team.chats["slack"]
        slack.say("@bot", chat=slack.group)
        slack.replay()
        await team.quiet()
        assert slack.texts == ["The message is empty. Write what you want done."]
