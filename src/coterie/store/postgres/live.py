"""Carries the pieces of replies in progress to every process, by NOTIFY."""

import base64
from itertools import groupby

import msgspec
from msgspec.structs import replace

from coterie.domain.events import Live
from coterie.domain.ids import random_id
from coterie.domain.models import Delta
from coterie.store.feed import Feed
from coterie.store.postgres.database import PostgresDatabase

_PART = 7900  # A payload must be under 8,000 bytes.


class LiveRelay:
    """A batch goes out as numbered parts in one transaction, so they arrive together, in order."""

    def __init__(self, db: PostgresDatabase, feed: Feed) -> None:
        self._db = db
        self._feed = feed
        self._sender = random_id("p")
        self._outgoing: dict[str, list[Live]] = {}
        self._parts: list[str] = []
        db.on_broadcast = self._receive

    def send(self, piece: Live) -> None:
        if not self._outgoing:
            self._db.writer.broadcast(self._payloads)
        self._outgoing.setdefault(piece.task_id, []).append(piece)

    def _payloads(self) -> list[str]:
        outgoing, self._outgoing = self._outgoing, {}
        joined = [
            replace(blank, delta=Delta(blank.delta.kind, "".join(p.delta.text for p in run)))
            for pieces in outgoing.values()
            for blank, run in groupby(pieces, lambda p: replace(p, delta=Delta(p.delta.kind)))
        ]
        text = base64.b64encode(msgspec.msgpack.encode(joined)).decode()
        parts = [text[start : start + _PART] for start in range(0, len(text), _PART)]
        return [f"{self._sender} {n} {len(parts)} {part}" for n, part in enumerate(parts, 1)]

    def _receive(self, payload: str) -> None:
        sender, number, count, part = payload.split(" ")
        if sender == self._sender:
            return
        del self._parts[int(number) - 1 :]
        self._parts.append(part)
        if len(self._parts) < int(count):
            return
        data = base64.b64decode("".join(self._parts))
        for piece in msgspec.msgpack.decode(data, type=list[Live]):
            self._feed.receive(piece)
