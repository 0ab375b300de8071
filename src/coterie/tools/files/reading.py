"""A file as the model sees it: a page of text, an image or a PDF."""

import asyncio
from pathlib import Path
from typing import BinaryIO

from coterie.domain.files import File
from coterie.domain.tools import Output, ToolError
from coterie.tools.files.disk import explained, open_file

PAGE_BYTES = 28_000  # Just under the size at which a result is cut to an excerpt.
MAX_MEDIA_BYTES = 20 << 20
_SMALL_BYTES = 128 << 10  # Reading this much costs less than a hop to a thread.
_MEDIA = {
    ".png": "image/png",
    ".jpg": "image/jpeg",
    ".jpeg": "image/jpeg",
    ".gif": "image/gif",
    ".webp": "image/webp",
    ".pdf": "application/pdf",
}


async def read(path: Path, offset: int, limit: int | None) -> str | Output:
    def content() -> str | Output:
        with file:
            if media_type := _MEDIA.get(path.suffix.lower()):
                return _media(path, file, size, media_type)
            return _page(path, file, size, max(offset, 1), limit)

    with explained(path):
        file, size = open_file(path)
        return content() if size <= _SMALL_BYTES else await asyncio.to_thread(content)


def _media(path: Path, file: BinaryIO, size: int, media_type: str) -> Output:
    if not 0 < size <= MAX_MEDIA_BYTES:
        raise ToolError(f"{path} has {size:,} bytes; an image or PDF must have 1 byte to 20 MiB.")
    attached = File(path.name, media_type, file.read(size))
    return Output(f"{path.name} ({media_type}, {size:,} bytes)", files=(attached,))


def _page(path: Path, file: BinaryIO, size: int, first: int, limit: int | None) -> str:
    if not size:
        return "[The file is empty.]"
    skipped = _skip_lines(file, first - 1)
    data = file.read(PAGE_BYTES)
    if not data:
        raise ToolError(f"{path} ends before line {first}: it has {skipped} line breaks.")
    if b"\0" in data:
        raise ToolError(f"{path} is not UTF-8 text ({size:,} bytes). Inspect it with shell.")
    end = len(data) if file.tell() >= size else data.rfind(b"\n") + 1
    if limit and limit > 0:
        end = min(end, sum(len(line) + 1 for line in data.split(b"\n", limit)[:limit]))
    text = data[: end or None].decode("utf-8-sig", "replace").replace("\r\n", "\n")
    if not end:
        return f"{text}\n[Line {first} is cut here. The next line is offset={first + 1}.]"
    if end == len(data) and file.tell() >= size:
        return text
    after = first + data.count(b"\n", 0, end)
    return f"{text}[Lines {first}-{after - 1} of a {size:,}-byte file. Go on with offset={after}.]"


def _skip_lines(file: BinaryIO, count: int) -> int:
    skipped = 0
    while skipped < count and (block := file.read(1 << 18)):
        breaks = block.count(b"\n")
        if skipped + breaks >= count:
            file.seek(-len(block.split(b"\n", count - skipped)[-1]), 1)
            return count
        skipped += breaks
    return skipped
