"""A server with no reasoning parser sends the reasoning as text, in tags ahead of the answer."""

from coterie.models.provider import Draft

_OPEN, _CLOSE = "<think>", "</think>"


class ThinkTags:
    """Passes text on to a draft, as reasoning where it is. A tag can be split between pieces."""

    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._held = ""
        self._inside = self._past = False

    def say(self, text: str) -> None:
        if self._draft.text:
            self._draft.say(text)
            return
        text, self._held = self._held + text, ""
        if not (self._inside or self._past):
            start = text.lstrip()
            if start.startswith(_OPEN):
                text, self._inside = start.removeprefix(_OPEN), True
            elif _OPEN.startswith(start):
                self._held = text
                return
        if self._inside:
            thought, closed, text = text.partition(_CLOSE)
            if not closed:
                thought, self._held = thought[: -len(_CLOSE)], thought[-len(_CLOSE) :]
            self._draft.think(thought)
            self._inside, self._past = not closed, bool(closed)
        self._draft.say(text.lstrip() if self._past else text)

    def close(self) -> None:
        (self._draft.think if self._inside else self._draft.say)(self._held)
