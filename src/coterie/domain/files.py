"""Files that travel with messages."""

from msgspec import Struct

# What every model that sees images takes, and what a browser shows without running anything.
IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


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
