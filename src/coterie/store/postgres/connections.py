"""Connections that give and take the same values as SQLite's, and what their faults mean."""

import asyncio
from collections.abc import Awaitable, Mapping
from dataclasses import dataclass, field
from typing import Any

import asyncpg

from coterie.domain.errors import Invalid, Unavailable

OLDEST_VERSION = 14
STATEMENT_SECONDS = 60
RETRY_SECONDS = 0.5
_CONNECT_SECONDS = 10
# Connection, login, no such database, resources, shutdown, input and output, corruption;
# then a read-only standby, an idle transaction, and a lock that was not granted.
_FAULTS = ("08", "28", "3D", "53", "57", "58", "XX", "25006", "25P03", "55P03")
# PostgreSQL's text cannot hold NUL, so it is escaped with a code point that is no character.
_ESCAPE = "\uffff"


@dataclass(frozen=True)
class Server:
    """A process that is silent for `stall_seconds` loses whatever it holds."""

    url: str = field(repr=False)
    stall_seconds: float

    @property
    def stall(self) -> str:
        return f"{round(self.stall_seconds * 1000)}ms"

    async def connect(self, **settings: str) -> asyncpg.Connection:
        connection = await asyncpg.connect(self.url, **self._options(settings))
        try:
            await _adapt(connection)
        except BaseException:
            connection.terminate()
            raise
        return connection

    def pool(self, size: int, **settings: str) -> Awaitable[asyncpg.Pool]:
        pool: Awaitable[asyncpg.Pool] = asyncpg.create_pool(
            self.url,
            min_size=0,
            max_size=size,
            init=_adapt,
            reset=_keep_session,
            **self._options(settings),
        )
        return pool

    def _options(self, settings: Mapping[str, str]) -> dict[str, Any]:
        always = {
            "application_name": "coterie",
            "tcp_user_timeout": f"{STATEMENT_SECONDS}s",
            "tcp_keepalives_idle": "30s",  # Or a firewall may drop an idle one without a word.
            # Plans are cached, and one made while a table was empty would scan it for ever.
            "enable_seqscan": "off",
            "jit": "off",
        }
        return {
            "timeout": _CONNECT_SECONDS,
            "command_timeout": STATEMENT_SECONDS,
            "statement_cache_size": 400,
            "max_cached_statement_lifetime": 0,
            "server_settings": {**always, **settings},
        }


def is_fault(error: BaseException) -> bool:
    """Whether storage failed, as opposed to the statement being wrong."""
    if isinstance(error, asyncpg.PostgresError):
        return str(error.sqlstate).startswith(_FAULTS)
    lost = OSError | asyncio.TimeoutError | asyncpg.InterfaceError | asyncpg.InternalClientError
    return isinstance(error, lost) and not isinstance(error, ValueError)


def unavailable(error: BaseException) -> Unavailable:
    cause = str(error).partition("\n")[0].rstrip(".") or "it did not answer in time"
    if isinstance(error, asyncpg.InternalClientError):  # Its farewell was read, but not its close.
        cause = "it ended the connection"
    return Unavailable(
        f"Cannot use PostgreSQL: {cause}. Check that it is running, has disk space and is where "
        "`database.url_env` points, then try again."
    )


async def _adapt(connection: asyncpg.Connection) -> None:
    if (version := connection.get_server_version().major) < OLDEST_VERSION:
        raise Invalid(f"PostgreSQL {version} is too old. Upgrade to {OLDEST_VERSION} or later.")
    await connection.set_type_codec(
        "text", schema="pg_catalog", encoder=encode_text, decoder=_decode, format="binary"
    )
    await connection.set_type_codec("numeric", schema="pg_catalog", encoder=str, decoder=_number)


async def _keep_session(connection: asyncpg.Connection) -> None:
    """Views change no session state, so a round trip to reset it is saved."""


def encode_text(text: str) -> bytes:
    return text.replace(_ESCAPE, _ESCAPE + "1").replace("\0", _ESCAPE + "0").encode()


def _decode(data: bytes) -> str:
    return data.decode().replace(_ESCAPE + "0", "\0").replace(_ESCAPE + "1", _ESCAPE)


def _number(text: str) -> int | float:
    """A sum of integers comes back as `numeric`."""
    return float(text) if "." in text else int(text)
