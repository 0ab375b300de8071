"""Model calls and tool calls, counted and traced by wrapping what makes them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from coterie.actions.core import Core
from coterie.app.telemetry import content
from coterie.app.telemetry.running import RUNNING
from coterie.domain.entries import Assistant
from coterie.domain.execution import Executor, Job, Journal
from coterie.domain.models import Delta, Meter, ModelInfo, Models, Prompt, Quote, Usage
from coterie.domain.spans import Attributes, Span, about, run_key
from coterie.domain.tasks import Interrupt, Outcome, Wait
from coterie.domain.tools import Arguments, Call, Output, Returned, Tool
from coterie.store.database import to_json

# Where the conventions spell a provider otherwise.
_PROVIDERS = {
    "gemini": "gcp.gemini",
    "xai": "x_ai",
    "mistral": "mistral_ai",
    "claude-code": "anthropic",
    "codex": "openai",
}


@dataclass(frozen=True)
class Calls:
    core: Core

    async def invoke(self, tool: Tool, call: Call, arguments: Arguments) -> Returned:
        start, name = self.core.clock.now(), tool.spec.name
        returned: Returned = ""
        raised = None
        try:
            returned = await tool.run(call, arguments)
            return returned
        except BaseException as caught:
            raised = caught
            raise
        finally:
            failed = isinstance(returned, Output) and returned.error
            outcome = "error" if failed else _outcome(raised)
            self.core.tally.tool_calls.add(self._since(start), name, outcome)
            if self.core.export:
                facts = self._tool_facts(name, call, arguments, returned)
                error = "ToolError" if failed else _error(raised)
                self._span(f"execute_tool {name}", start, facts, error)

    def model_called(
        self,
        model: str,
        start: float,
        spent: Sequence[Usage],
        raised: BaseException | None = None,
        prompt: Prompt | None = None,
        reply: Assistant | None = None,
    ) -> None:
        tally = self.core.tally
        tally.model_calls.add(self._since(start), model, _outcome(raised))
        for usage in spent:
            for kind in ("input", "output", "cache_read", "cache_write"):
                tally.tokens.add(getattr(usage, kind), usage.model, kind)
            if usage.usd is not None:
                tally.cost.add(usage.usd, usage.model)
        if not self.core.export:
            return
        provider, _, name = model.partition("/")
        facts: Attributes = {
            **_usage_facts(spent),
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
            "gen_ai.request.model": name or provider,
            "gen_ai.request.stream": True,
        }
        if reply:
            facts["gen_ai.response.finish_reasons"] = [content.finish_reason(reply)]
        if prompt and self.core.config.telemetry.trace_content:
            facts |= content.exchange(prompt, reply, self.core.settings.secrets)
        self._span(f"chat {name or provider}", start, facts, _error(raised), remote=True)

    def _tool_facts(
        self, name: str, call: Call, arguments: Arguments, returned: Returned
    ) -> Attributes:
        facts: Attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.type": "function",
            "gen_ai.tool.call.id": call.key.rpartition("/")[2],
        }
        if self.core.config.telemetry.trace_content:
            secrets = self.core.settings.secrets
            facts["gen_ai.tool.call.arguments"] = content.shown(to_json(arguments), secrets)
            result = returned.text if isinstance(returned, Output) else returned
            if result and isinstance(result, str):
                facts["gen_ai.tool.call.result"] = content.shown(result, secrets)
        return facts

    def _since(self, start: float) -> float:
        return max(self.core.clock.now() - start, 0)

    def _span(
        self, name: str, start: float, facts: Attributes, error: str | None, remote: bool = False
    ) -> None:
        if self.core.export and (task := RUNNING.get()):
            span = Span(
                name=name,
                request=task.root_id,
                parent=run_key(task.id, task.epoch),
                start=start,
                end=start + self._since(start),
                attributes=about(task) | facts,
                error=error,
                remote=remote,
            )
            self.core.export(span)


@dataclass(frozen=True)
class WatchedModels:
    """One call is one span, with all its retries and fallbacks, as the conventions ask."""

    models: Models
    calls: Calls

    async def complete(
        self, chain: Sequence[str], prompt: Prompt, meter: Meter, show: Callable[[Delta], None]
    ) -> Assistant:
        start, receipts = self.calls.core.clock.now(), _Receipts(meter, [])
        try:
            reply = await self.models.complete(chain, prompt, receipts, show)
        except BaseException as raised:
            # A budget that refuses the call before it is made is not the model's doing.
            if receipts.reserved or not isinstance(raised, Interrupt):
                self.calls.model_called(chain[0], start, receipts.spent, raised, prompt)
            raise
        self.calls.model_called(reply.model, start, receipts.spent, None, prompt, reply)
        return reply

    async def warm(self, models: Iterable[str]) -> None:
        await self.models.warm(models)

    def describe(self, model: str) -> ModelInfo:
        return self.models.describe(model)


@dataclass(frozen=True)
class WatchedProgram:
    """A coding agent calls its model itself. What it reserves and spends marks each call."""

    executor: Executor
    calls: Calls

    async def run(self, job: Job) -> Outcome | Wait:
        journal = cast(Journal, _ProgramJournal(job.journal, self.calls))
        return await self.executor.run(replace(job, journal=journal))


@dataclass(slots=True)
class _Receipts:
    meter: Meter
    spent: list[Usage]
    reserved: bool = False

    async def reserve(self, quote: Quote) -> int:
        allowed = await self.meter.reserve(quote)
        self.reserved = True
        return allowed

    def spend(self, usage: Usage) -> None:
        self.spent.append(usage)
        self.meter.spend(usage)


class _ProgramJournal:
    def __init__(self, journal: Journal, calls: Calls) -> None:
        self._journal, self._calls = journal, calls
        self._start = calls.core.clock.now()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._journal, name)

    async def reserve(self, quote: Quote) -> int:
        allowed = await self._journal.reserve(quote)
        self._start = self._calls.core.clock.now()
        return allowed

    def spend(self, usage: Usage) -> None:
        self._journal.spend(usage)
        self._calls.model_called(usage.model, self._start, [usage])
        self._start = self._calls.core.clock.now()


def _usage_facts(spent: Sequence[Usage]) -> Attributes:
    if not spent:
        return {}
    facts: Attributes = {
        # The conventions count cached tokens as input too.
        "gen_ai.usage.input_tokens": sum(usage.tokens - usage.output for usage in spent),
        "gen_ai.usage.output_tokens": sum(usage.output for usage in spent),
        "gen_ai.usage.cache_read.input_tokens": sum(usage.cache_read for usage in spent),
        "gen_ai.usage.cache_write.input_tokens": sum(usage.cache_write for usage in spent),
    }
    if all(usage.usd is not None for usage in spent):
        facts["coterie.cost_usd"] = sum(usage.usd or 0.0 for usage in spent)
    return facts


def _outcome(raised: BaseException | None) -> str:
    if raised is None:
        return "ok"
    if isinstance(raised, Interrupt):
        return "limited"
    return "error" if isinstance(raised, Exception) else "stopped"


def _error(raised: BaseException | None) -> str | None:
    return type(raised).__name__ if isinstance(raised, Exception) else None
