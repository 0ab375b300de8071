"""What is particular to each platform."""

import asyncio
import itertools

import pytest

from coterie.chats.connector import Aim, NotSent, Place, Quote, Refused, Unconfirmed
from coterie.chats.slack import connector as slack_connector
from coterie.chats.slack import missed
from coterie.chats.slack.messages import plain
from tests.fakes import telegram
from tests.fakes.chat import until
from tests.fakes.slack import FakeSlack, failure
from tests.fakes.telegram import FakeTelegram
from tests.fakes.whatsapp import FakeWhatsApp


async def test_slack_answers_a_mention_in_its_thread_and_ignores_the_rest(bench_for):
    bench = bench_for(FakeSlack)
    slack = bench.fake
    slack.say("chatter", chat=slack.group)
    slack.say("@bot from a bot", chat=slack.group, bot_id="B9")
    slack.say("@bot edited", chat=slack.group, subtype="message_changed")
    root = slack.say("@bot status?", chat=slack.group)
    slack.say("and then?", chat=slack.group, thread_ts=root)
    slack.command("agent ops", chat=slack.group)
    await bench.start()
    await bench.heard(3)
    assert [(each.text, each.aim, each.place, each.team) for each in bench.messages] == [
        ("status?", Aim.BOT, Place(slack.group, root), "T1"),
        ("and then?", Aim.THREAD, Place(slack.group, root), "T1"),
        ("/agent ops", Aim.BOT, Place(slack.group), "T1"),
    ]


async def test_slack_reads_the_thread_that_it_is_called_into(bench_for):
    bench = bench_for(FakeSlack)
    slack = bench.fake
    root = slack.say("The build is red", chat=slack.group, sender=slack.stranger)
    slack.say("exit 1", chat=slack.group, thread_ts=root, bot_id="B9")
    slack.say("@bot why?", chat=slack.group, thread_ts=root)
    await bench.start()
    assert await bench.connector.earlier(await bench.heard()) == [
        Quote("U66", "Person U66", "The build is red"),
        Quote(None, "an app", "exit 1"),
    ]


async def test_slack_finds_each_conversations_workspace_after_a_restart(bench_for):
    bench = bench_for(FakeSlack)
    bench.fake.add_workspace("T2", "C200")
    bench.env = bench.fake.env
    await bench.start()
    for conversation in ("C200", "C100", "U42"):
        await bench.send("hi", Place(conversation))
    assert [post.conversation for post in bench.fake.posts] == ["C200", "C100", "D42"]
    with pytest.raises(Refused, match="invite the app"):
        await bench.send("hi", Place("C999"))


async def test_slack_keeps_one_workspace_going_when_anothers_token_is_bad(bench_for):
    bench = bench_for(FakeSlack)
    bench.fake.add_workspace("T2", "C200")
    bench.env = bench.fake.env | {"SLACK_T2": "xoxb-revoked"}
    bench.fake.say("@bot hi", chat="C200")
    assert (await bench.greet()).team == "T1"
    assert "SLACK_T2" in bench.identity
    await until(lambda: len(bench.fake.unacknowledged) == 1)
    with pytest.raises(NotSent):
        await bench.send("hi", Place("C200"))


async def test_slack_finds_a_doubtful_send_beyond_the_first_page_of_a_thread(bench_for):
    bench = bench_for(FakeSlack)
    slack = bench.fake
    place = Place(slack.group, root := slack.say("root", chat=slack.group))
    for _ in range(40):
        slack.say("more", chat=slack.group, thread_ts=root)
    await bench.start()
    slack.faults, began = ["unanswered"], bench.clock.now()
    with pytest.raises(Unconfirmed):
        await bench.send("hi", place)
    assert await bench.connector.find(bench.part("hi", place), began) is True
    assert await bench.connector.find(bench.part("hi", place, key="other"), began) is False


async def test_slack_renews_its_socket_when_asked_without_reporting_a_problem(bench_for):
    bench = bench_for(FakeSlack)
    await bench.greet()
    bench.fake.disconnect("refresh_requested")
    await until(lambda: bench.fake.connections == 2)
    assert bench.problems == []


@pytest.mark.parametrize("history", ["slow", "failing"])
async def test_slack_hears_on_while_history_lags_and_loses_nothing(bench_for, monkeypatch, history):
    async def lagging(api, since, sweep):
        if history == "slow":
            await asyncio.Event().wait()
        raise NotSent("Slack answered service_unavailable.")

    bench = bench_for(FakeSlack)
    await bench.greet()
    await until(lambda: bench.state and not bench.fake.unacknowledged)
    await bench.stop()
    bench.clock.advance(600)
    bench.fake.say("missed")
    bench.fake.give_up()
    bench.fake.say("live")
    with monkeypatch.context() as patch:
        patch.setattr(missed, "missed_events", lagging)
        patch.setattr(slack_connector, "_HEAD_START_SECONDS", 0.01)
        await bench.start()
        await until(lambda: not bench.fake.unacknowledged)
        await bench.stop()
    await bench.start()
    await until(lambda: "missed" in [each.text for each in bench.messages])


async def test_slack_fetches_what_it_missed_again_without_a_new_connection(bench_for):
    bench = bench_for(FakeSlack)
    slack = bench.fake
    await bench.greet()
    await until(lambda: bench.state and not slack.unacknowledged)
    await bench.stop()
    slack.say("missed")
    slack.give_up()
    page, failures = slack._page, [failure("internal_error"), failure("service_unavailable")]

    def flaky(chat, fields):
        if failures:
            raise failures.pop()
        return page(chat, fields)

    slack._page = flaky
    await bench.start()
    await until(lambda: "missed" in [each.text for each in bench.messages])
    assert slack.connections == 2


@pytest.mark.parametrize("code", ["org_login_required", "message_limit_exceeded", "accesslimited"])
async def test_slack_keeps_a_reply_through_a_refusal_that_passes(bench_for, code):
    bench = bench_for(FakeSlack)
    await bench.greet()
    bench.fake.faults, bench.fake.error = ["refused"], lambda kind: failure(code)
    with pytest.raises(NotSent, match=code):
        await bench.send("hi")


async def test_slack_says_when_the_app_has_too_many_sockets(bench_for):
    bench = bench_for(FakeSlack)
    await bench.greet()
    bench.fake.disconnect("too_many_websockets")
    await until(lambda: bench.fake.connections == 2)
    assert "Stop the other programs" in "".join(bench.problems)


async def test_slack_fetches_a_file_in_a_channel_shared_with_another_company(bench_for):
    bench = bench_for(FakeSlack)
    bench.fake.shared.add(bench.fake.group)
    bench.fake.say("@bot see", chat=bench.fake.group, file=("notes.txt", b"some notes"))
    await bench.start()
    message = await bench.heard()
    assert message.attachments[0].name == "notes.txt"
    assert await bench.connector.download(message, message.attachments[0]) == b"some notes"


async def test_slack_reads_an_alert_that_has_only_attachments(bench_for):
    bench = bench_for(FakeSlack)
    slack, alert = bench.fake, [{"title": "Disk full", "text": "db1 at 99%"}, {"fallback": "Open"}]
    root = slack.say("", chat=slack.group, bot_id="B9", attachments=alert)
    slack.say("@bot why?", chat=slack.group, thread_ts=root)
    await bench.start()
    earlier = await bench.connector.earlier(await bench.heard())
    assert earlier == [Quote(None, "an app", "Disk full\ndb1 at 99%\nOpen")]


def test_slack_markup_reads_as_it_was_typed():
    written = "<#C1|ops> <@U7> <!here> <http://a.io|a.io> <https://b.io|B> <https://c.io> &amp;lt;"
    assert plain(written) == "#ops @U7 @here a.io [B](https://b.io) https://c.io &lt;"


async def test_telegram_tells_whom_a_group_message_is_for(bench_for):
    bench = bench_for(FakeTelegram)
    said = {
        "chatter": ("chatter", Aim.OTHERS),
        "@Coterie_Bot status?": ("status?", Aim.BOT),
        "@coterie_bot2 hi": ("@coterie_bot2 hi", Aim.OTHERS),
        "/agent@coterie_bot ops": ("/agent ops", Aim.BOT),
        "/new@other_bot": ("/new@other_bot", Aim.OTHERS),
    }
    created = {"from": telegram.BOT, "forum_topic_created": {"name": "Ops"}}
    for text in said:
        bench.fake.say(text, chat=bench.fake.group, topic="7", reply_to_message=created)
    await bench.start()
    await bench.heard(len(said))
    assert [(each.text, each.aim) for each in bench.messages] == list(said.values())
    await bench.send("hi", bench.messages[0].place)
    assert (bench.fake.posts[0].conversation, bench.fake.posts[0].thread) == ("-1001", "7")


async def test_telegram_replies_call_the_bot_or_quote_their_author(bench_for):
    bench = bench_for(FakeTelegram)
    for author in (telegram.BOT, telegram.person("66")):
        replied = {"from": author, "text": "earlier"}
        bench.fake.say("why?", chat="-1001", reply_to_message=replied, message_thread_id=5)
    await bench.start()
    await bench.heard(2)
    assert [(each.aim, each.quotes, each.place) for each in bench.messages] == [
        (Aim.BOT, (), Place("-1001")),
        (Aim.OTHERS, (Quote("66", "Person 66", "earlier"),), Place("-1001")),
    ]


async def test_telegram_passes_on_a_message_that_has_no_plain_text(bench_for):
    bench = bench_for(FakeTelegram)
    bench.fake.say("", contact={"phone_number": "+15550100", "first_name": "Åsa"})
    await bench.start()
    assert (await bench.heard()).text == '[contact {"phone_number":"+15550100","first_name":"Åsa"}]'


async def test_telegram_takes_an_album_as_one_message(bench_for):
    bench = bench_for(FakeTelegram)
    bench.fake.say("", file=("a.txt", b"a"), media_group_id="g")
    bench.fake.say("compare", file=("b.txt", b"b"), media_group_id="g")
    await bench.start()
    message = await bench.heard()
    assert (message.text, len(message.attachments)) == ("compare", 2)


async def test_telegram_waits_for_the_rest_of_an_album(bench_for):
    bench = bench_for(FakeTelegram)
    fake, updates, later = bench.fake, bench.fake._updates, ["c.txt", "b.txt"]

    async def trickle(fields):
        found = await updates(fields)
        if later:
            fake.say("", file=(later.pop(), b"x"), media_group_id="g")
        return found

    fake.say("compare", file=("a.txt", b"a"), media_group_id="g")
    fake._updates = trickle
    await bench.start()
    assert [each.name for each in (await bench.heard()).attachments] == ["a.txt", "b.txt", "c.txt"]


async def test_telegram_keeps_every_link_of_a_long_list(bench_for):
    bench = bench_for(FakeTelegram)
    await bench.start()
    await bench.send("`a` " * 150 + "[`main.py`](https://example.org/main.py)")
    assert '<a href="https://example.org/main.py">main.py</a>' in bench.fake.posts[-1].raw["text"]


async def test_telegram_hears_updates_whose_numbers_start_again(bench_for):
    bench = bench_for(FakeTelegram)
    bench.fake.serial = itertools.count(9000)
    await bench.greet()
    await until(lambda: bench.fake.offsets[-1] is None and not bench.fake.unacknowledged)
    bench.fake.serial = itertools.count(1)
    bench.fake.say("a week later")
    assert (await bench.heard(2)).text == "a week later"


async def test_telegram_shows_a_link_that_it_would_drop(bench_for):
    bench = bench_for(FakeTelegram)
    await bench.start()
    await bench.send("Open [the page](http://localhost:8484/x).")
    assert bench.fake.texts == ["Open the page (http://localhost:8484/x)."]


async def test_whatsapp_holds_a_message_to_a_creator_who_has_not_written(bench_for):
    bench = bench_for(FakeWhatsApp)
    await bench.start()
    with pytest.raises(NotSent, match="Send it a message"):
        await bench.send("hi")


async def test_whatsapp_learns_its_creator_from_old_messages_without_answering_them(bench_for):
    bench = bench_for(FakeWhatsApp)
    bench.fake.say("last week", age=7 * 86400)
    await bench.start()
    await until(lambda: bench.identity == "its creator")
    await bench.send("hi")
    assert (bench.messages, bench.fake.texts) == ([], ["hi"])


async def test_whatsapp_answers_no_old_message_when_its_key_changes(bench_for):
    bench = bench_for(FakeWhatsApp)
    for text in ("first", "last week"):
        bench.fake.say(text, age=7 * 86400)
    await bench.start()
    await until(lambda: bench.identity == "its creator")
    await bench.stop()
    bench.env["WA_KEY"] = bench.fake.token = "regenerated"
    bench.fake.say("now")
    await bench.start()
    assert (await bench.heard()).text == "now"


async def test_whatsapp_answers_what_came_while_it_was_stopped(bench_for):
    bench = bench_for(FakeWhatsApp)
    await bench.greet()
    await until(lambda: not bench.fake.unacknowledged)
    await bench.stop()
    bench.fake.say("yesterday")
    bench.clock.advance(86400)
    await bench.start()
    assert (await bench.heard(2)).text == "yesterday"


async def test_whatsapp_follows_its_creators_new_id_and_trusts_no_other_sender(bench_for):
    bench = bench_for(FakeWhatsApp)
    await bench.greet()
    bench.fake.creator = "user:43"
    with pytest.raises(NotSent, match="id has changed"):
        await bench.send("hi")
    bench.fake.say("new phone")
    bench.fake.say("me too", sender=bench.fake.stranger)
    await bench.heard(3)
    assert [(each.place.conversation, each.creator) for each in bench.messages] == [
        ("creator", True),
        ("creator", True),
        ("66", False),
    ]
    await bench.send("hi")
    assert bench.fake.posts[0].raw["to"] == "user:43"


async def test_whatsapp_tolerates_other_kinds_of_message(bench_for):
    bench = bench_for(FakeWhatsApp)
    bench.fake.say("", type="reaction", reaction={"message_id": "wamid.0", "emoji": "👍"})
    bench.fake.say("", type="image", image={"unforeseen": True})
    bench.fake.say("", type="poll")
    await bench.start()
    assert "type poll" in (await bench.heard()).text


async def test_whatsapp_sends_its_key_to_no_other_host(bench_for):
    bench = bench_for(FakeWhatsApp)
    bench.fake.media_origin = bench_for(FakeWhatsApp).fake.origin
    bench.fake.say("see", file=("a.txt", b"a"))
    await bench.start()
    message = await bench.heard()
    with pytest.raises(Refused, match="not the platform's own host"):
        await bench.connector.download(message, message.attachments[0])
