"""An answer counts only once it passes what its requester asked for: a schema, a check command."""

import re
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import msgspec

from coterie.domain.entries import User
from coterie.domain.execution import Executor, Job
from coterie.domain.nesting import decode_json
from coterie.domain.tasks import Ending, Outcome, Wait
from coterie.domain.tools import Call, Output
from coterie.system.apart import run_module
from coterie.tools.matching import mismatches

MAX_CORRECTIONS = 2
MATCH_SECONDS = 10

CheckCommand = Callable[[Call, str], Awaitable[Output]]
"""Runs a command. The output is an error if it failed."""

_REFERENCE = re.compile(rb'"\$(?:ref|dynamicRef|recursiveRef)"')
_FENCED = re.compile(r"^```(?:json)?[ \t]*\r?\n(.*?)^```", re.DOTALL | re.MULTILINE | re.IGNORECASE)


async def run_until_accepted(job: Job, executor: Executor, check: CheckCommand) -> Outcome | Wait:
    while True:
        result = await executor.run(job)
        if isinstance(result, Wait) or result.ending is not Ending.ANSWERED:
            return result
        result = await _judge(job, result, check)
        if result.ending is Ending.ANSWERED or job.journal.progress.rejections >= MAX_CORRECTIONS:
            return result
        error = job.seat.settings.secrets.redact(result.error)
        feedback = f"{error}\nFix that and answer again."
        job.journal.record(User(feedback, origin="feedback", tainted=result.tainted))


async def _judge(job: Job, answer: Outcome, check: CheckCommand) -> Outcome:
    seat, spec = job.seat, job.seat.task.spec
    if spec.check:
        call = Call(seat, f"{seat.task.id}/check", job.journal.transcript.tainted)
        if (output := await check(call, spec.check)).error:
            # Redacted before it is cut, or half a key could survive.
            tail = seat.settings.secrets.redact(output.text)[-4000:]
            error = f"The check `{spec.check}` failed:\n{tail}"
            return Outcome(Ending.CHECK_FAILED, answer.text, error, tainted=output.outside)
    if spec.output_schema is not None:
        return await _match(answer.text, spec.output_schema)
    return answer


async def _match(text: str, schema: Mapping[str, Any]) -> Outcome:
    fenced = _FENCED.findall(text)
    candidate = (fenced[-1] if fenced else text).strip()
    try:
        value = decode_json(candidate, object)
    except msgspec.DecodeError as error:
        return Outcome(Ending.SCHEMA_MISMATCH, text, f"The answer is not JSON: {error}.")
    if problems := await _mismatches(schema, value):
        error_text = "\n- ".join(["The answer does not match the schema:", *problems])
        return Outcome(Ending.SCHEMA_MISMATCH, text, error_text)
    return Outcome(Ending.ANSWERED, candidate)


async def _mismatches(schema: Mapping[str, Any], value: object) -> list[str]:
    if not _REFERENCE.search(msgspec.json.encode(schema)):
        return mismatches(schema, value)
    # A few references can multiply the work without end, or overflow the validator's stack.
    given = msgspec.json.encode([schema, value])
    process = await run_module("coterie.tools.matching", str(MATCH_SECONDS), given=given)
    if process.returncode:
        cause = f"following its `$ref`s takes over {MATCH_SECONDS} seconds or too much memory"
        return [f"It cannot be checked: {cause}."]
    return msgspec.json.decode(process.stdout, type=list[str])
