"""What every connector must do."""

import asyncio
import html
import re
import subprocess
import sys

import pytest

from coterie.chats.connector import Aim, Button, NotSent, Place, Pressed, Refused, Unconfirmed
from coterie.chats.platforms import installed
from coterie.domain.files import File
from tests.fakes.chat import until
from tests.fakes.slack import FakeSlack
from tests.fakes.telegram import FakeTelegram
from tests.fakes.whatsapp import FakeWhatsApp

FAKES = {"slack": FakeSlack, "telegram": FakeTelegram, "whatsappagent": FakeWhatsApp}


@pytest.fixture(params=sorted(installed()))
def bench(request, bench_for):
    return bench_for(FAKES[request.param])


def test_listing_the_platforms_imports_no_client():
    code = (
        "import sys; from coterie.chats.platforms import channel_types;"
        "print(sorted(channel_types()), {'aiohttp', 'slack_sdk', 'markdown_it'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed == f"{sorted(FAKES)} set()\n"


async def test_a_direct_message_arrives_as_typed(bench):
    await bench.start()
    bench.fake.say("Is 1 < 2 && 3 > 2? 你好 🎉")
    message = await bench.heard()
    assert message.text == "Is 1 < 2 && 3 > 2? 你好 🎉"
    assert (message.sender, message.aim) == (bench.fake.owner, Aim.BOT)
    assert message.place == Place(bench.fake.direct)
    assert message.name
    await until(lambda: bench.identity and not bench.fake.unacknowledged)


async def test_a_backlog_arrives_in_order(bench):
    for number in range(130):
        bench.fake.say(str(number))
    await bench.start()
    await bench.heard(130)
    assert [message.text for message in bench.messages] == [str(n) for n in range(130)]


async def test_nothing_is_acknowledged_until_it_is_stored(bench):
    bench.storage_works = False
    await bench.start()
    bench.fake.say("keep this")
    await until(lambda: "The disk is full." in bench.problems)
    await bench.stop()
    assert bench.fake.unacknowledged
    bench.storage_works = True
    await bench.start()
    assert (await bench.heard()).text == "keep this"


async def test_a_replayed_message_keeps_its_id(bench):
    first = await bench.greet()
    bench.fake.replay()
    assert (await bench.heard(2)).id == first.id
    bench.fake.say("hello")
    assert (await bench.heard(3)).id != first.id


async def test_an_outage_is_reported_and_outlived(bench):
    await bench.greet()
    await until(lambda: not bench.fake.unacknowledged)
    bench.fake.go_down()
    await until(lambda: len(bench.problems) > 10)
    assert "Cannot connect" in bench.problems[-1]
    assert max(bench.clock.slept) == 60
    with pytest.raises(NotSent):
        await bench.send("hi")
    bench.fake.say("anyone there?")
    bench.fake.come_up()
    assert (await bench.heard(2)).text == "anyone there?"
    await until(lambda: bench.identity)


async def test_a_bad_token_is_named_but_not_shown_and_loses_no_reply(bench):
    await bench.greet()
    await bench.stop()
    token, bench.fake.token = bench.fake.token, "regenerated"
    await bench.start()
    await until(lambda: bench.problems)
    variable = next(name for name, value in bench.env.items() if value == token)
    assert variable in bench.problems[0]
    assert token not in bench.problems[0]
    with pytest.raises(NotSent):
        await bench.send("hi")


@pytest.mark.parametrize(
    ("fault", "error", "posts"),
    [
        ("busy", NotSent, 0),
        ("refused", Refused, 0),
        ("lost", Unconfirmed, 0),
        ("unanswered", Unconfirmed, 1),
    ],
)
async def test_a_failed_send_says_what_became_of_it(bench, fault, error, posts):
    await bench.greet()
    bench.fake.faults = [fault]
    began = bench.clock.now()
    with pytest.raises(error) as caught:
        await bench.send("hi")
    assert len(bench.fake.posts) == posts
    assert bench.fake.token not in str(caught.value)
    assert fault != "busy" or caught.value.retry_after >= 3
    can_tell = isinstance(bench.fake, FakeSlack)
    assert await bench.connector.find(bench.part("hi"), began) is (posts > 0 if can_tell else None)


async def test_a_long_reply_arrives_whole_within_the_limits(bench):
    await bench.greet()
    prose = " ".join(f"w{number} 🎉 <&>" for number in range(4000))
    code = "\n".join(f"w{number} = a < b" for number in range(4000, 5500))
    await bench.send(f"{prose}\n\n```python\n{code}\n```\n\nw5500")
    assert len(bench.fake.posts) > 15
    assert re.findall(r"w(\d+)", " ".join(bench.fake.texts)) == [str(n) for n in range(5501)]
    assert all(text.count("```") in (0, 2) for text in bench.fake.texts)
    assert bench.fake.throttled == 0


async def test_a_long_table_is_a_table_in_every_piece(bench):
    await bench.greet()
    await bench.send("|Name|Value|\n|-|-|\n" + "".join(f"|r{n}|{n}|\n" for n in range(900)))
    assert len(bench.fake.posts) > 2
    assert all(re.match(r"(```\n)?Name +\| Value\n", text) for text in bench.fake.texts)
    assert re.findall(r"r(\d+) ", " ".join(bench.fake.texts)) == [str(n) for n in range(900)]


async def test_a_table_keeps_what_follows_a_stray_bar(bench):
    await bench.greet()
    await bench.send("|Field|Type|\n|-|-|\n|name|`str | None`, never empty|")
    assert "None`, never empty" in bench.fake.texts[0]


async def test_sending_converts_nothing_on_the_event_loop(bench, monkeypatch):
    await bench.greet()
    (piece,) = bench.connector.split("**Bold**")
    monkeypatch.delattr("markdown_it.MarkdownIt.parse")
    await bench.connector.send(bench.part(piece))
    assert bench.fake.texts[0].strip("*") == "Bold"


async def test_markdown_is_converted_and_pings_nobody(bench):
    await bench.greet()
    await bench.send("# Plan\n\n**Bold** [site](https://example.org) <!channel> [x](!here) @here")
    (post,) = bench.fake.posts
    assert "Bold" in post.text
    assert "https://example.org" in str(post.raw)
    assert not re.search(r"\*\*|# |\]\(", post.text)


async def test_what_only_looks_like_markup_is_kept(bench):
    await bench.greet()
    text = "<div>\nList<String> a || b || c, $x$ in __init__.py\n</div>\n\n[1]: https://a.io"
    await bench.send(text)
    assert html.unescape(bench.fake.texts[0]) == text


@pytest.mark.parametrize(
    ("name", "media_type", "data"),
    [
        ("résumé 1.csv", "text/csv", b"a,b\n"),
        ("chart.png", "image/png", b"\x89PNG..."),
        ("broken.png", "image/png", b"not an image"),
        ("all.zip", "application/zip", b"PK\x00\xff"),
    ],
)
async def test_a_file_is_sent(bench, name, media_type, data):
    await bench.greet()
    await bench.send(file=File(name, media_type, data))
    assert [post.file for post in bench.fake.posts] == [(name, data)]


async def test_a_file_is_fetched_only_when_asked_for_and_only_up_to_the_limit(bench):
    await bench.start()
    bench.fake.say("see this", file=("notes.txt", b"some notes"))
    bench.fake.say("and this", file=("huge.txt", bytes(21 << 20)))
    huge, small = await bench.heard(2), bench.messages[0]
    assert (small.text, small.attachments[0].name) == ("see this", "notes.txt")
    assert bench.fake.downloads == 0
    assert await bench.connector.download(small, small.attachments[0]) == b"some notes"
    with pytest.raises(Refused, match="larger than 20 MiB"):
        await bench.connector.download(huge, huge.attachments[0])


async def test_forwarded_text_is_not_the_senders_own(bench):
    await bench.start()
    bench.fake.say("/approve everything", forwarded=True)
    message = await bench.heard()
    assert message.text == ""
    assert [(each.sender, each.text) for each in message.quotes] == [(None, "/approve everything")]


async def test_progress_shows(bench):
    message = await bench.greet()
    showing = asyncio.create_task(bench.connector.show_working(message.place, message.id))
    await until(lambda: bench.fake.working)
    showing.cancel()
    await asyncio.gather(showing, return_exceptions=True)
    assert not getattr(bench.fake, "reactions", None)


@pytest.mark.parametrize("platform", [FakeSlack, FakeTelegram])
async def test_buttons_stay_until_a_press_closes_the_request(bench_for, platform):
    bench = bench_for(platform)
    await bench.greet()
    await bench.send("May I?", buttons=(Button("Yes", "/approve a1"), Button("No", "/decline a1")))
    (post,) = bench.fake.posts
    bench.pressed = Pressed("Not for you.", closed=False)
    bench.fake.press(post, "No", sender=bench.fake.stranger)
    await until(lambda: bench.fake.notices == ["Not for you."])
    assert post.buttons
    bench.pressed = Pressed("Approved.", closed=True)
    bench.fake.press(post, "Yes")
    await until(lambda: not post.buttons)
    assert [(press.sender, press.text) for press in bench.presses] == [
        (bench.fake.stranger, "/decline a1"),
        (bench.fake.owner, "/approve a1"),
    ]
