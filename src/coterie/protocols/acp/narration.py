"""One answering task, told to an editor. What is stored is the truth; pieces only run ahead."""

from collections.abc import Callable

from coterie.domain.entries import Asked, Assistant, Started, ToolResult
from coterie.domain.models import Delta
from coterie.domain.tasks import SILENT
from coterie.domain.terminal import Line, Link, Step
from coterie.protocols.acp.editor import Editor


class Narration:
    def __init__(self, link: Link, editor: Editor, task_id: str) -> None:
        self.call_for: dict[str, str] = {}  # By the id of the task that the call waits on.
        self._link, self._editor, self._task_id = link, editor, task_id
        self._next = 0
        self._untold: list[Line] = []
        self._open: dict[str, str] = {}  # Each unfinished call's tool.
        self._draft = ""  # The pieces that no stored reply accounts for yet.
        self._held = False  # The draft is not shown while it may turn out to be `[SILENT]`.
        self._thought = False
        self._replied = False

    async def on_piece(self, delta: Delta) -> None:
        if delta.kind == "reset":
            await self.restart()
            return
        if self._open and not (self._draft or self._thought):
            await self._read()
            await self._tell(0)
        if delta.kind == "reasoning":
            self._thought = True
            await self._editor.think(delta.text)
            return
        unshown = self._draft + delta.text if self._held else delta.text
        self._draft += delta.text
        self._held = SILENT.startswith(self._draft.strip())
        if not self._held:
            await self._editor.say(unshown)

    async def restart(self) -> None:
        """The protocol cannot withdraw text."""
        if self._draft and not self._held:
            await self._editor.say("\n\n*That attempt failed. Starting the reply again.*\n\n")
        self._draft, self._held = "", False

    async def on_step(self, step: Step) -> None:
        def is_step(line: Line) -> bool:
            calls = line.entry.calls if isinstance(line.entry, Assistant) else ()
            return len(calls) == len(step.calls) and all(
                call.name == name and call.arguments.startswith(start)
                for call, (name, start) in zip(calls, step.calls, strict=True)
            )

        await self._read()
        await self._tell(next(iter(self._counts_through(is_step)), 0))

    async def on_wait(self) -> None:
        await self._read()
        asks = self._counts_through(lambda line: isinstance(line.entry, Asked))
        await self._tell(max(asks, default=0))

    async def poll(self) -> None:
        """A reply that the last poll found has had time for all of its pieces to arrive."""
        found_before = len(self._untold)
        await self._read()
        await self._tell(found_before)

    async def catch_up(self) -> None:
        await self._read()
        await self._tell(len(self._untold))

    async def end(self, answer: str) -> None:
        await self.catch_up()
        if not self._replied:  # As after `/compact`, whose answer is no model's reply.
            await self._tell_reply(Assistant(answer))
        while self._open:
            await self._editor.update_call(self._open.popitem()[0], "failed")

    def _counts_through(self, wanted: Callable[[Line], bool]) -> list[int]:
        return [count for count, line in enumerate(self._untold, 1) if wanted(line)]

    async def _read(self) -> None:
        if lines := await self._link.lines(self._task_id, self._next):
            self._untold += lines
            self._next = lines[-1].seq + 1

    async def _tell(self, count: int) -> None:
        """That many lines, and on up to the next reply, whose pieces may still be on their way."""
        while self._untold and (count > 0 or not isinstance(self._untold[0].entry, Assistant)):
            entry, count = self._untold.pop(0).entry, count - 1
            if isinstance(entry, Assistant):
                await self._tell_reply(entry)
            elif (call_id := self._id(entry.call_id)) in self._open:
                await self._tell_progress(call_id, entry)

    async def _tell_reply(self, reply: Assistant) -> None:
        self._replied = True
        shown = "" if self._held else self._draft
        if not self._thought:
            await self._editor.think(reply.reasoning)
        self._draft, self._held, self._thought = "", False, False
        if shown.lstrip().startswith(text := reply.text.strip()):
            self._draft = shown.lstrip()[len(text) :].lstrip()  # The next reply's start.
        elif text.startswith(shown.lstrip()):
            await self._editor.say("" if text == SILENT else text[len(shown.lstrip()) :])
        else:
            await self._editor.say(f"\n\n*The whole reply:*\n\n{text}")
        for call in reply.calls:
            self._open[self._id(call.id)] = call.name
            await self._editor.start_call(self._id(call.id), call)

    async def _tell_progress(self, call_id: str, entry: Started | Asked | ToolResult) -> None:
        if isinstance(entry, ToolResult):
            # New content would replace an edit's diff.
            keeps_diff = self._open.pop(call_id) in ("write_file", "edit_file") and not entry.error
            text = "" if keeps_diff else entry.text
            await self._editor.update_call(call_id, "failed" if entry.error else "completed", text)
            return
        if isinstance(entry, Asked):
            self.call_for[entry.task_id] = call_id
        if isinstance(entry, Started) or not entry.approval:
            await self._editor.update_call(call_id, "in_progress")

    def shows_open(self, call_id: str) -> bool:
        return call_id in self._open

    def _id(self, call_id: str) -> str:
        return f"{self._task_id}/{call_id}"
