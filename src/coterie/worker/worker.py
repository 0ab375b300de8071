"""Claims what is due, keeps its leases, and recovers the work of workers that died."""

import asyncio
import contextlib
import logging
from dataclasses import dataclass
from functools import partial

from coterie.actions.core import Core
from coterie.domain.errors import Unavailable
from coterie.domain.events import Event
from coterie.domain.tasks import Task
from coterie.store.database import Reader, Tx
from coterie.store.feed import News
from coterie.tasks import leases, waiting
from coterie.tasks.engine import settles
from coterie.tasks.rows import get_task, select_tasks
from coterie.worker.presence import Presence
from coterie.worker.runs import Run, Runner

_TICK_SECONDS = 0.5


@dataclass(slots=True)
class _Active:
    run: Run
    future: asyncio.Task[None]


class Worker:
    """With `adopted_only`, it runs just the requests given to `adopt`, for a one-shot command."""

    def __init__(self, core: Core, runner: Runner, *, adopted_only: bool = False) -> None:
        self._core = core
        self._runner = runner
        self._presence = Presence(core.home.run / "workers")
        self._roots: set[str] | None = set() if adopted_only else None
        self._active: dict[tuple[str, int], _Active] = {}
        self._labels = core.cluster.labels if core.cluster else ()
        self._unclaimed: set[str] = set()
        self._lenient_until = 0.0
        self._slots_taken = 0
        self.freed = asyncio.Event()
        self._backlog = False
        self._stopping = False
        self._renewed = core.clock.now()
        self._nudged = asyncio.Event()
        self._exits = contextlib.ExitStack()
        self._ticking: asyncio.Task[None] | None = None

    @property
    def id(self) -> str:
        return self._presence.worker

    @property
    def running(self) -> int:
        return len(self._active)

    @property
    def room(self) -> int:
        return 0 if self._stopping else self._core.config.workers.concurrency - self._slots_taken

    @property
    def adopted_only(self) -> bool:
        return self._roots is not None

    async def start(self) -> None:
        self._core.engine.dispatcher = self._core.engine.dispatcher or self.claim
        self._exits.enter_context(self._core.feed.listening(None, self._on_news))
        await self.tick()
        self._ticking = asyncio.create_task(self._tick_for_ever())

    async def stop(self) -> None:
        """Hand every run back, so that the next worker carries on at once."""
        self._stopping = True
        self._exits.close()
        if self._ticking:
            self._ticking.cancel()
        while self._slots_taken:
            for active in self._active.values():
                active.run.interrupt()
            await asyncio.sleep(0.005)
        self._presence.close()

    async def adopt(self, task_id: str) -> None:
        """Also run this task's request, and any that are ahead of it in its session."""
        if self._roots is None:
            return

        def roots(db: Reader) -> set[str]:
            task = get_task(db, task_id)
            ahead = select_tasks(
                db, "session_id = ? AND settled_at IS NULL AND seq < ?", task.session_id, task.seq
            )
            return {task.root_id, *(other.root_id for other in ahead)}

        self._roots |= await self._core.db.read(roots)
        await self.tick()

    def claim(self, tx: Tx, task_id: str) -> bool:
        """Lease a task if it is due and there is room. Its run starts when `tx` commits."""
        if self.room <= 0:
            self._backlog = True
            return False
        # Taken first: on PostgreSQL, `stop` can run between two statements, and waits for slots.
        self._slots_taken += 1
        started = None
        try:
            task = leases.claimable(tx, task_id, self._labels)
            if task and (self._roots is None or task.root_id in self._roots):
                lease_seconds = self._core.config.workers.lease_seconds
                started = leases.start_run(tx, task, self.id, lease_seconds)
                tx.after(partial(self._begin, started))
        finally:
            self._slots_taken -= started is None
        return started is not None

    async def tick(self) -> None:
        """Renew leases, recover dead runs, wake what is due, and claim what nobody has."""
        core, lease_seconds = self._core, self._core.config.workers.lease_seconds
        now = core.clock.now()
        if not self._active or now - self._renewed > lease_seconds / 4:
            if mine := [task_id for task_id, _ in self._active]:
                await core.db.write(lambda tx: leases.renew(tx, self.id, mine, lease_seconds))
            self._renewed = now
        dead = self._presence.dead()
        self._backlog = False
        lost, due, ready = await core.db.read(partial(self._survey, dead))

        def act(tx: Tx) -> None:
            # Looked up again, since a lease may have been renewed meanwhile.
            for task_id, epoch in self._lost(dead, tx) if lost else ():
                leases.recover(tx, task_id, epoch)
            waiting.wake_due(tx)
            for task_id in ready:
                self.claim(tx, task_id)

        if lost or due or ready:
            await core.engine.write(act)
        for worker in dead:
            self._presence.forget(worker)

    def _survey(self, dead: set[str], db: Reader) -> tuple[list[tuple[str, int]], bool, list[str]]:
        room = max(self.room, 0)
        ready = leases.all_claimable(db, room + 1, self._roots, self._labels)
        self._backlog |= len(ready) > room
        if self._takes_from_queue and self._ticking:  # Only what the queue failed to hand out.
            before, self._unclaimed = self._unclaimed, set(ready)
            ready = [task_id for task_id in ready if task_id in before]
        return self._lost(dead, db), bool(waiting.due(db)), ready[:room]

    def _lost(self, dead: set[str], db: Reader) -> list[tuple[str, int]]:
        strict = db.now >= self._lenient_until
        return [
            (task_id, epoch)
            for task_id, epoch, worker, until in leases.leases(db)
            if (worker in dead or (strict and until < db.now))
            and (task_id, epoch) not in self._active
        ]

    @property
    def _takes_from_queue(self) -> bool:
        return self._core.cluster is not None and not self.adopted_only

    async def _tick_for_ever(self) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_TICK_SECONDS):
                    await self._nudged.wait()
            self._nudged.clear()
            try:
                await self.tick()
            except Unavailable as error:
                # Nobody could renew meanwhile, so the living get time to do it.
                grace = self._core.config.workers.lease_seconds / 2
                self._lenient_until = self._core.clock.now() + grace
                logging.getLogger(__name__).warning("%s", error)
            except Exception:
                logging.getLogger(__name__).exception("The worker's upkeep failed")

    def _begin(self, task: Task, committed: bool) -> None:
        if not committed:
            self._slots_taken -= 1
            return
        run = Run(task)
        future = asyncio.create_task(self._runner.carry_out(run), name=task.id)
        self._active[task.id, task.epoch] = _Active(run, future)
        future.add_done_callback(partial(self._end, task))

    def _end(self, task: Task, future: asyncio.Task[None]) -> None:
        del self._active[task.id, task.epoch]
        self._slots_taken -= 1
        if self._takes_from_queue:
            self.freed.set()
        elif self._backlog:
            self._nudged.set()
        if not future.cancelled() and (error := future.exception()):
            logging.getLogger(__name__).error("The run of %s broke", task.id, exc_info=error)

    def _on_news(self, news: News) -> None:
        if not isinstance(news, Event) or news.type not in ("task", "steer"):
            return
        if news.type == "steer":
            for (task_id, _), active in self._active.items():
                if task_id == news.task_id:
                    active.run.notice_steering()
        elif settles(news) or news.data["status"] == "queued":
            # A stop, or another worker that took the task over, ends the run at once.
            ended = (news.task_id or "", news.data["epoch"])
            if ended in self._active:
                self._active[ended].run.interrupt()
