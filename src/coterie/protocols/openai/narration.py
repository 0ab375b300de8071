"""Turns live pieces, which can be withdrawn, into a stream of text, which cannot."""

from coterie.domain.models import Delta

HOLD_SECONDS = 0.3
WITHDRAWN = "\n\n[That reply was interrupted. Starting again.]\n\n"


class Narration:
    """Whatever happens, what it sends ends with the whole answer.

    Each reply is held for a moment first. So one that fails at once, or a quick remark ahead of a
    tool call, is never sent. A new attempt that repeats what was sent carries on from there.
    """

    def __init__(self, in_step: bool) -> None:
        self.due: float | None = None  # When what is held may go.
        self._in_step = in_step  # Whether it has heard the current reply from its start.
        self._flowing = False
        self._unsent: list[str] = []  # Of the current reply.
        self._sent: list[str] = []  # Of the current reply, or of a withdrawn attempt at it.
        self._to_repeat = ""  # What a withdrawn attempt sent, and this one has not yet matched.
        self._gap = ""

    def hear(self, delta: Delta, now: float) -> None:
        if delta.kind == "reset":
            self._restart()
        elif delta.kind == "text" and self._in_step:
            self._unsent.append(delta.text)
            if self.due is None and not self._flowing:
                self.due = now + HOLD_SECONDS

    def step(self) -> None:
        """The reply so far led to tool calls, so it stands as a remark and another follows."""
        rest = self._flush() if self._flowing else ""
        if self._sent:
            self._gap = rest + (WITHDRAWN if self._to_repeat else "\n\n")
        self._sent = []
        self._restart()

    def interrupt(self) -> None:
        """The run ended without a reply."""
        self._restart()

    def take(self, now: float) -> str:
        if self.due is not None and now >= self.due:
            self.due, self._flowing = None, True
        return self._flush() if self._flowing else ""

    def finish(self, answer: str) -> str:
        """The rest."""
        sent = "".join(self._sent)
        if not sent:
            return self._gap + answer
        if answer.lstrip().startswith(sent):
            return answer.lstrip()[len(sent) :]
        return WITHDRAWN + answer

    def _restart(self) -> None:
        self._in_step, self._flowing, self.due = True, False, None
        self._unsent, self._to_repeat = [], "".join(self._sent)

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
