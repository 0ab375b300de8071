"""What the server and the client share: the parts of messages, and Coterie's extension."""

import json
from collections.abc import Iterable

from a2a import types as a2a
from google.protobuf.json_format import MessageToDict

from coterie.domain.files import File

BINDINGS = ("JSONRPC", "HTTP+JSON")
EXTENSION = "urn:coterie:a2a:1"
HOPS_KEY = f"{EXTENSION}/hops"
MEDIA_TYPES = (
    "text/plain",
    "application/json",
    "application/xml",
    "application/yaml",
    "application/pdf",
    "image/png",
    "image/jpeg",
    "image/gif",
    "image/webp",
)


def media_type_of(part: a2a.Part) -> str:
    return part.media_type.partition(";")[0].strip().lower()


def read_parts(parts: Iterable[a2a.Part], between: str = "\n\n") -> tuple[str, tuple[File, ...]]:
    """A file's URL stays text: only a tool may fetch it, under the agent's own permission."""
    texts, files = [], []
    for part in parts:
        match part.WhichOneof("content"):
            case "text":
                texts.append(part.text)
            case "data":
                texts.append(json.dumps(_whole(MessageToDict(part.data)), ensure_ascii=False))
            case "url":
                texts.append(f"[File {part.filename or 'link'}: {part.url}]")
            case "raw":
                media_type = media_type_of(part) or "application/octet-stream"
                files.append(File(part.filename[:255] or "file", media_type, part.raw))
    return between.join(texts), tuple(files)


def file_part(file: File) -> a2a.Part:
    return a2a.Part(raw=file.data, filename=file.name, media_type=file.media_type)


def _whole(value: object) -> object:
    """Protobuf has only floats, which would turn an id of 42 into 42.0."""
    if isinstance(value, dict):
        return {key: _whole(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_whole(each) for each in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
