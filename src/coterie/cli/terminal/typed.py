"""From the command line to a message."""

import mimetypes
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from coterie.domain.errors import Invalid
from coterie.domain.files import IMAGE_TYPES, File

MAX_BYTES = 20 << 20  # Of stdin, and of all attachments together.


def read_text(words: Sequence[str]) -> str:
    """The words joined. A `-` among them stands for stdin, as a paragraph of its own."""
    if "-" not in words:
        return " ".join(words)
    piped = _decode(sys.stdin.buffer.read(MAX_BYTES + 1), "Standard input")
    at = words.index("-")
    after = [word for word in words[at:] if word != "-"]
    return "\n\n".join(filter(None, (read_text(words[:at]), piped, read_text(after))))


def read_attachments(paths: Sequence[Path]) -> tuple[File, ...]:
    files, room = [], MAX_BYTES
    for path in paths:
        try:
            with path.open("rb") as file:
                data = file.read(room + 1)
        except OSError as error:
            raise Invalid(f"Cannot attach {path}: {error.strerror}. Check the path.") from None
        if (room := room - len(data)) < 0:
            raise Invalid(f"Attachments are over {MAX_BYTES >> 20} MiB. Name {path} in the text.")
        media_type = mimetypes.guess_type(path.name)[0] or ""
        # A name says little about text: `.ts` passes for video, and `.toml` for nothing.
        if media_type not in (*IMAGE_TYPES, "application/pdf"):
            _decode(data, f"{path}, which is no image or PDF,")
            media_type = "text/plain"
        files.append(File(path.name, media_type, data))
    return tuple(files)


def current_folder() -> str:
    try:
        return _decode(os.getcwdb(), "The current folder's name")
    except FileNotFoundError:
        raise Invalid("The current folder no longer exists. Change to one that does.") from None


def _decode(data: bytes, what: str) -> str:
    if len(data) > MAX_BYTES:
        raise Invalid(f"{what} is too long. Put it in a file in the workspace and name the file.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Invalid(f"{what} is not UTF-8 text. Convert it to UTF-8.") from None
