"""One command's only way to the network: an HTTP proxy that knows which hosts are allowed."""

import asyncio
import re
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from coterie.domain.tools import Call
from coterie.tools.policy import host_allowed
from coterie.tools.web.guard import AddressGuard, Refused, is_public

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
Connect = Callable[[str, int], Awaitable[Streams]]

MAX_CONNECTIONS = 256
MAX_REFUSALS = 10
_HOST = re.compile(r"[a-z0-9_.:-]{1,253}")
_REWRITTEN = ("host:", "connection:", "keep-alive:", "proxy-")


class Proxy:
    def __init__(self, call: Call, unrestricted: bool, inside: Connect | None) -> None:
        self.new_hosts: list[str] = []  # Refused, but a person could allow them.
        self.refusals: list[str] = []  # Refused for good, and why.
        self.reached_outside = False
        self._call = call
        self._unrestricted = unrestricted
        self._inside = inside
        self._guard = AddressGuard(call.seat.settings.config.network.allow_private)

    async def serve(self, listener: socket.socket) -> None:
        """Until cancelled, which ends every connection."""
        loop, slots = asyncio.get_running_loop(), asyncio.Semaphore(MAX_CONNECTIONS)
        async with asyncio.TaskGroup() as connections:
            while await slots.acquire():
                client, _ = await loop.sock_accept(listener)
                served = connections.create_task(self._serve_one(client))
                served.add_done_callback(lambda _: slots.release())

    async def _serve_one(self, client: socket.socket) -> None:
        reader, writer = await asyncio.open_connection(sock=client)
        try:
            host, port, request = _parse(await reader.readuntil(b"\r\n\r\n"))
            far_reader, far_writer = await self._connect(host, port)
        except Refused as refusal:
            writer.write(_response("403 Forbidden", str(refusal)))
        except ValueError, EOFError, asyncio.LimitOverrunError:
            writer.write(_response("400 Bad Request", "This is not an HTTP proxy request."))
        except OSError as error:
            writer.write(_response("502 Bad Gateway", f"Could not connect: {error!r}"))
        else:
            if request:
                far_writer.write(request)
            else:
                writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            sending = asyncio.create_task(_copy(reader, far_writer))
            try:
                await _copy(far_reader, writer)
            finally:
                sending.cancel()
                far_writer.close()
        finally:
            writer.close()

    async def _connect(self, host: str, port: int) -> Streams:
        try:
            address = ip_address("127.0.0.1" if host == "localhost" else host)
        except ValueError:
            address = None
        if self._inside and address and address.is_loopback:
            with suppress(OSError):
                return await self._inside(str(address), port)
        if self._unrestricted:
            streams = await asyncio.open_connection(host, port)
        else:
            # A name is not looked up until it is allowed: the lookup itself could carry data.
            private = address is not None and not is_public(address)
            named_private = self._guard.allows(host, port, "0.0.0.0")
            if not (private or named_private or host_allowed(host, self._call)):
                _note(self.new_hosts, host)
                raise Refused(f"{host} is not an allowed host yet.")
            try:
                streams = await self._guard.connect(host, port)
            except Refused as refusal:
                _note(self.refusals, str(refusal))
                raise
        self.reached_outside = True
        return streams


def opens_loopback(allow_private: tuple[str, ...]) -> bool:
    """Whether some port of this machine's loopback is allowed."""
    guard = AddressGuard(allow_private)
    ports = {0, *(int(port) for entry in allow_private for port in re.findall(r":(\d+)$", entry))}
    return any(
        guard.allows("localhost", port, address)
        for port in ports
        for address in ("127.0.0.1", "::1")
    )


def _parse(head: bytes) -> tuple[str, int, bytes]:
    """The host, the port and the request to send it, which is empty for a tunnel."""
    first, *headers = head.decode("latin-1").removesuffix("\r\n\r\n").split("\r\n")
    method, target, version = first.split(" ")
    url = urlsplit(f"//{target}" if method == "CONNECT" else target)
    host = (url.hostname or "").removesuffix(".")
    if not _HOST.fullmatch(host) or (method != "CONNECT" and url.scheme != "http"):
        raise ValueError(target)
    if method == "CONNECT":
        return host, url.port or 443, b""
    # One request a connection, since the next might be for another host.
    lines = [
        f"{method} {url.path or '/'}{'?' if url.query else ''}{url.query} {version}",
        f"Host: {url.netloc.rpartition('@')[2]}",
        "Connection: close",
        *(header for header in headers if not header.lower().startswith(_REWRITTEN)),
    ]
    return host, url.port or 80, "\r\n".join([*lines, "", ""]).encode("latin-1")


def _response(status: str, text: str) -> bytes:
    body = f"Coterie's sandbox: {text}\n".encode()
    head = f"HTTP/1.1 {status}\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n"
    return head.encode() + body


def _note(notes: list[str], note: str) -> None:
    if note not in notes and len(notes) < MAX_REFUSALS:
        notes.append(note)


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    # uvloop raises RuntimeError for a write after the peer has gone.
    with suppress(OSError, RuntimeError):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
        writer.write_eof()
