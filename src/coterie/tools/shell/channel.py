"""Coterie's end of the link to the attendant or the supervisor."""

import asyncio
import socket
from contextlib import suppress


class Channel:
    def __init__(self) -> None:
        self._near, self.far = socket.socketpair()
        self._near.setblocking(False)
        self._turn = asyncio.Lock()

    async def receive_socket(self) -> socket.socket:
        """A socket that was made in the sandbox's network."""
        loop, readable = asyncio.get_running_loop(), asyncio.Event()
        descriptor = self._near.fileno()
        loop.add_reader(descriptor, readable.set)
        try:
            await readable.wait()
        finally:
            loop.remove_reader(descriptor)
        problem, descriptors, *_ = socket.recv_fds(self._near, 1024, 1)
        if not descriptors:
            raise ConnectionError(problem.decode() or "its helper process has ended")
        received = socket.socket(fileno=descriptors[0])
        received.set_inheritable(False)
        received.setblocking(False)
        return received

    async def connect_inside(
        self, address: str, port: int
    ) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """A connection to the sandbox's own loopback."""
        async with self._turn:
            self._near.send(bytes([socket.AF_INET6 if ":" in address else socket.AF_INET]))
            inside = await self.receive_socket()
        try:
            await asyncio.get_running_loop().sock_connect(inside, (address, port))
        except BaseException:
            inside.close()
            raise
        return await asyncio.open_connection(sock=inside)

    def hang_up(self) -> None:
        with suppress(OSError):
            self._near.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._near.close()
        self.far.close()
