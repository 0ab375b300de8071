"""Schedules, as stored and as people see them."""

from typing import Any

import msgspec
from msgspec import Struct

from coterie.domain.errors import NotFound
from coterie.domain.tasks import Spec, Status
from coterie.domain.timetable import Timetable
from coterie.store.database import Reader, Row
from coterie.tasks.rows import find_task
from coterie.threads.threads import get_thread

SLOT = "schedule"  # The kind of a slot's task.


class Schedule(Struct, frozen=True, kw_only=True):
    id: str
    agent: str
    maker: str
    thread_id: str
    project_id: str | None
    tainted: bool
    paused: bool
    next_at: int | None
    skipped: int
    last_task_id: str | None
    created_at: float
    timetable: Timetable
    spec: Spec
    brief: str


class ScheduleView(Struct, frozen=True, kw_only=True):
    id: str
    text: str
    when: str
    state: str  # `active`, `paused` or `finished`.
    next_at: int | None
    agent: str
    maker: str
    to: str
    thread: str
    project: str | None
    tainted: bool
    daily_usd: float | None
    daily_tokens: int | None
    skipped: int  # Times that it was due while an earlier run was still going.
    last_task: str | None
    last_status: Status | None


def select_schedules(db: Reader, where: str, *arguments: Any) -> list[Schedule]:
    columns = ", ".join(Schedule.__struct_fields__)
    rows = db.rows(f"SELECT {columns} FROM schedules WHERE {where}", *arguments)
    return list(map(_to_schedule, rows))


def get_schedule(db: Reader, schedule_id: str) -> Schedule:
    for schedule in select_schedules(db, "id = ?", schedule_id):
        return schedule
    raise NotFound(f"There is no schedule {schedule_id}. List the schedules to get its id.")


def schedule_view(db: Reader, schedule_id: str) -> ScheduleView:
    return _view(db, get_schedule(db, schedule_id))


def list_schedules(db: Reader, maker: str | None = None) -> list[ScheduleView]:
    """Those with a slot to come, the soonest first, then the latest 50 that are finished."""
    by, arguments = ("AND maker = ?", [maker]) if maker else ("", [])
    coming = select_schedules(db, f"next_at IS NOT NULL {by} ORDER BY next_at, id", *arguments)
    over = select_schedules(
        db, f"next_at IS NULL {by} ORDER BY created_at DESC LIMIT 50", *arguments
    )
    return [_view(db, schedule) for schedule in (*coming, *over)]


def next_due(db: Reader) -> int | None:
    due: int | None = db.value(
        "SELECT min(next_at) FROM schedules WHERE paused = 0 AND next_at IS NOT NULL"
    )
    return due


def _to_schedule(row: Row) -> Schedule:
    fields = dict(zip(Schedule.__struct_fields__, row, strict=True))
    for name in ("timetable", "spec"):
        fields[name] = msgspec.json.decode(fields[name])
    return msgspec.convert(fields, Schedule, strict=False)


def _view(db: Reader, schedule: Schedule) -> ScheduleView:
    last = find_task(db, schedule.last_task_id) if schedule.last_task_id else None
    state = "paused" if schedule.paused else "active"
    return ScheduleView(
        id=schedule.id,
        text=schedule.brief,
        when=schedule.timetable.describe(),
        state="finished" if schedule.next_at is None else state,
        next_at=None if schedule.paused else schedule.next_at,
        agent=schedule.agent,
        maker=schedule.maker,
        to=get_thread(db, schedule.thread_id).address,
        thread=schedule.thread_id,
        project=schedule.project_id,
        tainted=schedule.tainted,
        daily_usd=schedule.spec.grant.daily_usd,
        daily_tokens=schedule.spec.grant.daily_tokens,
        skipped=schedule.skipped,
        last_task=last.id if last else None,
        last_status=last.status if last else None,
    )
