"""Files that travel with messages."""

from msgspec import Struct


class File(Struct, frozen=True):
    name: str
    media_type: str
    data: bytes


class FileRef(Struct, frozen=True):
    """A stored file, without its bytes."""

    id: str
    name: str
    media_type: str
    size: int
