"""The listening socket, and uvicorn on it."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator
from typing import Any

lazy import uvicorn

from coterie.domain.errors import Conflict

_BACKLOG = 4096
_KEEP_ALIVE_SECONDS = 120  # Longer than clients keep an idle connection, so that they close first.
_GRACE_SECONDS = 0.1


def listen_on(address: str, setting: str = "http.listen") -> socket.socket:
    host, _, port = address.rpartition(":")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host.strip("[]"), int(port)), family=family, backlog=_BACKLOG)
    except OSError as error:
        reason = (error.strerror or str(error)).partition(" (while")[0]
        raise Conflict(
            f"Cannot listen on {address}: {reason}. "
            f"Stop the program that has the port, or change {setting} in config.yaml."
        ) from None


def url_of(listener: socket.socket) -> str:
    """As a client on this machine reaches it."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@contextlib.asynccontextmanager
async def serving(app: Any, listener: socket.socket) -> AsyncIterator[None]:
    """Uvicorn's own way to stop waits for every request, and ours may wait for days."""
    config = uvicorn.Config(
        app,
        http="httptools",
        ws="none",
        lifespan="off",
        access_log=False,
        log_config=None,
        log_level="warning",
        proxy_headers=False,
        server_header=False,
        date_header=False,
        backlog=_BACKLOG,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
    )
    config.load()
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    await server.startup([listener])
    try:
        yield
    finally:
        state = server.server_state
        for accepting in server.servers:
            accepting.close()
        for connection in list(state.connections):
            connection.shutdown()
        if state.tasks:
            await asyncio.wait(state.tasks, timeout=_GRACE_SECONDS)
        for request in state.tasks:
            request.cancel()
        if state.tasks:
            await asyncio.wait(state.tasks, timeout=1)
        for connection in list(state.connections):
            connection.transport.close()
