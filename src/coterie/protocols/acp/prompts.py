"""From an editor's content blocks to a message."""

import base64
import mimetypes
from collections.abc import Sequence
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

from acp import schema

from coterie.domain.errors import Invalid
from coterie.domain.files import File

Block = (
    schema.TextContentBlock
    | schema.ImageContentBlock
    | schema.AudioContentBlock
    | schema.ResourceContentBlock
    | schema.EmbeddedResourceContentBlock
)


def read_prompt(blocks: Sequence[Block]) -> tuple[str, tuple[File, ...]]:
    """A mention stays where it was in the text. A link is only named: the agent's tools read it."""
    words: list[str] = []
    files: list[File] = []
    for block in blocks:
        match block:
            case schema.TextContentBlock():
                words.append(block.text)
            case schema.ResourceContentBlock():
                words.append(_place(block.uri))
            case schema.ImageContentBlock():
                name = f"image-{len(files) + 1}{mimetypes.guess_extension(block.mime_type) or ''}"
                files.append(File(name, block.mime_type, _decode(block.data, name)))
            case schema.EmbeddedResourceContentBlock():
                words.append(_place(block.resource.uri))
                files.append(_embedded(block.resource))
            case _:
                raise Invalid("Coterie takes no audio. Send text, images or files.")
    text = ""
    for word in words:
        text += word if not text or text[-1].isspace() or word[:1].isspace() else f" {word}"
    return text, tuple(files)


def _embedded(resource: schema.TextResourceContents | schema.BlobResourceContents) -> File:
    name = PurePosixPath(_place(resource.uri)).name or "attachment"
    if isinstance(resource, schema.TextResourceContents):
        return File(name, "text/plain", resource.text.encode())
    media_type = resource.mime_type or mimetypes.guess_type(name)[0] or "application/octet-stream"
    return File(name, media_type, _decode(resource.blob, name))


def _place(uri: str) -> str:
    """A file's path, with the lines that were selected. Any other address stays as it is."""
    if not uri.startswith("file:///"):
        return uri
    parts = urlsplit(uri)
    return unquote(parts.path) + (f"#{parts.fragment}" if parts.fragment else "")


def _decode(data: str, name: str) -> bytes:
    try:
        return base64.b64decode(data, validate=True)
    except ValueError:
        raise Invalid(f"{name} is not valid base64. Attach it again.") from None
