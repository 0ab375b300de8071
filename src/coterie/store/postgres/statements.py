"""Saves round trips under the write lock: writes whose result nobody reads travel together.

asyncpg has no pipeline, but one script can run many prepared statements. A script takes no bound
values, so only numbers and base64 are ever written into it.
"""

import base64
from collections.abc import Sequence
from typing import Any

import asyncpg

from coterie.store.postgres.bridge import fetch, numbered
from coterie.store.postgres.connections import encode_text

_WRITES = ("INSERT ", "UPDATE ", "DELETE ")
_MOST_PREPARED = 400
_MOST_HELD = 64
_MOST_VALUES = 32
_LONGEST_TEXT = 8000  # Past this, binding costs less than the trip.


class Statements:
    """Of one connection. A held statement's error is raised by the `send` that carries it."""

    def __init__(self, connection: asyncpg.Connection) -> None:
        self._connection = connection
        self._names: dict[str, str] = {}
        self._held: list[str] = []

    async def execute(self, sql: str, arguments: Sequence[Any]) -> None:
        values = list(map(_spelled, arguments)) if len(arguments) <= _MOST_VALUES else []
        known = sql in self._names or len(self._names) < _MOST_PREPARED
        if not (known and values and all(values) and sql.startswith(_WRITES)):
            await self.send()
            await fetch(self._connection, sql, arguments)
            return
        if sql not in self._names:
            name = f"write_{len(self._names)}"
            await self._connection.execute(f"PREPARE {name} AS {numbered(sql)}")
            self._names[sql] = name
        self._held.append(f"EXECUTE {self._names[sql]}({', '.join(values)})")
        if len(self._held) >= _MOST_HELD:
            await self.send()

    async def send(self, *then: str) -> None:
        script, self._held = [*self._held, *then], []
        if script:
            await self._connection.execute("; ".join(script))

    def discard(self) -> None:
        self._held.clear()


def _spelled(value: object) -> str:
    """Empty for a value that has to be bound."""
    if value is None:
        return "NULL"
    if type(value) is int:
        return str(value)
    if type(value) is float:
        return f"float8 '{value!r}'"
    if isinstance(value, str) and len(value) <= _LONGEST_TEXT:
        digits = base64.b64encode(encode_text(value)).decode()
        return f"convert_from(decode('{digits}', 'base64'), 'UTF8')"
    return ""
