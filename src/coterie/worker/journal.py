"""A run's way to storage. Every write checks the lease, so a stale run changes nothing."""

import asyncio
import contextlib
from collections.abc import Callable
from functools import partial

from msgspec import Struct

from coterie.actions.core import Core
from coterie.domain.entries import Assistant, Entry, ToolResult
from coterie.domain.errors import Conflict, LeaseLost, NotFound, Unavailable
from coterie.domain.events import Live
from coterie.domain.files import File, FileRef
from coterie.domain.models import Delta, Quote, Usage
from coterie.domain.tasks import Ending, Interrupt, Outcome, Reason, Request, Task, Wait
from coterie.domain.transcript import UNKNOWN, Progress, Transcript
from coterie.store.database import Commit, Tx
from coterie.store.events import emit, latest_cursor
from coterie.store.files import load_file, save_file
from coterie.tasks import budget, leases, sessions
from coterie.tasks.opening import open_task, task_id_for
from coterie.tasks.rows import find_task, outcome_of
from coterie.tasks.settling import settle
from coterie.tasks.waiting import wait

_SYNC_WITHIN_SECONDS = 0.02
_RETRY_SECONDS = 0.5
_SHOWN_ARGUMENTS = 300


class _Line(Struct, frozen=True):
    seq: int
    entry: Entry
    mail: int | None = None  # The mail row that it came from, which goes as it is stored.


class RunJournal:
    """Buffers what a run records, and stores it with the run's next transaction.

    The task's row counts how much is stored. So a transaction that failed, or whose fate is
    unknown, can simply be made again.
    """

    def __init__(self, core: Core, task: Task, transcript: Transcript, progress: Progress) -> None:
        self.transcript = transcript
        self.progress = progress
        self.steered = True  # There may be steering to read.
        self._takes_steering = False  # Not every executor does.
        self._core = core
        self._task = task
        self._unsynced: list[_Line | Usage] = []
        self._synced = 0
        self._last_step = 0  # The id of its event.
        self._precious = False  # Something unsynced could not be worked out again after a crash.
        self._timer: asyncio.TimerHandle | None = None
        self._syncing: asyncio.Task[None] | None = None

    def record(self, *entries: Entry) -> None:
        for entry in entries:
            self._add(entry)

    def spend(self, usage: Usage) -> None:
        self._buffer(usage)

    def show(self, delta: Delta) -> None:
        task, reply, after = self._task, self.progress.steps, self._last_step
        self._core.feed.publish(Live(task.id, task.root_id, task.thread_id, delta, reply, after))

    async def sync(self) -> None:
        await self._write(lambda tx: None)

    async def reserve(self, quote: Quote) -> int:
        def reserve(tx: Tx) -> int | budget.Contended | Wait | None:
            got = budget.reserve(tx, self._task, quote, self._core.config)
            return budget.pause(tx, self._task, got) if isinstance(got, budget.Breach) else got

        while True:
            got = await self._write(reserve, Commit.NOW if self._precious else Commit.AFTERWARDS)
            if isinstance(got, int):
                return got
            if not isinstance(got, budget.Contended):
                raise Interrupt(got) if got else LeaseLost()
            await asyncio.sleep(0.1)

    async def ask(self, key: str, request: Request) -> str:
        def open_child(tx: Tx) -> str | Wait | None:
            breach = budget.admit(tx, self._task, request, self._core.config.limits)
            if breach and not find_task(tx, task_id_for(key)):
                return budget.pause(tx, self._task, breach)
            return open_task(tx, key, request, self._task.assignee, self._task).id

        got = await self._write(open_child)
        if isinstance(got, str):
            return got
        raise Interrupt(got) if got else LeaseLost()

    async def outcome(self, task_id: str) -> Outcome | None:
        try:
            return await self._core.db.read(lambda db: outcome_of(db, task_id))
        except NotFound:  # Waiting for a task that is gone would end at once, again and again.
            return Outcome(Ending.ERROR, error=f"{task_id} was deleted.")

    async def take_steering(self) -> bool:
        if not self.steered:
            return False
        self.steered, self._takes_steering = False, True
        held = {item.mail for item in self._unsynced if isinstance(item, _Line)}
        mail = await self._core.db.read(lambda db: sessions.steering_for(db, self._task))
        fresh = [(seq, entry) for seq, entry in mail if seq not in held]
        for seq, entry in fresh:
            self._add(entry, seq)
        return bool(fresh)

    async def store(self, file: File) -> FileRef:
        return await self._write(lambda tx: save_file(tx, file))

    async def load(self, file_id: str) -> File:
        return await self._core.db.scan(lambda db: load_file(db, file_id))

    async def finish(self, result: Outcome | Wait, then: Callable[[bool], None]) -> None:
        """`then` hears whether it committed, before the session's next run starts."""

        def finish(tx: Tx) -> None:
            tx.after(then)
            if isinstance(result, Wait):
                wait(tx, self._task.id, result)
            elif self._takes_steering and sessions.steering_for(tx, self._task):
                # Instructions landed as the run ended: they get a run of their own.
                leases.hand_back(tx, self._task.id)
            else:
                settle(tx, self._task.id, result)

        # A crash could lose only the wait itself, and the next run would work that out again.
        unhurried = isinstance(result, Wait) and result.reason is Reason.CHILDREN
        try:
            await self._write(
                finish, Commit.SOON if unhurried and not self._precious else Commit.NOW
            )
        except Conflict as cycle:
            await self.finish(Outcome(Ending.BLOCKED, error=str(cycle)), then)

    async def hand_back(self) -> None:
        try:
            await self._write(lambda tx: leases.hand_back(tx, self._task.id), patient=False)
        except LeaseLost:
            if any(isinstance(item, Usage) for item in self._unsynced):
                await self._core.db.write(self._count_after_stop)

    def close(self) -> None:
        self._stop_timer()
        if self._syncing:
            self._syncing.cancel()

    def _add(self, entry: Entry, mail: int | None = None) -> None:
        asked = isinstance(entry, ToolResult) and self.progress.asked.get(entry.call_id)
        childs_result = bool(asked and asked[-1].approval is None)
        self._precious |= isinstance(entry, Assistant | ToolResult) and not childs_result
        self._buffer(_Line(self.transcript.length, entry, mail))
        self.transcript.add(entry)
        self.progress.add(entry)

    def _buffer(self, item: _Line | Usage) -> None:
        self._unsynced.append(item)
        if self._timer is None:
            loop = asyncio.get_running_loop()
            self._timer = loop.call_later(_SYNC_WITHIN_SECONDS, self._sync_unasked)

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _sync_unasked(self) -> None:
        async def sync() -> None:
            # The run's own next write meets the same fault, and deals with it.
            with contextlib.suppress(Exception):
                await self._write(lambda tx: None, patient=False)

        self._syncing = asyncio.create_task(sync())

    async def _write[T](
        self, change: Callable[[Tx], T], commit: Commit = Commit.NOW, *, patient: bool = True
    ) -> T:
        self._stop_timer()
        self._precious = False
        while True:
            try:
                return await self._core.engine.write(partial(self._flush, change), commit)
            except Unavailable:
                # Finished work is in the buffer: outlast a full disk rather than drop it.
                if not patient:
                    raise
                await asyncio.sleep(_RETRY_SECONDS)

    def _flush[T](self, change: Callable[[Tx], T], tx: Tx) -> T:
        task = self._task
        written = tx.value(
            "SELECT written FROM tasks WHERE id = ? AND epoch = ? AND status = 'running'",
            *(task.id, task.epoch),
        )
        if written is None:
            raise LeaseLost
        if items := self._unsynced[written - self._synced :]:
            written += len(items)
            for item in items:
                self._store(tx, item)
            # Notes can be stored ahead of the brief that carries the task's own taint.
            tainted = self.transcript.tainted or task.tainted
            tx.execute(
                "UPDATE tasks SET written = ?, tainted = ?, crashes = crashes * ? WHERE id = ?",
                *(written, int(tainted), int(not any(map(_is_progress, items)))),
                task.id,
            )
        tx.after(partial(self._forget, written))
        return change(tx)

    def _count_after_stop(self, tx: Tx) -> None:
        """A call that a stop cut short was still paid for."""
        sql = "SELECT written FROM tasks WHERE id = ? AND epoch = ?"
        for written in tx.column(sql, self._task.id, self._task.epoch):
            for item in self._unsynced[written - self._synced :]:
                if isinstance(item, Usage):
                    budget.spend(tx, self._task, item)

    def _store(self, tx: Tx, item: _Line | Usage) -> None:
        task = self._task
        if isinstance(item, Usage):
            budget.spend(tx, task, item)
            return
        sessions.append(tx, task.session_id or task.id, item.seq, task.id, item.entry)
        if item.mail is not None:
            sessions.discard_mail(tx, item.mail)
        if isinstance(item.entry, Assistant) and item.entry.calls:
            calls = [(call.name, call.arguments[:_SHOWN_ARGUMENTS]) for call in item.entry.calls]
            emit(tx, "step", {"calls": calls}, task)
            tx.after(partial(self._stepped, latest_cursor(tx)))

    def _stepped(self, event_id: int, committed: bool) -> None:
        if committed:
            self._last_step = event_id

    def _forget(self, written: int, committed: bool) -> None:
        if committed and written > self._synced:
            del self._unsynced[: written - self._synced]
            self._synced = written


def _is_progress(item: _Line | Usage) -> bool:
    """A finished call shows that the task is not what keeps killing the process."""
    entry = item.entry if isinstance(item, _Line) else None
    return isinstance(entry, ToolResult) and entry.text != UNKNOWN
