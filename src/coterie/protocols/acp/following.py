"""One request, followed for an editor: its answers, its sub-agents, and what it asks."""

import asyncio
import contextlib
from collections import defaultdict, deque

from acp import RequestError

from coterie.domain.errors import Conflict
from coterie.domain.tasks import Status, is_person
from coterie.domain.terminal import Ask, Link, Piece, Standing, Step, Update
from coterie.protocols.acp.editor import SCOPES, Editor
from coterie.protocols.acp.narration import Narration

# No event tells that a call has started or ended: one for each would slow every task.
_POLL_SECONDS = 0.25
_SHOWN_STEPS = 5


class Following:
    def __init__(
        self, link: Link, editor: Editor, task_id: str, told: dict[str, Narration] | None = None
    ) -> None:
        self.task_id = task_id
        self.stopped = False
        self.questions: dict[str, Ask] = {}  # Put as text, so the next prompt answers the first.
        self.asked = asyncio.Event()
        self._link, self._editor = link, editor
        self._tasks: dict[str, Standing] = {}
        self._narrations = dict(told or {})  # It goes on from where a replay got to.
        self._unshown: dict[str, Standing] = {}
        self._own_rows: set[str] = set()
        self._steps: dict[str, deque[str]] = defaultdict(lambda: deque(maxlen=_SHOWN_STEPS))
        self._asking: dict[str, asyncio.Task[None]] = {}
        self._telling = asyncio.Lock()
        self._group = asyncio.TaskGroup()

    def narration(self, task_id: str) -> Narration:
        if task_id not in self._narrations:
            self._narrations[task_id] = Narration(self._link, self._editor, task_id)
        return self._narrations[task_id]

    async def run(self) -> list[Standing]:
        """The tasks that ended without their answer."""
        async with self._group:
            polling = self._group.create_task(self._poll())
            async for update in self._link.watch(self.task_id):
                async with self._telling:
                    await self._apply(update)
                    await self._show_children()
            for helper in (polling, *self._asking.values()):
                helper.cancel()
        return [t for t in self._tasks.values() if t.answers and t.status is not Status.DONE]

    async def stop(self) -> None:
        self.stopped = True
        await self._link.stop(self.task_id)

    async def _poll(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            async with self._telling:
                for task in self._tasks.values():
                    if task.answers and task.status is Status.RUNNING:
                        await self.narration(task.id).poll()
                await self._show_children()

    async def _apply(self, update: Update) -> None:
        match update:
            case Piece():
                await self.narration(update.task).on_piece(update.delta)
            case Step() if self._tasks[update.task].answers:
                await self.narration(update.task).on_step(update)
            case Step():
                self._steps[update.task] += (f"{name} {given[:80]}" for name, given in update.calls)
                self._unshown[update.task] = self._tasks[update.task]
            case Standing() if update != self._tasks.get(update.id):
                await self._on_standing(update)

    async def _on_standing(self, task: Standing) -> None:
        before, self._tasks[task.id] = self._tasks.get(task.id), task
        if not task.answers:
            self._unshown[task.id] = task
            return
        if task.follow_up and task.id not in self._narrations:
            await self._editor.say("\n\n")
        narration = self.narration(task.id)
        if task.status.settled:
            await narration.end(task.text)
        elif task.status is Status.WAITING:
            await narration.on_wait()
            if task.detail:
                await self._editor.think(f"Waiting on {task.waiting_on}: {task.detail}\n")
        elif before and before.epoch != task.epoch:
            await narration.restart()

    async def _show_children(self) -> None:
        """Each on the row of the call that waits on it, or else on a row of its own."""
        for task in list(self._unshown.values()):
            parent = self._tasks[task.parent or self.task_id]
            narration = self._narrations.get(parent.id)
            row = narration.call_for.get(task.id) if narration else None
            if row is None and parent.answers and parent.status is Status.RUNNING:
                continue  # A task opens just before its call is stored as waiting on it.
            del self._unshown[task.id]
            if row is None and task.id not in self._own_rows:
                if task.status.settled and is_person(task.assignee):
                    continue
                self._own_rows.add(task.id)
                who = "" if is_person(task.assignee) else f"{task.assignee}: "
                await self._editor.start_work(task.id, f"{who}{task.title}")
            if task.id in self._own_rows:
                await self._show_child(task, task.id)
            elif row and narration and narration.shows_open(row):
                await self._show_child(task, row)
            if task.status.settled:
                self.questions.pop(task.id, None)
                if asking := self._asking.pop(task.id, None):
                    asking.cancel()

    async def _show_child(self, task: Standing, row: str) -> None:
        if task.ask:
            if task.id not in self._asking:
                self._asking[task.id] = self._group.create_task(self._ask(task.id, row, task.ask))
        elif not task.status.settled:
            state = f"waiting on {task.waiting_on}" if task.waiting_on else task.status
            lines = (f"{task.assignee}: {state}", *self._steps[task.id])
            await self._editor.update_call(row, "in_progress", "\n".join(lines))
        elif row == task.id:
            done = task.status is Status.DONE
            await self._editor.update_call(row, "completed" if done else "failed", task.error)

    async def _ask(self, task_id: str, row: str, ask: Ask) -> None:
        with contextlib.suppress(Conflict):  # It was answered elsewhere, or withdrawn.
            await (self._decide(task_id, row, ask) if ask.approval else self._answer(task_id, ask))

    async def _decide(self, task_id: str, row: str, ask: Ask) -> None:
        try:
            choice = await self._editor.permission(row, ask)
        except RequestError as error:
            await self._link.decide(task_id, False, "once", f"The editor failed: {error}")
            return
        if choice is None:
            # Stopping settles this very approval, which must not cancel the stop.
            await asyncio.shield(self.stop())
            return
        approve = choice == "once" or (ask.savable and choice in SCOPES)
        scope = SCOPES[choice] if approve else "once"
        # Likewise: the rule is saved after the approval has settled.
        await asyncio.shield(self._link.decide(task_id, approve, scope, ""))

    async def _answer(self, task_id: str, ask: Ask) -> None:
        with contextlib.suppress(RequestError):
            if self._editor.has_forms and (answer := await self._editor.form(ask)):
                await self._link.answer(task_id, answer)
                return
        options = (f"{number}. {option}" for number, option in enumerate(ask.options, 1))
        await self._editor.say("\n".join(["\n", ask.text, "", *options]))
        self.questions[task_id] = ask
        self.asked.set()
