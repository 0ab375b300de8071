"""Following one request to its end: answers on stdout, and all else on stderr."""

import asyncio
import contextlib
import os
import signal
import sys
import termios
from collections.abc import Mapping

from coterie.cli.output import one_line, show_exactly, tell
from coterie.cli.terminal import asks
from coterie.cli.terminal.connection import Connection
from coterie.cli.terminal.progress import Names, call_lines, state_of
from coterie.domain.errors import CoterieError
from coterie.domain.tasks import SILENT, Reason, Status, is_person
from coterie.domain.terminal import Ask, Link, Standing, Step, Typed

_STOP_SECONDS = 5


def someone_is_here() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def run_to_end(environ: Mapping[str, str], start: Typed | str, quiet: bool = False) -> int:
    """Make a request, or rejoin a task by its id. Returns the exit code."""
    # Not uvloop, which would leave the terminal non-blocking once it has read from it.
    return asyncio.run(_Attendance(Connection(environ), start, quiet).attend())


class _Attendance:
    def __init__(self, connection: Connection, start: Typed | str, quiet: bool) -> None:
        self._connection = connection
        self._start = start
        self._quiet = quiet
        self._task_id = start if isinstance(start, str) else None

    async def attend(self) -> int:
        loop = asyncio.get_running_loop()
        signals: asyncio.Queue[int] = asyncio.Queue()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is not signal.SIG_IGN:  # As under nohup.
                loop.add_signal_handler(number, signals.put_nowait, number)
        async with contextlib.aclosing(self._connection):
            work, signalled = asyncio.create_task(self._work()), asyncio.create_task(signals.get())
            await asyncio.wait((work, signalled), return_when=asyncio.FIRST_COMPLETED)
            if work.done():
                return work.result()
            work.cancel()
            await asyncio.wait((work,))
            await self._leave(signalled.result() == signal.SIGINT)
            return 128 + signalled.result()

    async def _work(self) -> int:
        if isinstance(self._start, Typed):
            receipt = await self._connection.say(self._start)
            if receipt.other_text:
                tell("This --id was used with another text, so this rejoins that request.")
            if receipt.task is None:
                show_exactly(receipt.reply or "")
                return 0
            self._task_id = receipt.task
            tell(f"task {receipt.task}")
        assert self._task_id
        return await _Follower(self._connection, self._quiet).follow(self._task_id)

    async def _leave(self, interrupted: bool) -> None:
        if interrupted and isinstance(self._start, Typed):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_STOP_SECONDS):
                    # The request may be stored although its receipt has not come yet.
                    task_id = self._task_id or (await self._connection.say(self._start)).task
                    if task_id:
                        await self._connection.stop(task_id)
                        tell(f"Stopped. `coterie tasks retry {task_id}` carries on from here.")
                    return
            tell("The server did not confirm the stop. Use `coterie tasks stop`.")
        if self._task_id:
            tell(f"Left unfinished. `coterie tasks wait {self._task_id}` gives its answer.")


class _Follower:
    def __init__(self, link: Link, quiet: bool) -> None:
        self._link = link
        self._quiet = quiet
        self._tasks: dict[str, Standing] = {}
        self._names = Names()
        self._asking: dict[str, asyncio.Task[None]] = {}
        self._keyboard = asyncio.Lock()
        self._held: list[str] = []  # Progress waits while a person is typing.

    async def follow(self, task_id: str) -> int:
        try:
            async for update in self._link.watch(task_id):
                if isinstance(update, Standing):
                    self._on_standing(update)
                elif isinstance(update, Step):
                    for line in call_lines(update.calls):
                        self._note(self._tasks[update.task], line)
        finally:
            for asking in self._asking.values():
                asking.cancel()
        if left := sum(not task.status.settled for task in self._tasks.values()):
            tell(f"It opened tasks that outlive it ({left}). They go on while a server runs.")
        return int(any(t.answers and t.status is not Status.DONE for t in self._tasks.values()))

    def _on_standing(self, task: Standing) -> None:
        before = self._tasks.get(task.id)
        self._tasks[task.id] = task
        if task == before:
            return
        if task.ask and someone_is_here():
            self._asking[task.id] = asyncio.create_task(self._ask(task.id, task.ask))
        elif task.ask:
            tell(f"{asks.full_text(task.ask)}\nWaiting for `coterie tasks answer {task.id}`.")
        elif task.answers and task.status.settled:
            self._give(task)
        elif is_person(task.assignee):
            if asking := self._asking.pop(task.id, None):
                asking.cancel()
        else:
            if before is None and not task.answers:
                self._note(task, task.title)
            if task.status.settled or task.waiting_on not in (None, Reason.PERSON):
                self._note(task, state_of(task))

    def _give(self, task: Standing) -> None:
        if task.status is not Status.DONE:
            partial = f"\n\nPartial output:\n{task.text}" if task.text else ""
            tell(f"{task.id} {task.status}: {task.error}{partial}")
        elif task.text.strip() != SILENT:
            show_exactly(task.text)

    def _note(self, task: Standing, text: str) -> None:
        if not self._quiet:
            indent = "" if task.answers else "  "
            self._held.append(indent + one_line(f"[{self._names.of(task)}] {text}", 160))
            if not self._keyboard.locked():
                self._release()

    def _release(self) -> None:
        while self._held:
            tell(self._held.pop(0))

    async def _ask(self, task_id: str, ask: Ask) -> None:
        async with self._keyboard:
            # What was typed before the question showed is no answer to it.
            termios.tcflush(sys.stdin, termios.TCIFLUSH)
            tell(f"\n{asks.full_text(ask)}")
            try:
                while True:
                    tell(asks.choices(ask))
                    if not (line := await _read_line()):
                        tell(f"Waiting for `coterie tasks answer {task_id}`.")
                        return
                    try:
                        if await asks.respond(self._link, task_id, ask, line):
                            return
                    except CoterieError as error:
                        tell(str(error))
            finally:
                self._release()


async def _read_line() -> str:
    """Unlike `input` in a thread, this can be withdrawn when the answer comes from elsewhere."""
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(sys.stdin, readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(sys.stdin)
    return os.read(sys.stdin.fileno(), 1 << 16).decode(errors="replace")
