"""Where a program's own session stands, and what it has not been told yet."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass

import msgspec
from msgspec import Struct

from coterie.domain.entries import Assistant, Marker, Message, ToolResult, User
from coterie.domain.files import IMAGE_TYPES, File
from coterie.domain.ids import derived_id
from coterie.domain.transcript import Transcript

_KEY = "program"
_STEP_CHARACTERS = 2_000
_RECORD_CHARACTERS = 200_000
_RECORD = (
    "[This is Coterie's record of the conversation, some of which you may not have seen. Calls in "
    "it were already made: do not repeat one that has a result.]"
)
_CUT_OFF = (
    "[Your last turn was cut off. A call that was under way may have taken effect, even if it "
    "shows as aborted or not at all. Check before you repeat it.]"
)


class Bookmark(Struct, frozen=True, omit_defaults=True):
    """`told` moves only when a turn ends well, since a killed program may lose its last steps."""

    program: str
    opening: str  # A digest of the first message, which a summary replaces.
    session: str = ""
    told: int = 0  # How many of the transcript's messages that session holds.
    in_turn: bool = False
    instructions: str = ""  # A digest of those that it was last given.
    tokens: int = 0  # Its running totals, where a program reports only those.
    usd: float = 0

    @classmethod
    def of(cls, transcript: Transcript, program: str) -> Bookmark:
        fresh = cls(program, derived_id("m", transcript.messages[0].text))
        if _KEY not in transcript.markers:
            return fresh
        found = msgspec.json.decode(transcript.markers[_KEY], type=cls)
        return found if (found.program, found.opening) == (program, fresh.opening) else fresh

    def marker(self) -> Marker:
        return Marker(_KEY, msgspec.json.encode(self).decode())


@dataclass(frozen=True)
class News:
    text: str
    images: tuple[tuple[str, str], ...] = ()  # Media types and base64.

    @classmethod
    def since(cls, transcript: Transcript, bookmark: Bookmark) -> News:
        messages, names = transcript.messages[bookmark.told :], transcript.call_names
        # What follows the program's own last step is new to it, and goes whole.
        steps = [n for n, message in enumerate(messages) if isinstance(message, Assistant)]
        start = steps[-1] + 1 if steps else 0
        past, new = messages[:start], messages[start:]
        same_request = not any(isinstance(m, User) and m.origin == "brief" for m in past)
        if bookmark.session and not bookmark.in_turn and same_request:
            # So is steering that its last turn could not take, though a step was stored after it.
            past, new = [m for m in past if not _steers(m)], [*filter(_steers, past), *new]
        parts = [_as_text(message, names) for message in new]
        if steps:
            record = "\n\n".join(_as_text(message, names, True) for message in past)
            if len(record) > _RECORD_CHARACTERS:
                half = _RECORD_CHARACTERS // 2
                record = f"{record[:half]}\n[...]\n{record[-half:]}"
            parts = [_RECORD, record, *parts]
        if bookmark.in_turn:
            parts.insert(0, _CUT_OFF)
        files = [file for message in new for file in _files(message)]
        images = [(f.media_type, base64.b64encode(f.data).decode()) for f in files if _shown(f)]
        parts += (f"[The file {f.name} cannot be passed to you.]" for f in files if not _shown(f))
        return cls("\n\n".join(parts), tuple(images))


def _as_text(message: Message, names: Mapping[str, str], brief: bool = False) -> str:
    limit = _STEP_CHARACTERS if brief else None
    if isinstance(message, Assistant):
        said = [f"[You said]\n{message.text}"] if message.text else []
        calls = (f"[Your call {c.id}] {c.name} {c.arguments[:limit]}" for c in message.calls)
        return "\n".join([*said, *calls])
    if isinstance(message, ToolResult):
        name = names.get(message.call_id, "tool")
        return f"[Outcome of the {name} call {message.call_id}]\n{message.text[:limit]}"
    return f"[Message to you]\n{message.text}" if brief else message.text


def _steers(message: Message) -> bool:
    return isinstance(message, User) and message.origin == "steer"


def _files(message: Message) -> tuple[File, ...]:
    return () if isinstance(message, Assistant) else message.files


def _shown(file: File) -> bool:
    return file.media_type in IMAGE_TYPES
