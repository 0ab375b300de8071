"""One child process, with its time and output capped, that cannot outlive its caller."""

import asyncio
import os
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from coterie.domain.tools import ToolError

KEPT_BYTES = 1 << 20  # Of the start of the output, and again of its end.
MAX_BYTES = 256 << 20  # A command that prints more is stopped.
_GRACE_SECONDS = 5


class Process:
    """Its output and errors arrive as one stream, in order."""

    def __init__(
        self,
        argv: Sequence[str],
        folder: Path,
        env: Mapping[str, str],
        passed: Sequence[int],
        stdin: int = subprocess.DEVNULL,
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._head, self._tail, self._size = bytearray(), bytearray(), 0
        self._closed, self._over = asyncio.Event(), asyncio.Event()
        # Popen uses vfork, where the event loop's own way would copy the whole server.
        try:
            self._child = subprocess.Popen(
                argv,
                cwd=folder,
                env=env,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=passed,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise ToolError(f"The command could not start: {error}.") from None
        assert self._child.stdout
        self._pipe = self._child.stdout
        os.set_blocking(self._pipe.fileno(), False)
        self._loop.add_reader(self._pipe.fileno(), self._read)

    def kill(self) -> None:
        """The whole group, since a bubblewrap that is still being built outlives its parent."""
        with suppress(OSError):
            os.killpg(self._child.pid, signal.SIGKILL)

    async def finish(self, seconds: float, stop: Callable[[], None]) -> tuple[int, str]:
        """The exit code, and why it was stopped if it was. Cancelling this stops it too."""
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    await self._over.wait()
            stopped = "" if self._closed.is_set() else f"it ran for {seconds:g} s"
        finally:
            try:
                if not self._closed.is_set():
                    stop()
                await self._reap()
            finally:
                self._loop.remove_reader(self._pipe.fileno())
                self._pipe.close()
        if self._size > MAX_BYTES:
            stopped = f"it printed over {MAX_BYTES >> 20} MiB"
        return self._child.returncode, stopped

    def output(self) -> str:
        tail = self._tail[-KEPT_BYTES:]
        missing = self._size - len(self._head) - len(tail)
        gap = f"\n[{missing:,} bytes left out]\n".encode() if missing else b""
        return (self._head + gap + tail).decode(errors="replace").replace("\0", "\ufffd")

    async def _reap(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_GRACE_SECONDS):
                await self._closed.wait()
        if not self._closed.is_set():
            self.kill()
        if self._child.poll() is None:
            await asyncio.to_thread(self._child.wait)

    def _read(self) -> None:
        try:
            data = os.read(self._pipe.fileno(), 1 << 16)
        except BlockingIOError:
            return
        self._size += len(data)
        (self._head if len(self._head) < KEPT_BYTES else self._tail).extend(data)
        if len(self._tail) > 2 * KEPT_BYTES:
            del self._tail[:-KEPT_BYTES]
        if not data:
            self._loop.remove_reader(self._pipe.fileno())
            self._closed.set()
        if not data or self._size > MAX_BYTES:
            self._over.set()
