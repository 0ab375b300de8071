"""Splits the bytes of a server-sent event stream into the data of its events."""

from coterie.models.provider import Failure

_MAX_LINE = 32 * 2**20


class Lines:
    """Every provider puts one JSON value on one `data:` line, and some omit the blank line."""

    def __init__(self) -> None:
        self._unfinished = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        whole, newline, rest = chunk.rpartition(b"\n")
        if not newline:
            self._unfinished += chunk
            if len(self._unfinished) > _MAX_LINE:
                raise Failure("the stream holds a line of over 32 MiB")
            return []
        lines = (bytes(self._unfinished) + whole).splitlines()
        self._unfinished = bytearray(rest)
        # Older llama.cpp servers send a failure in a field of its own.
        fields = (line.partition(b":") for line in lines if line.startswith((b"data:", b"error:")))
        return [
            data.strip() if name == b"data" else b'{"type":"error","error":%s}' % data
            for name, _, data in fields
            if data.strip()
        ]
