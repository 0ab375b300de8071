"""Splits the bytes of a stream into the data of its events."""

import codecs

from coterie.models.provider import Failure
from coterie.models.wires.common import is_json

_MAX_LINE = 32 * 2**20


class Lines:
    """Reads server-sent events, with or without their blank lines, and bare lines of JSON."""

    def __init__(self) -> None:
        self._unfinished = bytearray()
        self._data: list[bytes] = []

    def feed(self, chunk: bytes) -> list[bytes]:
        whole, newline, rest = chunk.rpartition(b"\n")
        if not newline:
            self._unfinished += chunk
            if len(self._unfinished) > _MAX_LINE:
                raise Failure("the stream holds a line of over 32 MiB")
            return []
        text = b"".join((self._unfinished, whole, newline)).removeprefix(codecs.BOM_UTF8)
        self._unfinished = bytearray(rest)
        events: list[bytes] = []
        for line in text.splitlines():
            if self._data and (not line or self._is_whole()):
                events.append(self._take())
            if line.startswith(b"data:"):
                if data := line[5:].strip():
                    self._data.append(data)
            elif line.startswith(b"{"):
                events.append(line)
            elif line.startswith(b"error:"):  # As older llama.cpp servers send a failure.
                events.append(b'{"type":"error","error":%s}' % line[6:])
        return [*events, self._take()] if self._is_whole() else events

    def close(self) -> list[bytes]:
        return self.feed(b"\n\n")

    def _is_whole(self) -> bool:
        """Only a first line is tried, or an event of many lines would be parsed for each."""
        return len(self._data) == 1 and (self._data[0] == b"[DONE]" or is_json(self._data[0]))

    def _take(self) -> bytes:
        data, self._data = b"\n".join(self._data), []
        return data
