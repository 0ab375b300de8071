"""The terminal chat. The prompt stays open while agents work."""

import asyncio
import contextlib
import shlex
import signal
from collections.abc import Iterator, Mapping, Sequence

from prompt_toolkit import PromptSession
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.patch_stdout import patch_stdout

from coterie.actions.commands import HELP, parse_command
from coterie.cli.output import one_line, tell
from coterie.cli.terminal import asks
from coterie.cli.terminal.connection import Connection
from coterie.cli.terminal.screen import BOLD, DIM, FAULT, Screen
from coterie.domain.errors import CoterieError
from coterie.domain.ids import random_id
from coterie.domain.terminal import Ask, Overview, Typed

_EXIT = ("/exit", "/quit")
_REPAINT_SECONDS = 0.08


class _Commands(Completer):
    def __init__(self, agents: Sequence[str]) -> None:
        named = {f"/agent {name}": HELP["/agent NAME"] for name in agents}
        fixed = {text.removesuffix("ID"): does for text, does in HELP.items() if "NAME" not in text}
        self._commands = {**fixed, **named, _EXIT[0]: "leave the chat"}

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        if (typed := document.text_before_cursor).startswith("/"):
            for command, does in self._commands.items():
                if command.startswith(typed):
                    yield Completion(command, -len(typed), display_meta=does)


class Chat:
    def __init__(
        self, environ: Mapping[str, str], session: str, folder: str, agent: str | None
    ) -> None:
        self._connection = Connection(environ)
        self._session, self._folder, self._agent = session, folder, agent
        self._screen = Screen()
        self._watching: set[str] = set()
        # Each with what was being asked when it was entered, so that it answers nothing newer.
        self._lines: asyncio.Queue[tuple[str, tuple[str, Ask] | None]] = asyncio.Queue()
        self._changed = asyncio.Event()
        self._prompt: PromptSession[str] = PromptSession(
            lambda: [*self._screen.live(), (BOLD, f"{self._speaker}> ")],
            key_bindings=self._keys(),
            erase_when_done=True,
            complete_while_typing=Condition(self._typing_a_command),
        )
        self._prompt.default_buffer.accept_handler = self._accept
        self._speaker = ""

    async def run(self) -> None:
        async with contextlib.aclosing(self._connection):
            overview = await self._refresh()
            self._screen.line(
                f"{overview.agent} on {overview.model}.\n"
                "/help: commands · Alt-Enter: new line · Ctrl-C: stop · Ctrl-D: leave\n",
                DIM,
            )
            for number in (signal.SIGTERM, signal.SIGHUP):
                asyncio.get_running_loop().add_signal_handler(number, self._leave)

            def begin() -> None:
                self._prompt.app.create_background_task(self._send_lines())
                self._prompt.app.create_background_task(self._repaint())
                for task_id in overview.unfinished:
                    self._watch(task_id)

            with patch_stdout(), contextlib.suppress(EOFError):
                await self._prompt.prompt_async(pre_run=begin, set_exception_handler=False)
        again = f"coterie chat --session {shlex.quote(self._session)}"
        again += f" -a {shlex.quote(self._agent)}" if self._agent else ""
        fate = "is paused" if self._connection.in_process else "goes on in the server"
        tell(f"{f'The work {fate}. ' * bool(self._watching)}To carry on: {again}")

    async def _refresh(self) -> Overview:
        overview = await self._connection.overview(self._session, self._folder, self._agent)
        self._speaker = one_line(overview.agent)
        self._prompt.completer = _Commands(overview.agents)
        return overview

    def _typing_a_command(self) -> bool:
        """Only then, since the menu keeps eight lines free."""
        return self._prompt.default_buffer.text.startswith("/")

    def _keys(self) -> KeyBindings:
        keys = KeyBindings()

        @keys.add("c-c")
        @keys.add("<sigint>")
        def interrupt(event: KeyPressEvent) -> None:
            if event.current_buffer.text:
                event.current_buffer.reset()
            elif self._watching:
                self._lines.put_nowait(("/stop", None))
            else:
                self._screen.line("Nothing is running. Ctrl-D leaves.", DIM)

        @keys.add("escape", "enter")
        def new_line(event: KeyPressEvent) -> None:
            event.current_buffer.insert_text("\n")

        return keys

    def _accept(self, buffer: Buffer) -> bool:
        if buffer.text.strip() in _EXIT:
            self._leave()
        elif buffer.text.strip():
            self._screen.line(f"{self._speaker}> {buffer.text}\n", BOLD)
            self._lines.put_nowait((buffer.text, self._screen.asking))
        return False

    def _leave(self) -> None:
        if self._prompt.app.is_running and not self._prompt.app.is_done:
            self._prompt.app.exit(exception=EOFError)

    async def _send_lines(self) -> None:
        while True:
            line, asking = await self._lines.get()
            with self._reporting():
                is_command = parse_command(line)[0] is not None
                if (
                    asking
                    and not is_command
                    and await asks.respond(self._connection, *asking, line)
                ):
                    self._screen.withdraw(asking[0])
                else:
                    await self._say(line)

    async def _say(self, text: str) -> None:
        typed = Typed(
            session=self._session,
            text=text,
            key=random_id("k"),
            folder=self._folder,
            agent=self._agent,
            can_answer=True,
        )
        receipt = await self._connection.say(typed)
        if receipt.task:
            self._watch(receipt.task)
        else:
            self._screen.markdown((receipt.reply or "").replace("\n", "  \n"))
            await self._refresh()

    def _watch(self, task_id: str) -> None:
        async def watch() -> None:
            with self._reporting():
                async for update in self._connection.watch(task_id):
                    self._screen.apply(update)
                    self._changed.set()
            self._watching.remove(task_id)

        self._watching.add(task_id)
        self._prompt.app.create_background_task(watch())

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except CoterieError as error:
            self._screen.line(f"{error}\n", FAULT)
        self._changed.set()

    async def _repaint(self) -> None:
        while True:
            await self._changed.wait()
            self._changed.clear()
            self._screen.print_finished_blocks()
            self._prompt.app.invalidate()
            await asyncio.sleep(_REPAINT_SECONDS)
