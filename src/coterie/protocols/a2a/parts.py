"""What the server and the client share: the parts of messages, and Coterie's extension."""

import json
from collections.abc import Iterable

from a2a import types as a2a
from google.protobuf.json_format import MessageToDict, ParseDict

from coterie.domain.files import IMAGE_TYPES, File
from coterie.domain.nesting import decode_json

BINDINGS = ("JSONRPC", "HTTP+JSON")
EXTENSION = "urn:coterie:a2a:1"
HOPS_KEY = f"{EXTENSION}/hops"
STEER_KEY = f"{EXTENSION}/steer"
JSON = "application/json"
MEDIA_TYPES = (
    "text/plain",
    JSON,
    "application/xml",
    "application/yaml",
    "application/pdf",
    *IMAGE_TYPES,
)
_MAX_DATA_CHARACTERS = 100_000  # Protobuf builds a value a field at a time.
_MAX_DATA_DEPTH = 24  # Each level is three of the hundred that protobuf's parsers allow.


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


def data_part(text: str) -> a2a.Part | None:
    """None unless the text is one JSON object that a data part carries unchanged."""
    if len(text) > _MAX_DATA_CHARACTERS or not text.lstrip().startswith("{"):
        return None
    try:
        value = decode_json(text, object)
    except ValueError:
        return None
    return ParseDict({"data": value, "mediaType": JSON}, a2a.Part()) if _fits(value, 0) else None


def _fits(value: object, depth: int) -> bool:
    if isinstance(value, dict | list):
        inner = value.values() if isinstance(value, dict) else value
        return depth < _MAX_DATA_DEPTH and all(_fits(each, depth + 1) for each in inner)
    return not isinstance(value, int) or abs(value) <= 2**53


def file_part(file: File) -> a2a.Part:
    return a2a.Part(raw=file.data, filename=file.name, media_type=file.media_type)


def _whole(value: object) -> object:
    """Protobuf has only floats, which would turn an id of 42 into 42.0."""
    if isinstance(value, dict):
        return {key: _whole(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_whole(each) for each in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
