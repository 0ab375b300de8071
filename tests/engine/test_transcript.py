"""Whatever order entries come in, the fold gives what providers accept."""

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from coterie.agent.compaction import _cut
from coterie.domain.entries import Assistant, Ended, Entry, Started, ToolCall, ToolResult, User
from coterie.domain.transcript import Transcript

ACTS = st.lists(
    st.tuples(
        st.sampled_from(["user", "reply", "result", "result", "start", "end", "summary"]),
        st.integers(0, 5),
        st.booleans(),
    ),
    max_size=40,
)


def entry_for(act, number, tainted, transcript, unanswered):
    serial = transcript.length
    if act == "reply":
        calls = tuple(ToolCall(f"c{serial}_{n}", "tool", "{}") for n in range(number % 4))
        unanswered += [call.id for call in calls]
        return Assistant("text", calls)
    if act == "start" and unanswered:
        return Started(unanswered[number % len(unanswered)])
    if act == "result" and unanswered:
        return ToolResult(unanswered.pop(number % len(unanswered)), f"<{serial}>", tainted=tainted)
    if act == "end":
        calls, unanswered[:] = tuple(unanswered[:number]), unanswered[number:]
        return Ended("stopped", calls)
    if act == "summary" and transcript.messages and isinstance(transcript.messages[-1], User):
        kept = transcript.messages[_cut(transcript.messages, number * 20) :]
        return transcript.summarized("gist", tuple(kept))
    return User(f"<{serial}>", tainted=tainted)


def check_pairs(messages):
    waiting = []
    for message in messages:
        if isinstance(message, ToolResult):
            assert message.call_id == waiting.pop(0)
        else:
            assert not waiting
            waiting = [call.id for call in getattr(message, "calls", ())]
    assert not waiting


@settings(max_examples=300)
@given(ACTS)
def test_the_fold_pairs_calls_only_grows_and_loses_nothing(acts):
    transcript, unanswered, stored, since_summary = Transcript(), [], [], []
    for act in [*acts, ("user", 0, False)]:
        entry = entry_for(*act, transcript, unanswered)
        before = list(transcript.messages)
        transcript.add(entry)
        stored.append(entry)
        if entry.__struct_config__.tag == "summary":
            since_summary = []
        else:
            assert transcript.messages[: len(before)] == before
        since_summary.append(entry)
    check_pairs(transcript.messages)
    assert set(transcript.pending) == set(unanswered)
    assert transcript.tainted == any(getattr(entry, "tainted", False) for entry in stored)
    texts = "".join(message.text for message in transcript.messages)
    for entry in since_summary:
        assert not isinstance(entry, User | ToolResult) or texts.count(entry.text) == 1

    reloaded = Transcript(len(stored) - len(since_summary))
    for entry in msgspec.json.decode(msgspec.json.encode(since_summary), type=list[Entry]):
        reloaded.add(entry)
    assert vars(reloaded) == vars(transcript)
