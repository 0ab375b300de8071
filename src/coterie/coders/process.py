"""A program's process, which cannot outlive its turn or Coterie."""

import asyncio
import contextlib
import socket
import subprocess
import tempfile
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from pathlib import Path
from typing import IO

from coterie.coders.link import MAX_LINE_BYTES, Link, ProgramError
from coterie.tools.shell.channel import Channel
from coterie.tools.shell.commands import supervisor

_PARTING_SECONDS = 3
_LAST_WORDS_BYTES = 2_000


class Process:
    def __init__(self, link: Link, errors: IO[bytes]) -> None:
        self.link = link
        self.interrupt: Callable[[], None] | None = None  # Asks it to drop its turn.
        self.dismissed = False
        self.saved = False  # Its session is on disk, so it needs no time to part.
        self._errors = errors

    def died(self) -> ProgramError:
        self._errors.seek(max(0, self._errors.seek(0, 2) - _LAST_WORDS_BYTES))
        words = self._errors.read().decode(errors="replace").strip()
        return ProgramError(f"The program exited in the middle of its turn. {words}".strip())


@contextlib.asynccontextmanager
async def started(
    argv: Sequence[str], folder: Path, env: Mapping[str, str]
) -> AsyncIterator[Process]:
    """On the way out it gets a moment to save its session, and then all that it started ends."""
    with contextlib.ExitStack() as exits:
        channel = exits.enter_context(contextlib.closing(Channel()))
        errors = exits.enter_context(tempfile.TemporaryFile("a+b"))
        _, writer, stdin = await _stream(exits)
        reader, _, stdout = await _stream(exits)
        # Held open through our death: a program that saw it close could still call its model.
        our_end = writer.get_extra_info("socket").fileno()
        try:
            with stdin, stdout, channel.far:
                child = subprocess.Popen(
                    [*supervisor(channel, our_end), *argv],
                    cwd=folder,
                    env=env,
                    stdin=stdin.fileno(),
                    stdout=stdout.fileno(),
                    stderr=errors,
                    pass_fds=[channel.far.fileno(), our_end],
                    start_new_session=True,
                )
        except (OSError, ValueError) as error:
            raise ProgramError(f"The program could not start: {error}.") from None
        process = Process(Link(reader, writer), errors)
        try:
            yield process
        finally:
            process.dismissed = True
            try:
                if process.interrupt:
                    process.interrupt()
                with contextlib.suppress(OSError, RuntimeError):
                    writer.write_eof()
                if not process.saved:
                    await _exit(child)
            finally:
                channel.hang_up()
                await _exit(child)


async def _stream(
    exits: contextlib.ExitStack,
) -> tuple[asyncio.StreamReader, asyncio.StreamWriter, socket.socket]:
    """One for each direction: asyncio programs take input on their stdout for a hang-up."""
    near, far = socket.socketpair()
    exits.enter_context(far)
    reader, writer = await asyncio.open_connection(sock=near, limit=MAX_LINE_BYTES)
    exits.callback(lambda: writer.transport.abort())
    return reader, writer, far


async def _exit(child: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_PARTING_SECONDS):
            while child.poll() is None:
                await asyncio.sleep(0.005)
