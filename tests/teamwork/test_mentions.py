import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coterie.actions.addressing import names_of
from coterie.domain.errors import Invalid
from coterie.domain.settings import AgentSettings, Config
from coterie.threads.mentions import find_mentions

SHOWN = {
    "build": "",
    "build-bot": "",
    "QA": "Quality Lead",
    "집사": "",
    "小明": "",
    "Иван": "",
    "zoë": "",
    "hindi": "मीरा",
}
NAMES = names_of(
    Config(agents={n: AgentSettings(name=n, model="m", display_name=d) for n, d in SHOWN.items()})
)


def read(text):
    return " ".join(
        (m.agents[0] if m.agents else f"?{m.name}") + (f":{m.role}" if m.role else "")
        for m in find_mentions(text, NAMES)
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("@build fix it", "build"),
        ("\ufeff@BUILD, @qa.\r\nAnd @build again", "build QA"),
        ("    @build fix it", "build"),
        ("@build-bot and (@build)", "build-bot build"),
        ("@build:Review it, then @build: ship", "build:review build"),
        ("**@build** _@qa_ @zoë's turn", "build QA zoë"),
        ("@build - now; @qa-", "build QA"),
        ("@quality lead, look", "QA"),
        ("@집사님 부탁해요", "집사"),
        ("请＠小明：看一下", "小明"),
        ("@ИВАН и @मीरा", "Иван hindi"),
        (unicodedata.normalize("NFD", "@zoë @집사"), "zoë 집사"),
        ("@builder @build-x @build_2", "?builder ?build-x ?build_2"),
        ("- one\n    - @build two\n> @qa", "build QA"),
        ("me@build.com a.b+@qa.org 홍길동@build.kr git@build:repo", ""),
        ("https://example.org/@build and @build/package", ""),
        ("`@build` and ``a ` @qa`` and \\@build", ""),
        ("```py\n@build\n```\n~~~\n@qa", ""),
        ("Look:\n\n    @build\n    def f(): ...", ""),
        ("It`s @build", "build"),
        ("meet @ noon, 3 @5pm, @@, @pytest.fixture @cache(1)", ""),
    ],
)
def test_what_counts_as_a_mention(text, expected):
    assert read(text) == expected


def test_too_many_are_refused():
    with pytest.raises(Invalid, match="up to 20 mentions"):
        read(" ".join(f"@build:r{n}" for n in range(21)))


@given(st.text("@build:qa \n-_.집사", max_size=60))
def test_nothing_in_a_fence_is_a_mention(text):
    assert read(f"```\n{text}\n```\n@qa") == "QA"
