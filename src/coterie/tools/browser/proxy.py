"""A SOCKS5 proxy on loopback that puts the address guard in front of a browser.

Intercepting requests inside the browser would miss redirects, WebSockets and workers, and would
leave Chromium to resolve names a second time. Every TCP connection has to come through here.
"""

import asyncio
import contextlib
from collections.abc import Callable
from ipaddress import ip_address

from coterie.tools.web.guard import AddressGuard, Refused

_VERSION, _CONNECT, _NAME = 5, 1, 3
_ADDRESS_BYTES = {1: 4, 4: 16}
_GRANTED, _NOT_ALLOWED, _UNREACHABLE = 0, 2, 4


class GuardProxy:
    def __init__(self, guard: AddressGuard, report: Callable[[str], None]):
        self.guard = guard
        self._report = report
        self._server: asyncio.Server | None = None
        self._tunnels: set[asyncio.Task[None]] = set()

    async def start(self) -> str:
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        return f"socks5://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"

    def drop_connections(self) -> None:
        for tunnel in self._tunnels:
            tunnel.cancel()

    async def close(self) -> None:
        if self._server:
            self._server.close()
        self.drop_connections()
        await asyncio.gather(*self._tunnels, return_exceptions=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        tunnel = asyncio.create_task(self._serve(reader, writer))
        self._tunnels.add(tunnel)
        tunnel.add_done_callback(self._tunnels.discard)
        tunnel.add_done_callback(lambda _: writer.close())

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.suppress(OSError, EOFError, ValueError):
            host, port = await _destination(reader, writer)
            try:
                far_reader, far_writer = await self.guard.connect(host, port)
            except Refused as refusal:
                self._report(str(refusal))
                _reply(writer, _NOT_ALLOWED)
            except OSError as error:
                self._report(f"Could not reach {host}:{port}: {str(error) or 'timed out'}")
                _reply(writer, _UNREACHABLE)
            else:
                _reply(writer, _GRANTED)
                await asyncio.gather(_pump(reader, far_writer), _pump(far_reader, writer))


async def _destination(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> tuple[str, int]:
    _, methods = await reader.readexactly(2)
    await reader.readexactly(methods)
    writer.write(bytes((_VERSION, 0)))
    version, command, _, kind = await reader.readexactly(4)
    if (version, command) != (_VERSION, _CONNECT) or kind not in (_NAME, *_ADDRESS_BYTES):
        raise ValueError("not a SOCKS5 CONNECT")
    if kind == _NAME:
        host = (await reader.readexactly((await reader.readexactly(1))[0])).decode("ascii")
    else:
        host = str(ip_address(await reader.readexactly(_ADDRESS_BYTES[kind])))
    return host, int.from_bytes(await reader.readexactly(2))


def _reply(writer: asyncio.StreamWriter, code: int) -> None:
    writer.write(bytes((_VERSION, code, 0, 1)) + bytes(6))


async def _pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer), contextlib.suppress(OSError):
        while (chunk := await reader.read(65_536)) and not writer.is_closing():
            writer.write(chunk)
            await writer.drain()
