from hypothesis import given
from hypothesis import strategies as st

from coterie.domain.models import Delta
from coterie.protocols.openai.narration import HELD_CHARACTERS, HELD_SECONDS, WITHDRAWN, Narration
from tests.support.clock import FakeClock

LONG = "x" * (HELD_CHARACTERS + 1)
short = st.text("ab \n", min_size=1, max_size=3)
remarks = st.lists(st.tuples(short, st.booleans()), max_size=5)
replies = st.lists(st.tuples(short | st.just(LONG), st.booleans()), max_size=5)


def stream(earlier, last, in_step=True):
    """Each piece comes with whether the stream is then written to. A `late` step is heard only
    after the next reply's first piece."""
    narration, reply, late, sent = Narration(in_step, FakeClock().now), 0, False, ""
    for pieces, end in (*earlier, (last, None)):
        for text, written in pieces:
            narration.hear(Delta("text", text), reply)
            if late:
                narration.step()
                late = False
            sent += narration.take() if written else ""
        if end == "step":
            narration.step()
        elif end == "reset":
            narration.hear(Delta("reset"), reply)
        late, reply = end == "late", reply + (end != "reset")
    answer = "".join(text for text, _ in last).strip()
    return sent + narration.finish(answer), answer


@given(
    st.lists(st.tuples(remarks, st.sampled_from(["step", "late", "reset"])), max_size=4),
    replies,
    st.booleans(),
)
def test_remarks_and_early_failures_leave_exactly_the_answer(earlier, last, in_step):
    sent, answer = stream(earlier, last, in_step)
    assert sent == answer


@given(
    st.lists(st.tuples(replies, st.sampled_from(["step", "late", "reset"])), max_size=4), replies
)
def test_the_answer_always_comes_last_and_stands_apart(earlier, last):
    sent, answer = stream(earlier, last)
    assert sent == answer or sent.endswith(f"\n\n{answer}")


@given(st.lists(st.tuples(replies, st.just("reset")), max_size=4), replies)
def test_nothing_of_a_failed_attempt_stands_unmarked(earlier, last):
    sent, answer = stream(earlier, last)
    assert sent.rpartition(WITHDRAWN)[2] == answer


def test_a_long_remark_stands_as_a_paragraph():
    assert stream([([(LONG, True)], "step")], [("Found", True)])[0] == f"{LONG}\n\nFound"


def test_a_reply_that_was_cut_off_flows_on():
    narration = Narration(True, FakeClock().now)
    narration.hear(Delta("text", LONG), 0)
    assert narration.take() == LONG
    narration.hear(Delta("text", " and so"), 1)
    assert (narration.take(), narration.finish(f"{LONG} and so on")) == (" and so", " on")


def test_a_slow_models_short_answer_comes_live_but_a_remark_before_a_slow_call_does_not():
    clock = FakeClock()
    narration = Narration(True, clock.now)
    narration.hear(Delta("text", "Let me look."), 0)
    clock.advance(10)
    assert narration.take() == ""
    narration.step()
    narration.hear(Delta("text", "It is"), 1)
    assert narration.take() == ""
    clock.advance(HELD_SECONDS * 2)
    narration.hear(Delta("text", " blue"), 1)
    assert narration.take() == "It is blue"
    assert narration.finish("It is blue.") == "."
