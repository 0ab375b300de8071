from hypothesis import given
from hypothesis import strategies as st

from coterie.domain.models import Delta
from coterie.protocols.openai.narration import WITHDRAWN, Narration

replies = st.lists(st.tuples(st.text("ab \n", min_size=1, max_size=3), st.booleans()), max_size=5)


def stream(earlier, last, in_step=True):
    """Each piece comes with whether a second then passes."""
    narration, now, sent = Narration(in_step), 0, ""
    for pieces, end in (*earlier, (last, None)):
        for text, pause in pieces:
            narration.hear(Delta("text", text), now)
            now += pause
            sent += narration.take(now)
        if end == "step":
            narration.step()
        elif end == "reset":
            narration.hear(Delta("reset"), now)
    answer = "".join(text for text, _ in last).strip()
    return sent + narration.finish(answer), answer


@given(replies, st.booleans())
def test_one_reply_adds_up_to_exactly_the_answer(last, in_step):
    sent, answer = stream([], last, in_step)
    assert sent == answer


@given(st.lists(st.tuples(replies, st.sampled_from(["step", "reset"])), max_size=4), replies)
def test_the_answer_always_comes_last_and_stands_apart(earlier, last):
    sent, answer = stream(earlier, last)
    assert sent == answer or sent.endswith(f"\n\n{answer}")


@given(st.lists(st.tuples(replies, st.just("reset")), max_size=4), replies)
def test_nothing_of_a_failed_attempt_stands_unmarked(earlier, last):
    sent, answer = stream(earlier, last)
    assert sent.rpartition(WITHDRAWN)[2] == answer


def test_a_slow_remark_is_kept_and_a_quick_one_is_not():
    assert stream([([("Looking", True)], "step")], [("Found", True)])[0] == "Looking\n\nFound"
    assert stream([([("Looking", False)], "step")], [("Found", True)])[0] == "Found"
