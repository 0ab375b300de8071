"""The model loop. It knows no storage: all that it needs to go on is in the journal."""

import re

from msgspec.structs import replace

from coterie.agent.compaction import compact, is_full
from coterie.agent.prompts import build_prompt
from coterie.domain.entries import Assistant, Entry, ToolResult, User
from coterie.domain.execution import Job
from coterie.domain.models import ContextOverflow, EmptyReply, ModelError, Models
from coterie.domain.settings import Secrets
from coterie.domain.tasks import Ending, Outcome, Wait
from coterie.domain.transcript import Progress, Transcript

MAX_CONTINUATIONS = 3
_OVERFLOW_RETRIES = 3
_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")


class AgentLoop:
    def __init__(self, models: Models) -> None:
        self._models = models

    async def run(self, job: Job) -> Outcome | Wait:
        journal, progress = job.journal, job.journal.progress
        while True:
            if stop := await job.toolbox.resolve():
                return stop
            await journal.take_steering()
            if ending := _ending(progress, job.max_turns):
                return ending
            if isinstance(journal.transcript.messages[-1], Assistant):
                journal.record(_nudge(job))
            try:
                reply = await self._ask_model(job)
            except ModelError as error:
                kind = Ending.EMPTY if isinstance(error, EmptyReply) else Ending.ERROR
                return Outcome(kind, error.partial, str(error))
            reply = _with_unique_ids(reply, journal.transcript)
            journal.record(*_without_secrets(reply, job.seat.settings.secrets))

    async def _ask_model(self, job: Job) -> Assistant:
        journal, window = job.journal, job.window
        prompt = await build_prompt(job)
        must_shrink = is_full(prompt, journal.transcript, window)
        overflows = 0
        while True:
            if must_shrink:
                await compact(job, self._models, window)
                prompt = await build_prompt(job)
            try:
                return await self._models.complete(job.chain, prompt, journal, journal.show)
            except ContextOverflow:
                overflows += 1
                if overflows > _OVERFLOW_RETRIES:
                    raise
                # The real window is smaller than was thought, and smaller than this prompt.
                known = self._models.describe(job.chain[0]).window
                window, must_shrink = min(known, min(window, prompt.tokens) * 3 // 4), True


def _ending(progress: Progress, max_turns: int) -> Outcome | None:
    text = progress.last_text
    if progress.reply and not progress.reply.truncated:
        return Outcome(Ending.ANSWERED, text)
    if progress.cut_short > MAX_CONTINUATIONS:
        why = (
            "The answer kept reaching the model's output limit. Ask for less, or raise max_output."
        )
        return Outcome(Ending.ERROR, text, why)
    return progress.overrun(max_turns)


def _nudge(job: Job) -> User:
    if job.journal.progress.cut_short:
        return User("[Your reply was cut off. Continue exactly where it stopped.]")
    return User(f"[Now go on with this earlier request: {job.seat.task.brief[:300]}]")


def _without_secrets(reply: Assistant, secrets: Secrets) -> list[Entry]:
    """A call that held a secret is refused: run as stored, it would put the mask in its place."""
    redact = secrets.redact
    calls = tuple(replace(call, arguments=redact(call.arguments)) for call in reply.calls)
    clean = replace(reply, text=redact(reply.text), reasoning=redact(reply.reasoning), calls=calls)
    if clean == reply:
        return [reply]
    why = "Not run: its arguments held one of the owner's secrets. Do it without that value."
    refused = [ToolResult(call.id, why, error=True) for call in calls if call not in reply.calls]
    # Signed reasoning cannot be edited, so it is left out, as after a change of model.
    return [replace(clean, native=None), *refused]


def _with_unique_ids(reply: Assistant, transcript: Transcript) -> Assistant:
    """Providers reuse ids, leave them out, and write ones that other providers refuse."""
    calls = {}
    for position, call in enumerate(reply.calls):
        taken = call.id in transcript.call_names or call.id in calls
        if taken or not _PORTABLE_ID.fullmatch(call.id):
            call = replace(call, id=f"call_{transcript.length}_{position}_r")
        calls[call.id] = call
    return replace(reply, calls=tuple(calls.values())) if calls else reply
