"""One run, from its claim to the write that ends it."""

import asyncio
import contextlib
import logging

from msgspec.structs import replace

from coterie.actions.core import Core
from coterie.domain.errors import CoterieError, LeaseLost, Unavailable
from coterie.domain.tasks import Ending, Interrupt, Outcome, Task, Wait
from coterie.worker.acceptance import run_until_accepted
from coterie.worker.briefs import deliver_brief
from coterie.worker.jobs import Jobs
from coterie.worker.journal import RunJournal
from coterie.worker.leftovers import Leftovers
from coterie.worker.transcripts import Transcripts

_PAUSE_SECONDS = 0.5


class Run:
    """The worker's handle on a run."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.journal: RunJournal | None = None
        self.scope: asyncio.Timeout | None = None
        self.interrupted = False

    def interrupt(self) -> None:
        if self.scope and not self.interrupted:
            self.scope.reschedule(0)
        self.interrupted = True

    def notice_steering(self) -> None:
        if self.journal:
            self.journal.steered = True


class Runner:
    def __init__(self, core: Core, jobs: Jobs) -> None:
        self._core = core
        self._jobs = jobs
        self._transcripts = Transcripts(core.db)
        self.leftovers = Leftovers(core)

    async def carry_out(self, run: Run) -> None:
        """Whatever escapes from here leaves the task to be recovered when its lease runs out."""
        task = run.task
        while (journal := run.journal) is None:
            try:
                run.journal = RunJournal(self._core, task, *await self._transcripts.take(task))
            except Unavailable:
                if run.interrupted:
                    return None
                await asyncio.sleep(_PAUSE_SECONDS)
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(0 if run.interrupted else None) as run.scope:
                    try:
                        return await self._complete(task, journal)
                    except Unavailable:
                        # A read failed. Keep what is done, and leave the rest to a new run.
                        await asyncio.sleep(_PAUSE_SECONDS)
                        await journal.sync()
            run.scope = None
            await journal.hand_back()
        except LeaseLost, Unavailable:
            pass
        finally:
            run.scope = None
            journal.close()

    async def _complete(self, task: Task, journal: RunJournal) -> None:
        def keep_transcript(stored: bool) -> None:
            if stored and (isinstance(result, Wait) or not task.spec.grant.subagent):
                self._transcripts.keep(task, journal.transcript)

        async with self.leftovers.in_use(task):
            result = await self._attempt(task, journal)
            await journal.finish(result, keep_transcript)

    async def _attempt(self, task: Task, journal: RunJournal) -> Outcome | Wait:
        result: Outcome | Wait
        try:
            job, executor = await self._jobs.prepare(task, journal)
            await deliver_brief(job, self._core.clock)
            result = await run_until_accepted(job, executor, self._jobs.check_command)
        except Interrupt as interrupt:
            result = interrupt.result
        except LeaseLost, Unavailable:
            raise
        except CoterieError as error:
            result = Outcome(Ending.ERROR, error=str(error))
        except Exception as error:
            logging.getLogger(__name__).exception("Task %s failed", task.id)
            result = Outcome(Ending.ERROR, error=f"Internal error: {error!r}. The log has more.")
        if isinstance(result, Wait):
            return result
        result = await self._jobs.wrap_up(task, result)
        redact = self._core.settings.secrets.redact
        return replace(
            result,
            text=redact(result.text),
            error=redact(result.error),
            tainted=result.tainted or journal.transcript.tainted,
            files=(*result.files, *journal.progress.attachments.values()),
        )
