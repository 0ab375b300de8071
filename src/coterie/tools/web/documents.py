"""A download as pages of text, or as a file for the model to look at."""

import asyncio
import math
from dataclasses import dataclass
from pathlib import PurePosixPath
from urllib.parse import urlsplit

from w3lib.encoding import html_to_unicode

from coterie.domain.files import IMAGE_TYPES, File
from coterie.system.apart import run_module
from coterie.tools.web.download import Download
from coterie.tools.web.errors import RemoteError

PAGE_BYTES = 24_000  # Below the size at which a result is stored and excerpted.
_MAX_FILE_BYTES = 5_000_000
_HTML = ("text/html", "application/xhtml+xml")


@dataclass(frozen=True)
class Document:
    url: str
    status: int
    pages: tuple[str, ...]
    files: tuple[File, ...] = ()


async def read_document(found: Download, seconds: float) -> Document:
    if found.media_type in IMAGE_TYPES:
        return _as_file(found, found.media_type, "An image.")
    if found.body.startswith(b"%PDF-"):
        if not (text := await _convert("pdf", found, seconds)):
            return _as_file(found, "application/pdf", "A PDF with no text in it.")
    elif found.media_type in _HTML and found.body.strip():
        text = await _convert("html", found, seconds)
    else:
        text = (await asyncio.to_thread(html_to_unicode, found.content_type, found.body))[1]
        if "\0" in text[:4096]:
            raise RemoteError(f"This is {found.media_type}, not text, HTML, PDF or an image.")
    text = text if text.strip() else "(No text. The page may need JavaScript.)"
    return Document(found.url, found.status, await asyncio.to_thread(paginate, text))


def paginate(text: str, size: int = PAGE_BYTES) -> tuple[str, ...]:
    """Pieces of at most `size` bytes that join to `text`, cut at line ends where one is near."""
    data, start, pages = text.encode(), 0, []
    while len(data) - start > size:
        end = data.rfind(b"\n", start + size // 2, start + size) + 1 or start + size
        while data[end] & 0xC0 == 0x80:  # The middle of a character.
            end -= 1
        pages.append(data[start:end].decode())
        start = end
    return (*pages, data[start:].decode())


def _as_file(found: Download, media_type: str, note: str) -> Document:
    if len(found.body) > _MAX_FILE_BYTES:
        raise RemoteError(f"{note} It is over {_MAX_FILE_BYTES // 1_000_000} MB, too big to show.")
    name = PurePosixPath(urlsplit(found.url).path).name or "download"
    return Document(found.url, found.status, (note,), (File(name, media_type, found.body),))


async def _convert(kind: str, found: Download, seconds: float) -> str:
    arguments = (kind, found.url, found.content_type, str(math.ceil(seconds)))
    process = await run_module("coterie.tools.web.convert", *arguments, given=found.body)
    if process.returncode == 0:
        return process.stdout.decode()
    cause = process.stderr.decode(errors="replace").strip().rpartition("\n")[2][:300]
    if process.returncode != 1:
        cause = f"it takes over {seconds:g} seconds or too much memory"
    raise RemoteError(f"Could not read this {kind.upper()}: {cause}.")
