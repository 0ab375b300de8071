"""Carries out a task's open calls: judge, record the start, run, record the result.

It works from the journal alone, so the same code serves a fresh reply, a wake-up and a crash.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

import msgspec

from coterie.domain.approvals import Approval, Denial
from coterie.domain.entries import Asked, Started, ToolCall, ToolResult
from coterie.domain.errors import CoterieError, LeaseLost, Unavailable
from coterie.domain.execution import Approvers, Journal
from coterie.domain.models import ToolSpec
from coterie.domain.names import suggest
from coterie.domain.nesting import decode_json
from coterie.domain.settings import Permission
from coterie.domain.tasks import (
    APPROVED,
    Interrupt,
    Outcome,
    Reason,
    Request,
    Status,
    Wait,
    is_person,
)
from coterie.domain.tools import Arguments, Call, Output, Returned, Risk, Seat, Tool, ToolError
from coterie.domain.transcript import UNKNOWN
from coterie.tools.allowlist import permits
from coterie.tools.excerpts import OutputReader, fit
from coterie.tools.policy import judge

_NO_RULES = (Risk.NONE, Risk.READ)

Invoke = Callable[[Tool, Call, Arguments], Awaitable[Returned]]
"""Runs a call that has been allowed."""

_Step = Asked | Outcome | ToolResult | None
"""What a call now waits on, the end that it gave its task, its result, or None if it is held."""


class CallRunner:
    """Calls with effects run one at a time, in order. All others between them run at once."""

    def __init__(
        self,
        seat: Seat,
        tools: Sequence[Tool],
        journal: Journal,
        approvers: Approvers,
        limit: int,
        invoke: Invoke,
    ) -> None:
        self._seat = seat
        self._journal = journal
        self._approvers = approvers
        self._limit = limit
        self._invoke = invoke
        self._undecided: dict[str, asyncio.Event] = {}  # Running calls that may yet open a task.
        self._tools = {
            tool.spec.name: tool
            for tool in tools
            if permits(seat.task.spec.subagent, tool.spec.name)
        }

    @property
    def specs(self) -> Sequence[ToolSpec]:
        read_only = self._seat.permission is Permission.READ_ONLY
        return [
            tool.spec
            for _, tool in sorted(self._offered().items())
            if not (read_only and tool.risk.has_effects)
        ]

    async def resolve(self) -> Wait | Outcome | None:
        steps: list[_Step] = []
        for group in self._groups():
            # Nothing overtakes a call that waits for approval, since it may rest on that call.
            held = any(isinstance(step, Asked) and step.approval for step in steps)
            steps += await self._together(group, held)
        if outcome := next((step for step in steps if isinstance(step, Outcome)), None):
            return outcome
        if not (asked := [step for step in steps if isinstance(step, Asked)]):
            return None
        reason = Reason.PERSON if any(step.of_person for step in asked) else Reason.CHILDREN
        return Wait(reason, on=tuple(step.task_id for step in asked))

    async def carry_out(
        self, call: ToolCall, tool: Tool | None = None
    ) -> ToolResult | Wait | Outcome:
        step = await self._advance(call, False, tool)
        assert step is not None
        if isinstance(step, Asked):
            return Wait(Reason.PERSON if step.of_person else Reason.CHILDREN, on=(step.task_id,))
        return step

    def _offered(self) -> dict[str, Tool]:
        if self._journal.transcript.has_excerpts and "read_output" not in self._tools:
            reader = OutputReader(self._journal, self._limit)
            self._tools["read_output"] = OutputReader.read_output.bind(reader)
        return self._tools

    def _groups(self) -> list[list[ToolCall]]:
        groups: list[list[ToolCall]] = []
        after_effect = True
        for call in self._journal.progress.open.values():
            tool = self._tools.get(call.name)
            has_effects = bool(tool and tool.risk.has_effects)
            if has_effects or after_effect:
                groups.append([])
            groups[-1].append(call)
            after_effect = has_effects
        return groups

    async def _together(self, calls: list[ToolCall], held: bool) -> list[_Step]:
        if len(calls) == 1:
            return [await self._advance(calls[0], held)]
        self._undecided = {
            call.id: asyncio.Event()
            for call in calls
            if (tool := self._tools.get(call.name)) and tool.risk is Risk.NONE
        }

        async def advance(call: ToolCall) -> _Step:
            try:
                return await self._advance(call, held)
            finally:
                self._decide(call)

        steps: list[_Step] = []
        # Each finishes even if another ends the run, so that no result is dropped.
        for step in await asyncio.gather(*map(advance, calls), return_exceptions=True):
            if isinstance(step, BaseException):
                raise step
            steps.append(step)
        return steps

    async def _await_turn(self, call: ToolCall) -> None:
        """Tasks open in the order of their calls, however long each took to prepare."""
        while call.id in self._undecided and (first := next(iter(self._undecided))) != call.id:
            await self._undecided[first].wait()
        self._decide(call)

    def _decide(self, call: ToolCall) -> None:
        if decided := self._undecided.pop(call.id, None):
            decided.set()

    async def _advance(self, call: ToolCall, held: bool, tool: Tool | None = None) -> _Step:
        progress = self._journal.progress
        if call.id in progress.started:
            return await self._close(call, Output(UNKNOWN, error=True))
        approved: set[str] = set()
        for asked in progress.asked.get(call.id, ()):
            outcome = await self._journal.outcome(asked.task_id)
            if outcome is None:
                return asked
            if asked.approval is None:
                failed = outcome.status is not Status.DONE
                report = Output(outcome.report(), error=failed, tainted=outcome.tainted)
                return await self._close(call, report, by_person=asked.of_person)
            if outcome.text.partition("\n")[0] != APPROVED or outcome.status is not Status.DONE:
                note = outcome.error or outcome.text.partition("\n")[2]
                return await self._refuse(call, asked.approval, f"Declined. {note}".strip())
            approved.update(asked.approval.rules)
        key = f"{self._seat.task.id}/{progress.step_of[call.id]}/{call.id}"
        transcript = self._journal.transcript
        context = Call(
            self._seat, key, transcript.tainted, frozenset(approved), supplied=transcript.supplied
        )
        return await self._act_on(call, context, await self._try(call, context, held, tool))

    async def _try(
        self, call: ToolCall, context: Call, held: bool, tool: Tool | None
    ) -> Returned | None:
        """None leaves a held call open. One that needs approval asks at once, with the others."""
        try:
            tool, arguments = self._parse(call, tool)
            intent = tool.intent(context, arguments)
            verdict = judge(intent, context)
            if isinstance(verdict, Approval) or tool.risk not in _NO_RULES:
                context = replace(context, standing=await self._approvers.standing(self._seat))
                verdict = judge(intent, context) if context.standing else verdict
            if isinstance(verdict, Denial):
                return Output(f"Denied: {verdict.reason}", error=True)
            if verdict or held:
                return verdict
            if tool.risk.has_effects or intent.risk.has_effects:
                self._journal.record(Started(call.id))
                await self._journal.sync()
            elif tool.risk is Risk.NONE and not tool.pure:
                # The call is stored first, or a crash would bring a new call with a new key.
                await self._journal.sync()
            return await self._invoke(tool, context, arguments)
        except Interrupt, LeaseLost, Unavailable:
            raise
        except (CoterieError, OSError) as error:
            return None if held else Output(str(error), error=True)
        except Exception as error:
            logging.getLogger(__name__).exception("The tool %s broke", call.name)
            return Output(f"The tool broke: {error!r}", error=True)

    def _parse(self, call: ToolCall, tool: Tool | None) -> tuple[Tool, Arguments]:
        tool = tool or self._offered().get(call.name)
        if tool is None:
            offered = suggest(call.name, (spec.name for spec in self.specs))
            raise ToolError(f"There is no tool '{call.name}' here. {offered}")
        try:
            return tool, decode_json(call.arguments.strip() or "{}", dict)
        except msgspec.DecodeError as error:
            reply = self._journal.progress.reply
            cut = "Your reply hit the output limit, so send less at once. " * bool(
                reply and reply.truncated
            )
            raise ToolError(
                f"The arguments are not a JSON object: {error}. {cut}Call again."
            ) from None

    async def _act_on(self, call: ToolCall, context: Call, returned: Returned | None) -> _Step:
        tainted = self._journal.transcript.tainted
        match returned:
            case None:
                return None
            case Approval():
                redact = self._seat.settings.secrets.redact
                approval = msgspec.structs.replace(
                    returned, preview=redact(returned.preview), output=redact(returned.output)
                )
                route = self._approvers.route(self._seat, approval, tainted)
                if isinstance(route, Denial):
                    return await self._refuse(call, approval, f"Denied: {route.reason}")
                return await self._ask(call, context, route, approval)
            case Request():
                request = msgspec.structs.replace(returned, tainted=returned.tainted or tainted)
                return await self._ask(call, context, request)
            case Outcome():
                await self._close(call, Output("Recorded."))
                return returned
            case _:
                return await self._close(
                    call, Output(returned) if isinstance(returned, str) else returned
                )

    async def _ask(
        self, call: ToolCall, context: Call, request: Request, approval: Approval | None = None
    ) -> _Step:
        earlier = len(self._journal.progress.asked.get(call.id, ()))
        await self._await_turn(call)
        try:
            task_id = await self._journal.ask(f"{context.key}/{earlier}/{request.kind}", request)
        except CoterieError as error:
            return await self._close(call, Output(str(error), error=True))
        if request.background:
            started = f"Started as {task_id}. Its report will come as a new message; do not wait."
            return await self._close(call, Output(started))
        asked = Asked(call.id, task_id, approval, of_person=is_person(request.to))
        self._journal.record(asked)
        return asked

    async def _refuse(self, call: ToolCall, approval: Approval, why: str) -> _Step:
        text = f"{approval.output}\n{why}".strip()
        return await self._close(call, Output(text, error=True, outside=approval.outside))

    async def _close(self, call: ToolCall, output: Output, by_person: bool = False) -> _Step:
        text = self._seat.settings.secrets.redact(output.text)
        text, stored = await fit(text or "(no output)", self._limit, self._journal)
        tainted = output.tainted or output.outside
        attachment = await self._journal.store(output.attachment) if output.attachment else None
        marks = (tainted, output.outside, stored, by_person, attachment)
        result = ToolResult(call.id, text, output.error, output.files, *marks)
        self._journal.record(result)
        return result
