"""JSON from people, models and other programs, read within a limit on how deep it nests."""

import re
from array import array
from itertools import accumulate

import msgspec

# Only the C stack stops the decoder, tens of thousands of levels down. What reads the value next,
# such as the schema validator, needs more stack for each level, and would end the process.
MAX_DEPTH = 200

_STRINGS = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"')
_UP_OR_DOWN = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")  # As signed bytes, 1 and -1.
_NOT_BRACKETS = bytes(range(256)).translate(None, b"[{]}")


def decode_json[T](text: str | bytes, kind: type[T]) -> T:
    """Raises `msgspec.DecodeError` for whatever it does not read."""
    try:
        value = msgspec.json.decode(text, type=kind)
        if not _too_deep(text.encode() if isinstance(text, str) else text):
            return value
    except RecursionError:
        pass
    raise msgspec.DecodeError(f"it nests over {MAX_DEPTH} levels deep")


def _too_deep(document: bytes) -> bool:
    if document.count(b"[") + document.count(b"{") <= MAX_DEPTH:
        return False
    steps = array("b", _STRINGS.sub(b"", document).translate(_UP_OR_DOWN, _NOT_BRACKETS))
    return max(accumulate(steps), default=0) > MAX_DEPTH
