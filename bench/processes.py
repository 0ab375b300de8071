"""Starting, watching and ending the servers under test."""

import asyncio
import contextlib
import os
import signal
import socket
import subprocess
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

import aiohttp
import psutil

START_SECONDS = 90


class Failure(Exception):
    """A product did not do what was asked. It is counted, and gives no time."""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


async def until_stopped[T](work: Awaitable[T]) -> T:
    """SIGTERM cancels the work, so that it ends its servers too."""
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, asyncio.current_task().cancel)
    return await work


class Server:
    def __init__(self, command: Sequence[str | Path], log: Path, **options) -> None:
        self.log = log
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                **options,
            )

    async def wait_until(self, probe: Callable[[], Awaitable[object]]) -> None:
        async with asyncio.timeout(START_SECONDS):
            while self.process.poll() is None:
                with contextlib.suppress(aiohttp.ClientError):
                    await probe()
                    return
                await asyncio.sleep(0.02)
        raise Failure(f"exited while starting: {self.log.read_text()[-600:]}")

    def family(self) -> list[psutil.Process]:
        root = psutil.Process(self.process.pid)
        return [root, *root.children(recursive=True)]

    def resident_bytes(self) -> int:
        return sum(process.memory_info().rss for process in self.family())

    def cpu_seconds(self) -> float:
        """User and system time, with that of children which have already ended."""
        return sum(sum(process.cpu_times()[:4]) for process in self.family())

    def kill(self) -> None:
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
