"""Splitting, markup and pacing."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coterie.chats.pacing import RateLimit
from coterie.chats.slack.messages import Mrkdwn
from coterie.chats.splitting import split, utf16_length
from coterie.chats.telegram.messages import Html, size_of
from tests.fakes.telegram import shown
from tests.support.clock import FakeClock

render = Mrkdwn().render
seeded = settings(derandomize=True, deadline=None, max_examples=120)
MARKS = ["\n", "\n\n", " ", "```", "```py\n", "~~~\n", "\n```\n", "- ", "> ", "|", "&", "🎉", "**"]
MARKS += ["|a|b|\n|-|-|\n", "|-|\n", "|c|d|\n"]
PINGS = ["<!channel>", "<@U1>", "[a](!here)", "](", "[", "!", "<", "&lt;", "`", "<https://a.io>"]


def texts(*pieces):
    repeated = st.tuples(st.sampled_from(pieces), st.sampled_from([1, 1, 1, 2, 90]))
    return st.lists(repeated.map(lambda pair: pair[0] * pair[1]), max_size=60).map("".join)


@seeded
@given(texts(*MARKS, "x", "x x x\n"), st.integers(200, 900))
def test_splitting_keeps_every_word_and_the_limit(text, limit):
    # A fence's first line and a table's head are repeated.
    text = re.sub(r"(?m)^.*(?=\n[ |:]*-[ |:-]*$)", lambda match: match[0].replace("x", "y"), text)
    text = re.sub(r"(```|~~~)(.*)", lambda match: match[0].replace("x", "y"), text)
    pieces = split(text, limit * 2, str)
    assert all(0 < utf16_length(piece) <= limit * 2 for piece in pieces)
    assert sum(piece.count("x") for piece in pieces) == text.count("x")


@seeded
@given(texts(*MARKS, *PINGS))
def test_any_text_fits_slack_and_pings_nobody(text):
    for piece in split(text, 3000, render):
        assert len(piece) <= 3000
        assert not re.search("<(?!https?://|mailto:)", piece)


@seeded
@given(texts(*MARKS, *PINGS, "x", "*", "~~", "![a](https://a.io)", '](https://a.io/"x)', "# "))
def test_any_text_is_html_that_telegram_accepts(text):
    for piece in split(text, 4096, Html().render, size_of):
        assert 0 < utf16_length(shown(piece).strip()) <= 4096


def test_a_cut_code_block_is_closed_and_opened_again():
    pieces = split("Intro\n\n````md\n" + "```\ninner\n```\n" * 200 + "````\n\nEnd", 1000, str)
    assert len(pieces) > 2
    assert all(piece.count("````") == 2 for piece in pieces)
    assert all(piece.startswith("````md\n") for piece in pieces[1:])


def test_text_that_grows_when_converted_still_fills_its_pieces():
    markdown = "```\n" + "x = a < b and c\n" * 5000 + "```"
    assert len(split(markdown, 3000, render)) < len(render(markdown)) / 3000 * 1.2


def test_a_cut_falls_between_paragraphs():
    paragraph = "\n".join(["a line of text"] * 40)
    assert split(f"{paragraph}\r\n\r\n{paragraph}", 1000, str) == [paragraph, paragraph]


@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        ("## A **big** plan", "*A big plan*"),
        ("**b** *i* ~~s~~ `a<b`", "*b* _i_ ~s~ `a&lt;b`"),
        ("3. a\n   - b\n4. c", "3. a\n    • b\n4. c"),
        ("> a\n> b", "> a\n> b"),
        ("[A](https://a.io?b=1&c=2) [f](a.py)", "<https://a.io?b=1&amp;c=2|A> f (a.py)"),
        ("```py\na **b**\n```", "```\na **b**\n```"),
        ("|n|value|\n|-|-|\n|one|1|", "```\nn   | value\none | 1\n```"),
        ("[1]: https://a.io", "[1]: https://a.io"),
        ("> " * 60 + "deep", "&gt; " * 60 + "deep"),
    ],
)
def test_markup(markdown, expected):
    assert render(markdown) == expected


async def test_a_rate_limit_holds_in_every_window_and_for_each_key_apart():
    clock = FakeClock(start=0, auto=True)
    limit, times = RateLimit(clock, 3, 10), []
    for key in "aaabaaaa":
        await limit.wait(key)
        times.append(clock.now())
    assert times == [0, 0, 0, 0, 10, 10, 10, 20]
