"""One turn of a program, in one process: what it reports, asks for and is told."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

import msgspec
from msgspec.structs import replace

from coterie.coders.bookmark import Bookmark, News
from coterie.coders.link import ProgramError
from coterie.coders.metering import Metering
from coterie.coders.own_calls import OWN, OwnCall, Step
from coterie.domain.clock import Clock
from coterie.domain.entries import Assistant, ToolCall, ToolResult, User
from coterie.domain.execution import Job
from coterie.domain.ids import derived_id
from coterie.domain.models import Delta
from coterie.domain.tasks import Interrupt, Outcome, Reason, Wait
from coterie.domain.tools import Output, Tool

_MAX_HELD_CALLS = 3
_START_SECONDS = 120
_STEERING_SECONDS = 0.1
_PENDING = (
    "Pending as call {id}. Do not repeat it or poll. Make any other requests that do not depend on "
    "it, then end your turn: the outcome will come as a message."
)
_ASKED = (
    "Not run yet: call {id} needs approval. End your turn; the decision will come as a message."
)
_HELD = "Not run: an earlier call waits for approval. End your turn now."

Conversation = Callable[["Turn"], Coroutine[Any, Any, None]]
"""Starts a program, gives it the turn's news, and returns when it has answered and exited."""


class SessionLost(Exception):
    """The program no longer has the session that the bookmark names."""


class Halted(Exception):
    """The program is at a limit, or would not end its turn while it has to wait."""


class Turn:
    def __init__(self, job: Job, bookmark: Bookmark, instructions: str, clock: Clock) -> None:
        self.job, self.seat, self.bookmark = job, job.seat, bookmark
        self.instructions = instructions
        self.news = News.since(job.journal.transcript, bookmark)
        self.meter = Metering(job, clock)
        self._journal, self._clock = job.journal, clock
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._own: dict[str, tuple[OwnCall, asyncio.Task[Output]]] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        self._over: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._held_calls = 0
        self._untold: int | None = None
        self._begun = False

    @property
    def text(self) -> str:
        """What it has said since its last call."""
        return "".join(self._text).strip()

    @property
    def busy(self) -> bool:
        progress = self._journal.progress
        return any(call not in progress.asked for call in progress.open)

    @property
    def new_instructions(self) -> bool:
        return self.bookmark.instructions != derived_id("i", self.instructions)

    async def run(self, conversation: Conversation) -> None:
        """The first failure in any of its tasks ends the turn, and is raised here."""

        async def whole() -> None:
            await self.meter.reserve()
            self.spawn(self._await_start())
            await conversation(self)
            for ident in list(self._own):
                await self.finish(ident, "It gave no result before the turn ended.", error=True)

        try:
            self.spawn(whole()).add_done_callback(lambda task: self._end(None))
            await self._over
        finally:
            while self._tasks:
                for task in self._tasks:
                    task.cancel()
                await asyncio.wait(self._tasks)
        self._conclude()

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        def done(task: asyncio.Task[Any]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()):
                self._end(error)

        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(done)
        return task

    def mark(self, **fields: object) -> None:
        if (bookmark := replace(self.bookmark, **fields)) != self.bookmark:
            self.bookmark = bookmark
            self._journal.record(bookmark.marker())

    async def begin(self, session: str) -> None:
        """Await this before the program can act, so that a crash leaves a trace of the turn."""
        self._begun = True
        self.mark(session=session, in_turn=True)
        await self._journal.sync()

    def say(self, text: str) -> None:
        self._text.append(text)
        self._journal.show(Delta("text", text))

    def new_paragraph(self) -> None:
        if self._text:
            self.say("\n\n")

    def think(self, text: str) -> None:
        self._reasoning.append(text)
        self._journal.show(Delta("reasoning", text))

    def take_back(self) -> None:
        """The model call failed midway, and the program tries it again."""
        if self._text or self._reasoning:
            self._text, self._reasoning = [], []
            self._journal.show(Delta("reset"))

    def failure(self, message: str, resets_at: float | None = None) -> Exception:
        if resets_at and resets_at > self._clock.now():
            return Interrupt(Wait(Reason.QUOTA, until=resets_at, detail=message))
        return ProgramError(message)

    async def call(self, name: str, arguments: str) -> Output:
        """Carry out one of Coterie's tools."""
        if self._is_held():
            return Output(_HELD, error=True)
        return await self._carry_out(self._record("call_{}", name, arguments), None)

    async def ask(self, ident: str, step: Step) -> str | None:
        """Why the program may not take this step. With None it may, and `finish` must follow."""
        await self.finish(ident, "It asks for leave first.")
        if step.intent.risk.has_effects and self._is_held():
            return _HELD
        own, result = self._open_call(ident, step, judged=True)
        allowed = self.spawn(own.allowed.wait())
        await asyncio.wait((allowed, result), return_when=asyncio.FIRST_COMPLETED)
        if own.allowed.is_set():
            return None
        allowed.cancel()
        self._own.pop(ident, None)
        return result.result().text

    def observe(self, ident: str, step: Step) -> None:
        """Record a step that the program takes without asking."""
        if ident not in self._own:
            self._open_call(ident, step, judged=False)

    def allows(self, ident: str) -> bool:
        return ident in self._own and self._own[ident][0].allowed.is_set()

    async def finish(
        self, ident: str, text: str, *, error: bool = False, outside: bool = False
    ) -> None:
        if ident in self._own:
            own, result = self._own.pop(ident)
            if not own.report.done():
                own.report.set_result(Output(text, error, outside=outside or own.step.outside))
            await result

    async def steer(self, send: Callable[[str], Awaitable[bool]]) -> None:
        """Pass on new instructions. Those that `send` cannot deliver open the next turn."""
        messages = self._journal.transcript.messages
        start = len(messages)
        if not await self._journal.take_steering():
            return
        fresh = [
            (index, message.text)
            for index, message in enumerate(messages[start:], start)
            if isinstance(message, User) and message.origin == "steer"
        ]
        if self._untold is None:
            self._untold = fresh[0][0]
            if await send("\n\n".join(text for _, text in fresh)):
                self._untold = None

    def tell_later(self, start: int) -> None:
        """Have the next turn open with the transcript's messages from `start` on."""
        self._untold = start if self._untold is None else min(start, self._untold)

    async def keep_steering(
        self, send: Callable[[str], Awaitable[bool]], ready: Callable[[], bool]
    ) -> None:
        while True:
            await asyncio.sleep(_STEERING_SECONDS)
            if ready():
                await self.steer(send)

    async def _await_start(self) -> None:
        await asyncio.sleep(_START_SECONDS)
        if not self._begun:
            raise ProgramError(
                f"It opened no session in {_START_SECONDS} s. Run it yourself to see why."
            )

    def _open_call(
        self, ident: str, step: Step, judged: bool
    ) -> tuple[OwnCall, asyncio.Task[Output]]:
        # The id names the step, so that a later run can tell what an approval of it covers.
        pattern = f"{OWN}{{}}_{step.identity(self.seat)}"
        call = self._record(pattern, step.name, msgspec.json.encode(step.arguments).decode())
        own = OwnCall(step, self._journal, judged)
        self._own[ident] = own, self.spawn(self._carry_out(call, own.tool()))
        return self._own[ident]

    def _record(self, id_pattern: str, name: str, arguments: str) -> ToolCall:
        call = ToolCall(id_pattern.format(self._journal.transcript.length), name, arguments)
        self._journal.record(self._reply(call))
        return call

    async def _carry_out(self, call: ToolCall, tool: Tool | None) -> Output:
        result = await self.job.toolbox.carry_out(call, tool)
        progress = self._journal.progress
        if isinstance(result, Outcome):
            raise Interrupt(result)
        if progress.overrun(self.job.max_turns):
            raise Halted
        await self.meter.reserve()
        if isinstance(result, ToolResult):
            return Output(result.text, result.error, result.files)
        approval = progress.asked[call.id][-1].approval
        return Output((_ASKED if approval else _PENDING).format(id=call.id), error=bool(approval))

    def _is_held(self) -> bool:
        """Nothing overtakes a call that waits for approval, since it may rest on that call."""
        progress = self._journal.progress
        if not any(asked[-1].approval for asked in progress.asked.values()):
            return False
        self._held_calls += 1
        if self._held_calls > _MAX_HELD_CALLS:
            raise Halted
        return True

    def _reply(self, *calls: ToolCall) -> Assistant:
        redact = self.seat.settings.secrets.redact
        reasoning = redact("".join(self._reasoning))
        reply = Assistant(redact(self.text), calls, reasoning, self.meter.model)
        self._text, self._reasoning = [], []
        return reply

    def _conclude(self) -> None:
        if self.text:
            self._journal.record(self._reply())
        told = len(self._journal.transcript.messages) if self._untold is None else self._untold
        self.mark(told=told, in_turn=False, instructions=derived_id("i", self.instructions))

    def _end(self, error: BaseException | None) -> None:
        with contextlib.suppress(asyncio.InvalidStateError):
            self._over.set_exception(error) if error else self._over.set_result(None)
