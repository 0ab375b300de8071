"""Toolset `schedule`: an agent's own future runs."""

from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import replace

from coterie.actions.assignments import spec_for_copy
from coterie.actions.core import Core
from coterie.actions.schedules import (
    NewSchedule,
    add_schedule,
    erase_schedule,
    set_paused,
)
from coterie.domain.local_time import moment_in_zone
from coterie.domain.tools import Call, Risk, Seat, Tool, ToolError, Toolset
from coterie.queries.schedules import SLOT, ScheduleView, list_schedules, select_schedules
from coterie.store.database import Tx
from coterie.tasks.rows import check_lease, get_task
from coterie.tools.define import bind_all, tool

DAILY_USD, DAILY_TOKENS = 10.0, 10_000_000  # For all of one agent's schedules together.
_WHEN = "A cron line, 'every 2h', 'every weekday at 09:00', 'in 20m' or '2027-03-01 09:00'"


class ScheduleTools(Toolset):
    def __init__(self, core: Core) -> None:
        self._core = core
        self._tools = bind_all(self)
        self._in_slot = [each for each in self._tools if each.spec.name != "schedule_create"]

    async def tools(self, seat: Seat) -> Sequence[Tool]:
        if not seat.leads:
            return ()
        return self._in_slot if SLOT in seat.task.spec.labels else self._tools

    async def briefing(self, seat: Seat) -> str:
        schedule_id = seat.task.spec.labels.get(SLOT)
        return f"This run belongs to the schedule {schedule_id}." if schedule_id else ""

    @tool(Risk.NONE)
    async def schedule_create(
        self,
        call: Call,
        when: Annotated[str, Meta(description=_WHEN)],
        task: str,
        timezone: Annotated[str, Meta(description="IANA name. Default: the owner's")] | None = None,
    ) -> str:
        """Run a self-contained task later or regularly, in a fresh session. Its reply is posted
        in this conversation."""
        maker, spec = call.seat.task, spec_for_copy(call.seat)
        grant = replace(
            spec.grant,
            account=f"schedules/{maker.assignee}",
            daily_usd=DAILY_USD,
            daily_tokens=DAILY_TOKENS,
        )
        new = NewSchedule(
            when=when, text=task, timezone=timezone, project=maker.project_id, key=call.key
        )

        def change(tx: Tx) -> ScheduleView:
            check_lease(tx, maker)
            _refuse_in_slot(tx, call)
            if maker.thread_id is None:
                raise ToolError("This task has no conversation for the replies to go to.")
            capped = replace(spec, grant=grant)
            return add_schedule(
                tx, self._core, new, maker.assignee, capped, maker.thread_id, call.tainted
            )

        return f"Scheduled: {self._line(await self._core.db.write(change), call)}"

    @tool(Risk.NONE, pure=True)
    async def schedule_list(self, call: Call) -> str:
        """List the schedules that you made."""
        views = await self._core.db.read(lambda db: list_schedules(db, call.seat.task.assignee))
        lines = [f"- {self._line(view, call)}" for view in views if view.state != "finished"]
        return "\n".join(lines) or "You have none."

    @tool(Risk.NONE)
    async def schedule_change(
        self, call: Call, id: str, action: Literal["pause", "resume", "remove"]
    ) -> str:
        """Change a schedule that you made."""
        task = call.seat.task

        def change(tx: Tx) -> str:
            check_lease(tx, task)
            for schedule in select_schedules(tx, "id = ? AND maker = ?", id, task.assignee):
                if action == "remove":
                    erase_schedule(tx, schedule)
                    return "Removed."
                if action == "resume":
                    _refuse_in_slot(tx, call)
                return self._line(set_paused(tx, schedule, action == "pause"), call)
            raise ToolError(f"You have no schedule {id} now. A person's are theirs to change.")

        return await self._core.db.write(change)

    def _line(self, view: ScheduleView, call: Call) -> str:
        """Listing must not taint, so it leaves out what a tainted task wrote."""
        hidden = view.tainted and not call.tainted
        text = "(made after reading outside content)" if hidden else view.text[:200]
        state = view.state
        if view.next_at:
            state = f"next {moment_in_zone(view.next_at, self._core.config.timezone)}"
        return f"{view.id} [{view.when}; {state}] {text}"


def _refuse_in_slot(tx: Tx, call: Call) -> None:
    """Judged by the request, so that a card or a teammate is no way round it."""
    if get_task(tx, call.seat.task.root_id).kind == SLOT:
        raise ToolError("Work that a schedule started cannot start schedules. Ask the person.")
