"""Tasks and runs, seen from the transactions that change them.

Whichever process ends a run reports it, so one whose worker died still gets its span.
"""

import logging
from functools import partial

from coterie.app.telemetry.running import RUNNING
from coterie.domain.spans import Attributes, Export, Span, about, run_key
from coterie.domain.tally import Tally
from coterie.domain.tasks import Ending, Status, Task
from coterie.store.database import Row, Tx
from coterie.worker.runs import Run, Runner

_FAULTS = frozenset(Ending) - {Ending.ANSWERED, Ending.CANCELLED}

log = logging.getLogger(__name__)


class LabelledRunner(Runner):
    async def carry_out(self, run: Run) -> None:
        RUNNING.set(run.task)
        await super().carry_out(run)


def count_task(tally: Tally, tx: Tx, task: Task) -> None:
    """An observer of the engine, which also writes the log's line for each change."""

    def count(committed: bool) -> None:
        if not committed:
            return
        age, outcome = max(tx.now - task.created_at, 0), task.outcome
        if outcome:
            tally.tasks.add(age, task.spec.agent, task.kind, outcome.ending.value)
        elif task.status is Status.RUNNING and task.epoch == 1:
            tally.queueing.add(age, task.kind)
        if outcome and task.status is Status.FAILED:
            log.info("Failed (%s): %s", outcome.ending, outcome.error, extra={"about_task": task})
        else:
            log.debug("Now %s", task.status, extra={"about_task": task})

    tx.after(count)


class TaskSpans:
    """An observer of the engine."""

    def __init__(self, export: Export) -> None:
        self._export = export
        self._moment = 0.0
        self._sent: set[str | None] = set()

    def __call__(self, tx: Tx, task: Task) -> None:
        if task.status is Status.RUNNING or not (task.epoch or task.outcome):
            return
        runs = tx.rows(
            "SELECT epoch, started_at, ended_at, ending, worker FROM runs WHERE task_id = ?"
            " ORDER BY epoch",
            task.id,
        )
        spans = [_run_span(task, run) for run in runs if run[2] == tx.now]
        if task.outcome:
            spans.append(_task_span(task, task.outcome.ending, runs, tx.now))
        tx.after(partial(self._send, spans, tx.now))

    def _send(self, spans: list[Span], moment: float, committed: bool) -> None:
        """A task can change twice in the moment at which its run ends."""
        if moment != self._moment:
            self._moment, self._sent = moment, set()
        for span in spans:
            if committed and span.key not in self._sent:
                self._sent.add(span.key)
                self._export(span)


def _run_span(task: Task, run: Row) -> Span:
    epoch, start, end, ending, worker = run
    facts = {"coterie.run.epoch": epoch, "coterie.ending": ending, "coterie.worker.id": worker}
    return Span(
        name=f"run {task.assignee}",
        request=task.root_id,
        key=run_key(task.id, epoch),
        parent=task.id,
        start=start,
        end=end,
        attributes=about(task) | facts,
        error=ending if ending in _FAULTS else None,
    )


def _task_span(task: Task, ending: Ending, runs: list[Row], now: float) -> Span:
    facts: Attributes = {"coterie.task.kind": task.kind, "coterie.ending": ending.value}
    if task.session_id:
        facts["gen_ai.operation.name"] = "invoke_agent"
    key, parent, start = task.id, task.parent_id, task.created_at
    # Reopening takes an epoch with no run. The first span has gone by then, so this goes under it.
    if reopened := max({*range(1, task.epoch + 1)} - {run[0] for run in runs}, default=0):
        key, parent = run_key(task.id, reopened), task.id
        start = next((run[1] for run in runs if run[0] > reopened), now)
    return Span(
        name=f"invoke_agent {task.assignee}" if task.session_id else task.kind,
        request=task.root_id,
        key=key,
        parent=parent,
        start=start,
        end=now,
        attributes=about(task) | facts,
        error=ending.value if ending in _FAULTS else None,
    )
