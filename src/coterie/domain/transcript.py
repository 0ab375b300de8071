"""Two folds over a session's entries: what the model reads, and where one task stands."""

import re
from collections.abc import Iterable

from coterie.domain.entries import (
    Asked,
    Assistant,
    Ended,
    Entry,
    Marker,
    Message,
    Prefix,
    Started,
    Summary,
    ToolCall,
    ToolResult,
    User,
)
from coterie.domain.files import FileRef
from coterie.domain.tasks import Ending, Outcome

PENDING = "Still pending. Its outcome will arrive in a later message; do not repeat the call."
UNKNOWN = (
    "Outcome unknown: this call started but was interrupted, so it may or may not have taken "
    "effect. Check before you repeat it."
)
MAX_FAILING_REPEATS = 5
MAX_REPEATS = 20  # Higher, because polling for a change repeats a call for good reason.
_FILE_TOKENS = 1600
_URL = re.compile(r"""https?://[^\s<>"'`\]]+""")


def estimate_tokens(text: str) -> int:
    """Errs high for prose and code, and is near for scripts that take three bytes a letter."""
    return len(text.encode(errors="replace")) // 3 + 4


def message_tokens(message: Message) -> int:
    tokens = estimate_tokens(message.text)
    if isinstance(message, Assistant):
        return tokens + sum(estimate_tokens(call.arguments) + 16 for call in message.calls)
    return tokens + _FILE_TOKENS * len(message.files)


class Transcript:
    """The messages of a session, always in a shape that providers accept.

    `messages` only grows between summaries, so each request extends the one before it. When a
    message arrives while calls are open, they are closed as pending, and their real results
    come in later as user turns.
    """

    def __init__(self, start: int = 0, tainted: bool = False) -> None:
        self.length = start  # The number of the next entry.
        self.tainted = tainted
        self.messages: list[Message] = []
        self.tokens = 0
        self._file_bytes = 0
        self.measured_tokens = 0  # What the provider counted at the latest reply.
        self.prefix: Prefix | None = None
        self.markers: dict[str, str] = {}
        self.has_excerpts = False
        self.call_names: dict[str, str] = {}
        self.pending: dict[str, str] = {}
        self._open: dict[str, ToolResult | None] = {}
        self._started: set[str] = set()
        self._supplied: list[str] = []

    @property
    def size(self) -> int:
        """Roughly the bytes that it takes in memory."""
        return 4 * self.tokens + self._file_bytes

    def add(self, entry: Entry) -> None:
        self.length += 1
        match entry:
            case User():
                self._note_source(entry)
                self._close_calls()
                self._append(entry)
            case Assistant():
                self._close_calls()
                self._append(entry)
                self.measured_tokens = entry.context_tokens
                self._open = dict.fromkeys(call.id for call in entry.calls)
            case ToolResult():
                self._add_result(entry)
            case Started():
                self._started.add(entry.call_id)
            case Ended():
                self._close_calls(entry)
                for call_id in entry.calls:
                    self.pending.pop(call_id, None)
                self._append(User(f"[Work on an earlier request ended unanswered: {entry.why}]"))
            case Prefix():
                self.prefix = entry
            case Summary():
                self._restart(entry)
            case Marker():
                self.markers[entry.key] = entry.value

    def supplied(self, url: str) -> bool:
        """Whether a person or an outside result gave this URL, so that it carries nothing out."""
        wanted = _plain(url)
        return any(
            wanted in (_plain(found), _plain(found.partition(")")[0]))  # The end of a link.
            for text in self._supplied
            if wanted in text
            for found in _URL.findall(text)
        )

    def summarized(self, text: str, kept: tuple[Message, ...] = ()) -> Summary:
        """A summary with all that must outlast the messages that it replaces."""
        return Summary(text, kept, self.tainted, dict(self.pending), self.has_excerpts)

    def _note_source(self, message: User | ToolResult) -> None:
        self.tainted |= message.tainted
        self.has_excerpts |= bool(message.stored)
        if message.by_person or (isinstance(message, ToolResult) and message.outside):
            self._supplied.append(message.text)

    def _add_result(self, result: ToolResult) -> None:
        self._note_source(result)
        if result.call_id in self._open:
            self._open[result.call_id] = result
            if all(self._open.values()):
                self._close_calls()
            return
        self._close_calls()
        name = self.pending.pop(result.call_id, "tool")
        heading = f"[Outcome of the pending {name} call {result.call_id}]"
        self._append(User(f"{heading}\n{result.text}", result.files))

    def _close_calls(self, ended: Ended | None = None) -> None:
        """Results follow in the order of their calls, however they finished."""
        for call_id, result in self._open.items():
            if result is None and ended and call_id in ended.calls:
                started = call_id in self._started
                result = ToolResult(call_id, UNKNOWN if started else f"No result: {ended.why}")
            elif result is None:
                self.pending[call_id] = self.call_names[call_id]
            self._append(result or ToolResult(call_id, PENDING))
        self._open = {}
        self._started.clear()

    def _append(self, message: Message) -> None:
        self.messages.append(message)
        self.tokens += message_tokens(message)
        if isinstance(message, Assistant):
            self.call_names.update((call.id, call.name) for call in message.calls)
        else:
            self._file_bytes += sum(len(file.data) for file in message.files)

    def _restart(self, summary: Summary) -> None:
        self.messages, self.tokens, self.prefix = [], 0, None
        # Their ids stay taken, or a late result could be taken for a new call's.
        self.call_names, self.pending = dict(summary.pending), dict(summary.pending)
        self._open, self._supplied = {}, []
        self.has_excerpts, self.measured_tokens, self._file_bytes = summary.has_excerpts, 0, 0
        self.tainted |= summary.tainted
        self._append(User(f"[Summary of the conversation so far]\n{summary.text}"))
        for message in summary.kept:
            self._append(message)
            if not isinstance(message, Assistant):
                self._note_source(message)


def _plain(url: str) -> str:
    return url.partition("#")[0].rstrip(".,;:!?)/")


class Progress:
    """Where one task stands, from its own entries alone."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.briefed = False
        self.ended = False  # It failed or was stopped, and is now being tried again.
        self.turns = 0
        self.rejections = 0
        self.reply: Assistant | None = None  # Its latest, until something answers it.
        self.last_text = ""
        self.open: dict[str, ToolCall] = {}
        self.started: set[str] = set()
        self.asked: dict[str, list[Asked]] = {}
        self.unheard: list[Asked] = []  # What it was waiting for when it last ended.
        self.repeats = 0  # Replies in a row that made the same calls and got the same results.
        self.failing = False  # Every call of the latest reply failed.
        self.cut_short = 0  # Replies in a row that stopped at the output limit.
        self.attachments: dict[str, FileRef] = {}  # By name: a later version replaces one.
        self.steps = 0  # Replies ever, retries included, which makes a call's key unique.
        self.step_of: dict[str, int] = {}  # The reply that made each call.
        self._step: dict[str, tuple[str, ...]] = {}
        self._previous_step: list[tuple[str, ...]] = []
        for entry in entries:
            self.add(entry)

    def add(self, entry: Entry) -> None:
        match entry:
            case User():
                self.briefed |= entry.origin == "brief"
                self.rejections += entry.origin == "feedback"
                self.reply, self.ended = None, False
                if entry.origin == "steer":
                    self.turns = self.repeats = self.cut_short = 0
            case Assistant():
                continued = self.last_text if self.cut_short else ""
                self.cut_short = self.cut_short + 1 if entry.truncated and not entry.calls else 0
                self.last_text = continued + entry.text or self.last_text
                self.turns += 1
                self.steps += 1
                self.reply = entry
                self.open.update((call.id, call) for call in entry.calls)
                self.step_of.update((call.id, self.steps) for call in entry.calls)
                self._step = {}
            case Started():
                self.started.add(entry.call_id)
            case Asked():
                self.started.discard(entry.call_id)
                self.asked.setdefault(entry.call_id, []).append(entry)
            case ToolResult():
                self._finish(entry)
            case Ended():
                waited_for = [asks[-1] for asks in self.asked.values() if not asks[-1].approval]
                self.unheard = self.unheard * self.ended + waited_for
                self.ended, self.reply = True, None
                self.turns = self.rejections = self.repeats = self.cut_short = 0
                self.open, self.started, self.asked = {}, set(), {}

    def overrun(self, max_turns: int) -> Outcome | None:
        """The end of a task that goes round in circles, or on for too long."""
        if self.repeats >= (MAX_FAILING_REPEATS if self.failing else MAX_REPEATS):
            why = f"Stopped after repeating the same call {self.repeats} times with no change."
            return Outcome(Ending.REPEATING, self.last_text, why)
        if self.turns >= max_turns:
            why = f"Reached the turn limit of {max_turns} model calls. A retry continues from here."
            return Outcome(Ending.TURN_LIMIT, self.last_text, why)
        return None

    def _finish(self, result: ToolResult) -> None:
        if result.attachment:
            self.attachments[result.attachment.name] = result.attachment
        call = self.open.pop(result.call_id, None)
        self.started.discard(result.call_id)
        self.asked.pop(result.call_id, None)
        if call is None:
            return
        self._step[call.id] = (call.name, call.arguments, "" if result.error else result.text)
        self.failing = result.error and (self.failing or len(self._step) == 1)
        if not self.open:
            step = sorted(self._step.values())
            self.repeats = self.repeats + 1 if step == self._previous_step else 1
            self._previous_step, self.reply = step, None
