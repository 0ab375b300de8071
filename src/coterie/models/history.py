"""Fits a neutral history to one model, before a wire format spells it out."""

import re
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from coterie.domain.entries import Assistant, Message, ToolResult, User
from coterie.domain.files import IMAGE_TYPES, File
from coterie.domain.models import ModelInfo

PDF = "application/pdf"
_MAX_IMAGE = 5 * 2**20 * 3 // 4  # Anthropic's limit, which is the lowest, counts base64.
_MAX_FILES, _MAX_FILE_BYTES = 80, 20 * 2**20  # In one request.
_MAX_TEXT_FILE = 30_000
_TEXT = re.compile(r"text/|application/(json|xml|yaml|x-yaml|toml)")


class Refused:
    """Pieces of history that a model rejected. Sending them again would fail every later turn."""

    def __init__(self) -> None:
        self.native: set[int] = set()
        self.files: set[int] = set()

    def refuse_native(self, sent: Sequence[Message]) -> bool:
        marks = {_mark(m) for m in sent if isinstance(m, Assistant) and m.native is not None}
        self.native |= marks
        return bool(marks)

    def refuse_files(self, sent: Sequence[Message], newest_only: bool) -> bool:
        groups = [m.files for m in sent if not isinstance(m, Assistant) and m.files]
        for files in groups[-1:] if newest_only else groups:
            self.files.update(hash(file.data) for file in files)
        return bool(groups)


def _mark(message: Assistant) -> int:
    return hash(msgspec.json.encode((message.native, message.reasoning)))


def fit(
    messages: Sequence[Message], model: str, info: ModelInfo, refused: Refused
) -> list[Message]:
    """Starts and ends on the user's side; no turn is blank; holds nothing foreign to `model`."""
    fitted: list[Message] = []
    room = _Room(info, refused)
    for message in reversed(messages):  # The newest files have the first claim on the room.
        if isinstance(message, Assistant):
            if (message.native is not None or message.reasoning) and (
                message.model != model or (refused.native and _mark(message) in refused.native)
            ):
                message = replace(message, native=None, reasoning="")
            if not message.calls and (not message.text or message.text.isspace()):
                continue
        else:
            if message.files:
                message = room.admit(message)
            if not message.text or message.text.isspace():
                message = replace(message, text="(see attached)" if message.files else "(empty)")
        fitted.append(message)
    if not fitted or not isinstance(fitted[-1], User):
        fitted.append(User("(start of the conversation)"))
    fitted.reverse()
    if isinstance(fitted[-1], Assistant):
        fitted.append(User("Continue."))
    return fitted


class _Room:
    """Decides which files go to the model, and writes a note for each of the others."""

    def __init__(self, info: ModelInfo, refused: Refused) -> None:
        self._info, self._refused = info, refused
        self._count, self._bytes = _MAX_FILES, _MAX_FILE_BYTES

    def admit(self, message: User | ToolResult) -> User | ToolResult:
        kept, lines = [], [message.text] if message.text else []
        for file in message.files:
            if _TEXT.match(file.media_type) and len(file.data) <= _MAX_TEXT_FILE:
                text = file.data.decode("utf-8-sig", errors="replace")
                lines.append(f"[Attached file {file.name}]\n{text}")
            elif why := self._obstacle(file):
                size = f"{file.media_type}, {len(file.data):,} bytes"
                lines.append(f"[Attached file {file.name} ({size}) is not shown: {why}.]")
            else:
                kept.append(file)
                self._count -= 1
                self._bytes -= len(file.data)
        return replace(message, text="\n".join(lines), files=tuple(kept))

    def _obstacle(self, file: File) -> str | None:
        image = file.media_type in IMAGE_TYPES
        if _TEXT.match(file.media_type):
            return "it is too large"
        if not (self._info.images if image else file.media_type == PDF and self._info.pdf):
            return "this model cannot read that type"
        if not file.data:
            return "it is empty"
        if len(file.data) > (_MAX_IMAGE if image else _MAX_FILE_BYTES):
            return "it is too large"
        if self._refused.files and hash(file.data) in self._refused.files:
            return "the provider refused it"
        if self._count == 0 or len(file.data) > self._bytes:
            return "newer files fill the request"
        return None
