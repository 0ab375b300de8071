"""Where a task stands with its peer, worked out from the task's own entries."""

from collections.abc import Iterable

import msgspec
from msgspec import Struct

from coterie.domain.entries import Ended, Entry, Marker, User
from coterie.domain.files import FileRef
from coterie.store.database import to_json

CONTEXT = "a2a.context"  # The session's marker for the peer's id of the conversation.
_SENDING, _SENT, _UNSENT, _FINISHED = "a2a.sending", "a2a.sent", "a2a.unsent", "a2a.finished"


class Letter(Struct, frozen=True):
    """A message, stored before it is sent so that a repeat is the very same."""

    id: str
    text: str
    covers: int  # How many of the unsent entries it carries.
    with_files: bool
    context: str
    question: str  # The one that it answers.
    steers: bool = False  # It goes to a task that is under way.


class Ledger:
    def __init__(self, entries: Iterable[tuple[float, Entry]], with_notes: bool) -> None:
        self.unsent: list[User] = []
        self.letter: Letter | None = None  # It may or may not have arrived.
        self.remote_id = ""
        self.answered = ""
        self.files: tuple[FileRef, ...] = ()  # Of the peer's latest answer.
        self.serial = 0
        self.since = 0.0  # When something last happened.
        self._said: list[User] = []
        self._with_notes = with_notes
        for at, entry in entries:
            self.add(at, entry)

    def add(self, at: float, entry: Entry) -> None:
        match entry:
            case User() if entry.origin != "note" or self._with_notes:
                self._with_notes &= entry.origin != "brief"
                self._said.append(entry)
                self.unsent.append(entry)
                self.since = at
            case Ended():
                # The peer's task has been cancelled, so a retry starts another.
                self.unsent, self.letter, self.remote_id = list(self._said), None, ""
                self.serial += 1
                self.since = at
            case Marker(key) if key == _SENDING:
                self.letter = msgspec.json.decode(entry.value, type=Letter)
            case Marker(key) if key == _UNSENT:
                self.letter = None
            case Marker(key) if key == _SENT and self.letter:
                del self.unsent[: self.letter.covers]
                self.answered, self.letter, self.remote_id = self.letter.question, None, entry.value
                self.serial += 1
                self.since = at
            case Marker(key) if key == _FINISHED:
                self.remote_id = ""
                self.files = msgspec.json.decode(entry.value or "[]", type=tuple[FileRef, ...])


def sending(letter: Letter) -> Marker:
    return Marker(_SENDING, to_json(letter))


def not_sent() -> Marker:
    return Marker(_UNSENT, "")


def sent(remote_id: str) -> Marker:
    return Marker(_SENT, remote_id)


def finished(files: tuple[FileRef, ...] = ()) -> Marker:
    return Marker(_FINISHED, to_json(files))
