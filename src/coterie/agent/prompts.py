"""Builds each request so that it extends the one before it, which keeps providers' caches warm."""

from coterie.domain.entries import Prefix
from coterie.domain.execution import Job
from coterie.domain.ids import derived_id
from coterie.domain.models import Prompt
from coterie.domain.transcript import estimate_tokens


async def build_prompt(job: Job) -> Prompt:
    transcript = job.journal.transcript
    fingerprint = derived_id("p", f"{job.persona}{job.seat.toolsets}")
    prefix = transcript.prefix
    if prefix is None or prefix.fingerprint != fingerprint:
        text = "\n\n".join(filter(None, (job.persona, await job.briefing())))
        prefix = Prefix(job.seat.settings.secrets.redact(text), fingerprint)
        job.journal.record(prefix)
    tools = job.toolbox.specs
    fixed = estimate_tokens(prefix.text) + sum(tool.size for tool in tools) // 3
    return Prompt(
        system=prefix.text,
        messages=transcript.messages,
        tools=tools,
        tokens=fixed + transcript.tokens,
        effort=job.effort,
        session=job.seat.task.session_id or "",
    )
