"""Puts a task's brief into its session."""

from functools import lru_cache

from coterie.domain.clock import Clock
from coterie.domain.entries import User
from coterie.domain.execution import Job
from coterie.domain.files import File
from coterie.domain.local_time import moment_in_zone
from coterie.domain.tasks import Status, is_person
from coterie.tools.excerpts import fit

_TEXT_TYPES = ("text/", "application/json", "application/xml", "application/yaml")


async def deliver_brief(job: Job, clock: Clock) -> None:
    task, journal = job.seat.task, job.journal
    if journal.progress.briefed:
        if journal.progress.ended:
            finished = await _finished_meanwhile(job)
            journal.record(*finished, User("[Try that request again, from where it stopped.]"))
        return
    files = [await journal.load(file.id) for file in task.spec.files]
    written = [file for file in files if file.media_type.startswith(_TEXT_TYPES)]
    text = "\n\n".join([task.brief, *map(_quoted, written)])
    is_report = task.kind == "follow-up"
    # What a person wrote goes whole while it fits, unlike a report, which is a tool's result.
    limit = job.result_bytes if is_report else job.window * 3 // 2
    text, stored = await fit(job.seat.settings.secrets.redact(text), limit, journal)
    text += task.spec.answer_format
    if not task.spec.grant.subagent:
        text += _time_stamp(clock.now() // 60, job.seat.settings.config.timezone)
    journal.record(
        User(
            text,
            tuple(file for file in files if file not in written),
            origin="brief",
            by_person=is_person(task.requester) and not is_report,
            tainted=task.tainted,
            stored=stored,
        )
    )


@lru_cache(1)
def _time_stamp(minute: float, zone: str | None) -> str:
    return f"\n\n[{moment_in_zone(minute * 60, zone)}]"


async def _finished_meanwhile(job: Job) -> list[User]:
    """Results that were waiting for the rest when the task ended, so a retry need not redo them."""
    notes = []
    for asked in job.journal.progress.unheard:
        outcome = await job.journal.outcome(asked.task_id)
        if outcome and outcome.status is Status.DONE:
            text = f"[The call {asked.call_id} did finish]\n{outcome.text}"
            text, stored = await fit(text, job.result_bytes, job.journal)
            notes.append(User(text, tainted=outcome.tainted, stored=stored))
    return notes


def _quoted(file: File) -> str:
    return f"[Attached file {file.name}]\n{file.data.decode('utf-8-sig', 'replace')}"
