"""Turns live pieces, which can be withdrawn, into a stream of text, which cannot."""

from collections.abc import Callable

from coterie.domain.models import Delta

HELD_CHARACTERS = 400
HELD_SECONDS = 0.6
WITHDRAWN = "\n\n[That reply was interrupted. Starting again.]\n\n"


class Narration:
    """Whatever happens, what it sends ends with the whole answer.

    A reply is held until its text has run too long, in characters or in time, to be a remark ahead
    of a tool call. So neither a remark nor an attempt that fails early is sent, and a slow model's
    answer still comes live. A new attempt that repeats what was sent carries on from there.
    """

    def __init__(self, in_step: bool, now: Callable[[], float]) -> None:
        self._now = now
        self._in_step = in_step  # Whether it has heard the current reply from its start.
        self._reply: int | None = None
        self._called = False  # The current reply led to tool calls.
        self._length = 0  # Of the current attempt.
        self._began = self._latest = 0.0  # When its first and its latest text came.
        self._unsent: list[str] = []  # Of the current reply.
        self._sent: list[str] = []  # Of the current reply, or of a withdrawn attempt at it.
        self._to_repeat = ""  # What a withdrawn attempt sent, and this one has not yet matched.
        self._gap = ""

    def hear(self, delta: Delta, reply: int) -> None:
        if reply != self._reply:
            # A long reply without calls was cut off, and this one is its rest.
            if self._reply is not None and (self._called or not self._flowing):
                self._set_aside()
            self._reply, self._called = reply, False
        if delta.kind == "reset":
            self.interrupt()
        elif delta.kind == "text" and self._in_step:
            self._unsent.append(delta.text)
            self._latest = self._now()
            self._began = self._began if self._length else self._latest
            self._length += len(delta.text)

    def step(self) -> None:
        """A reply led to tool calls. This can come late, so it discards nothing by itself."""
        self._called = True
        self._in_step |= self._reply is None

    def interrupt(self) -> None:
        """The attempt ended without a reply."""
        self._in_step, self._length = True, 0
        self._unsent, self._to_repeat = [], "".join(self._sent)

    def take(self) -> str:
        return self._flush() if self._flowing else ""

    def finish(self, answer: str) -> str:
        """The rest."""
        sent = "".join(self._sent)
        if sent and answer.lstrip().startswith(sent):
            return answer.lstrip()[len(sent) :]
        if self._called:
            self._set_aside()
        return (WITHDRAWN if self._sent else self._gap) + answer

    @property
    def _flowing(self) -> bool:
        slow = self._length > 0 and self._latest - self._began > HELD_SECONDS
        return slow or self._length > HELD_CHARACTERS

    def _set_aside(self) -> None:
        """What was sent of the reply stands as a remark, and another reply follows."""
        rest = self.take() if self._sent else ""
        if self._sent:
            self._gap = rest + (WITHDRAWN if self._to_repeat else "\n\n")
        self._sent = []
        self.interrupt()

    def _flush(self) -> str:
        pending = "".join(self._unsent)
        if not self._sent:
            pending = pending.lstrip()
        text = pending.rstrip()  # An answer's ends may be trimmed, so spaces wait for more.
        self._unsent = [pending[len(text) :]]
        if self._to_repeat.startswith(text):
            self._to_repeat = self._to_repeat[len(text) :]
            return ""
        if text.startswith(self._to_repeat):
            text = text[len(self._to_repeat) :]
        else:
            text = ("".join(self._sent).removesuffix(self._to_repeat) + text).lstrip()
            self._sent, self._gap = [], WITHDRAWN
        gap, self._gap, self._to_repeat = self._gap, "", ""
        self._sent.append(text)
        return gap + text
