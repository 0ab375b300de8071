"""The terminal chat. The prompt stays open while agents work."""

import asyncio
import contextlib
import shlex
import signal
from collections.abc import Iterator, Mapping, Sequence
from os.path import expanduser
from pathlib import Path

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
from coterie.cli.terminal.typed import read_attachments
from coterie.domain.errors import CoterieError, Invalid
from coterie.domain.files import File
from coterie.domain.ids import random_id
from coterie.domain.tasks import is_person
from coterie.domain.terminal import Ask, Overview, Typed
from coterie.domain.text import start_of

_EXIT = ("/exit", "/quit")
_ATTACH, _ATTACH_HELP = "/attach", "send files with your next message"
_RECALLED, _RECALLED_CHARACTERS = 20, 4000
_REPAINT_SECONDS = 0.08


class _Commands(Completer):
    def __init__(self, agents: Sequence[str]) -> None:
        named = {f"/agent {name}": HELP["/agent NAME"] for name in agents}
        fixed = {text.removesuffix("ID"): does for text, does in HELP.items() if "NAME" not in text}
        self._commands = {**fixed, **named, f"{_ATTACH} ": _ATTACH_HELP, _EXIT[0]: "leave the chat"}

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
        self._attached: dict[Path, File] = {}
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
                "/help: commands · /attach PATH: add a file · Alt-Enter: new line\n"
                "Ctrl-C: stop · Ctrl-D: leave\n",
                DIM,
            )
            await self._show_history()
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

    async def _show_history(self) -> None:
        posts = await self._connection.posts(self._session)
        if len(posts) > _RECALLED:
            self._screen.line("Earlier messages are left out.\n", DIM)
        for post in posts[-_RECALLED:]:
            text = start_of(post.text, _RECALLED_CHARACTERS)
            if is_person(post.author):
                names = "".join(f" [{file.name}]" for file in post.files)
                self._screen.line(f"> {text}{names}\n", BOLD)
            elif post.kind == "reply":
                self._screen.markdown(text)
            elif post.kind not in ("approval", "question"):  # An open one is asked again.
                self._screen.line(f"{text}\n", DIM)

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
                if (words := line.split(maxsplit=1))[0] == _ATTACH:
                    await self._attach("".join(words[1:]).strip())
                elif (
                    asking
                    and not is_command
                    and await asks.respond(self._connection, *asking, line)
                ):
                    self._screen.withdraw(asking[0])
                else:
                    await self._say(line, is_command)

    async def _attach(self, written: str) -> None:
        """Paths are quoted as in a shell, which is how a terminal drops them. None clears."""
        try:
            added = [Path(expanduser(word)) for word in shlex.split(written)]
        except ValueError:
            raise Invalid("A quote is not closed. Write paths as in a shell.") from None
        paths = list(dict.fromkeys((*self._attached, *added))) if added else []
        files = await asyncio.to_thread(read_attachments, paths)
        self._attached = dict(zip(paths, files, strict=True))
        names = ", ".join(file.name for file in files)
        state = f"Your next message takes {names}." if files else "Nothing is attached."
        self._screen.line(f"{state}\n", DIM)

    async def _say(self, text: str, is_command: bool) -> None:
        typed = Typed(
            session=self._session,
            text=text,
            key=random_id("k"),
            folder=self._folder,
            agent=self._agent,
            can_answer=True,
            files=() if is_command else tuple(self._attached.values()),
        )
        receipt = await self._connection.say(typed)
        if typed.files:
            self._attached = {}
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
