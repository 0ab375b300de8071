"""Whatever a person types as a command or a target is understood or refused, never misread."""

import re
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from coterie.actions.commands import HELP, parse_command
from coterie.domain.errors import Invalid
from coterie.threads.targets import resolve_target

COMMANDS = sorted({usage.split()[0] for usage in HELP})
blanks = st.text(" \t\r\n", max_size=3)


@given(st.sampled_from(sorted(HELP)), st.sampled_from([str, str.upper, str.title]), blanks, blanks)
def test_a_command_is_known_in_any_case_and_spacing(usage, case, before, after):
    name, _, argument = case(usage)[1:].partition(" ")
    assert parse_command(before + case(usage) + after) == (name.lower(), argument)


@given(st.lists(st.sampled_from([*COMMANDS, " ", "\n", "/", "x", "é"]), max_size=4).map("".join))
def test_no_word_of_a_message_is_lost_to_a_command(text):
    name, argument = parse_command(text)
    if name is not None:
        assert f"/{name}" in COMMANDS and "\n" not in argument
        assert [f"/{name}", *argument.split()] == text.split()
        assert not argument or name in ("agent", "subagents")


@given(st.sampled_from(["tg:", " tg:", "tg", ""]), st.text(":- \t\n1é", max_size=6))
def test_a_target_reads_back_as_it_was_written(start, rest):
    no_aliases = SimpleNamespace(value=lambda *query: None)
    try:
        target = resolve_target(no_aliases, SimpleNamespace(channels={"tg": None}), start + rest)
    except Invalid:
        assert not re.fullmatch(r"tg:[-1é]+(:[-1é]+)?", (start + rest).strip())
        return
    assert [str(target)] == (start + rest).split()
    assert target.channel == "tg" and target.conversation and target.thread != ""
