from a2a import types as a2a
from hypothesis import given
from hypothesis import strategies as st

from coterie.domain.events import Live
from coterie.domain.models import Delta
from coterie.protocols.a2a.streams import _Chunks

TEXT = st.text("ab ", min_size=1, max_size=3)


@given(st.lists(st.sampled_from(["<reset>", "<step>", "<send>"]) | TEXT), TEXT)
def test_whatever_was_streamed_a_client_ends_with_the_answer(happenings, answer):
    chunks, updates = _Chunks(a2a.Task(id="t"), True), []
    reply = 0
    for each in happenings:
        if each == "<send>":
            updates += [chunks.take()] if chunks.unsent else []
        elif each == "<step>":
            reply += 1
        else:
            delta = Delta("reset") if each == "<reset>" else Delta("text", each)
            chunks.hear(Live("t", "t", None, delta, reply))
    updates.append(chunks.finish(a2a.Artifact(artifact_id="t", parts=[{"text": answer}])))
    shown = None
    for update in updates:
        shown = (shown if update.append else "") + update.artifact.parts[0].text
    assert (shown, updates[-1].last_chunk) == (answer, True)
