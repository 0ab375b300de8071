"""Session-level advisory locks. PostgreSQL frees them when their holder dies or falls silent."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Collection

import asyncpg

from coterie.store.database import Reader
from coterie.store.postgres.connections import RETRY_SECONDS, Server, is_fault
from coterie.system.background import stop_all

_DUTY, _LABEL = 0x636F7401, 0x636F7402


async def alone(server: Server, duty: str, work: Callable[[], Awaitable[None]]) -> None:
    """Do `work` while this process holds `duty`. It is cancelled if the hold is lost."""
    while True:
        async with session(server) as connection:
            sql = f"SELECT pg_try_advisory_lock({_DUTY}, hashtext($1))"
            while not await connection.fetchval(sql, duty):
                await asyncio.sleep(RETRY_SECONDS)
            working = asyncio.ensure_future(work())
            beating = asyncio.create_task(keep_alive(server, connection))
            try:
                await asyncio.wait([working, beating], return_when=asyncio.FIRST_COMPLETED)
            finally:
                working.cancel()
                await asyncio.wait([working])
                await stop_all([beating])
            if not working.cancelled():
                break
            logging.getLogger(__name__).warning("This process no longer holds %s", duty)
        await asyncio.sleep(RETRY_SECONDS)
    working.result()


async def show_labels(server: Server, labels: Collection[str]) -> None:
    """Until cancelled, `is_shown` is true of each."""
    while True:
        async with session(server) as connection:
            sql = f"SELECT pg_advisory_lock_shared({_LABEL}, hashtext(l)) FROM unnest($1::text[]) l"
            await connection.execute(sql, list(labels))
            await keep_alive(server, connection)
        await asyncio.sleep(RETRY_SECONDS)


def is_shown(db: Reader, label: str) -> bool:
    return bool(
        db.row(
            f"SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND classid = {_LABEL}"
            " AND objid = CAST(hashtext(?) AS OID)"
            " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())",
            label,
        )
    )


@contextlib.asynccontextmanager
async def session(server: Server) -> AsyncIterator[asyncpg.Connection]:
    """Waits for a connection that the server drops if it idles. Losing it ends the block."""
    while True:
        try:
            connection = await server.connect(idle_session_timeout=server.stall)
            break
        except Exception as error:
            if not is_fault(error):
                raise
        await asyncio.sleep(RETRY_SECONDS)
    try:
        yield connection
    except Exception as error:
        if not (is_fault(error) or connection.is_closed()):
            raise
    finally:
        connection.terminate()


async def keep_alive(
    server: Server,
    connection: asyncpg.Connection,
    beat: Callable[[], Awaitable[object]] | None = None,
) -> None:
    """Raises once the connection is lost, and sooner than the server would give its locks away."""
    closed = asyncio.Event()
    connection.add_termination_listener(lambda _: closed.set())
    while True:
        async with asyncio.timeout(server.stall_seconds / 2):
            await (beat() if beat else connection.execute("SELECT 1"))
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(server.stall_seconds / 4):
                await closed.wait()
