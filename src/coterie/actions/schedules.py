"""Making and changing schedules, and opening their slots."""

import math
from typing import Any

from msgspec import Struct
from msgspec.structs import replace
from tzlocal import get_localzone_name

from coterie.actions.assignments import spec_for_request, teammate
from coterie.actions.core import Core
from coterie.actions.destinations import thread_for
from coterie.actions.intake import clean_text, refuse_overload
from coterie.actions.project_work import project_request
from coterie.domain.entries import User
from coterie.domain.errors import Conflict, CoterieError, Invalid, Unavailable
from coterie.domain.ids import derived_id, random_id
from coterie.domain.settings import Config
from coterie.domain.tasks import OWNER, SILENT, Request, Spec, Status, Task, is_person
from coterie.domain.threads import RUNTIME
from coterie.domain.timetable import MIN_INTERVAL, Cron, Interval, Timetable, parse
from coterie.queries.schedules import (
    SLOT,
    Schedule,
    ScheduleView,
    get_schedule,
    schedule_view,
    select_schedules,
)
from coterie.store.database import Reader, Tx, marks, to_json, update_row
from coterie.store.events import emit
from coterie.tasks.opening import open_task, task_id_for
from coterie.tasks.rows import find_task
from coterie.tasks.sessions import discard_mail, leave_note
from coterie.threads.messages import post
from coterie.threads.projects import channel_of, get_project, refuse_archived
from coterie.threads.threads import get_thread, session_in

PER_AGENT = 20
PER_PERSON = 1_000
CHANGED = "schedule"  # The type of the event that each change emits.
_MAX_TEXT = 20_000
_BATCH = 100
_RECALLED = 3
_RECALLED_CHARACTERS = 6_000
_INSTRUCTIONS = (
    "This is a scheduled run, and your reply is posted in a chat. "
    f"If there is nothing worth saying, reply exactly {SILENT}"
)


class NewSchedule(Struct, frozen=True, kw_only=True):
    when: str
    text: str
    agent: str | None = None  # The default agent.
    to: str | None = None  # The agent's home chat, or else `web:schedules`.
    timezone: str | None = None  # The config's, or else this machine's.
    project: str | None = None
    origin: str | None = None  # The folder to work in, for an agent that sets none.
    daily_usd: float | None = None
    daily_tokens: int | None = None
    key: str | None = None  # Making it again changes nothing.


class ScheduleEdit(Struct, frozen=True, kw_only=True):
    """None leaves a field as it is. A cap of 0 lifts it."""

    when: str | None = None
    text: str | None = None
    to: str | None = None
    timezone: str | None = None  # For `when`. Alone, it moves a cron line to that zone.
    daily_usd: float | None = None
    daily_tokens: int | None = None


async def create_schedule(core: Core, new: NewSchedule, author: str = OWNER) -> ScheduleView:
    agent = teammate(core.config, new.agent)
    _, spec = await spec_for_request(core, agent.name, new.origin, author)
    spec = _capped(spec, new)

    def change(tx: Tx) -> ScheduleView:
        thread = thread_for(tx, core.config, new.to or agent.home or "web:schedules")
        return add_schedule(tx, core, new, author, spec, thread.id)

    return await core.db.write(change)


async def edit_schedule(core: Core, schedule_id: str, edit: ScheduleEdit) -> ScheduleView:
    """It applies from the next run. A new time also brings back a schedule that has finished."""

    def change(tx: Tx) -> ScheduleView:
        schedule = get_schedule(tx, schedule_id)
        columns: dict[str, Any] = {"spec": to_json(_capped(schedule.spec, edit))}
        if edit.text is not None:
            columns["brief"] = _brief(core, edit.text)
        if edit.to is not None:
            columns["thread_id"] = thread_for(tx, core.config, edit.to).id
        if edit.when is not None or edit.timezone is not None:
            if schedule.next_at is None:
                _refuse_too_many(tx, schedule.maker)
            timetable = _retimed(core.config, schedule.timetable, edit, tx.now)
            if timetable != schedule.timetable:  # Or a slot that is owed would be dropped.
                columns |= {"timetable": to_json(timetable), "next_at": timetable.next_slot(tx.now)}
        _update(tx, schedule, **columns)
        return schedule_view(tx, schedule.id)

    return await core.db.write(change)


async def pause_schedule(core: Core, schedule_id: str) -> ScheduleView:
    """A run that has started carries on."""
    return await core.db.write(lambda tx: set_paused(tx, get_schedule(tx, schedule_id), True))


async def resume_schedule(core: Core, schedule_id: str) -> ScheduleView:
    """It goes on from its next slot. A one-off whose time has passed runs now."""
    return await core.db.write(lambda tx: set_paused(tx, get_schedule(tx, schedule_id), False))


async def remove_schedule(core: Core, schedule_id: str) -> None:
    await core.db.write(lambda tx: erase_schedule(tx, get_schedule(tx, schedule_id)))


async def run_now(core: Core, schedule_id: str, key: str | None = None) -> str:
    """An extra run, whose task's id is returned. The timetable is not touched."""
    slot = f"now/{key or random_id('k')}"

    def change(tx: Tx) -> str:
        schedule = get_schedule(tx, schedule_id)
        if earlier := find_task(tx, task_id_for(_slot_key(schedule, slot))):
            return earlier.id
        if _is_busy(tx, schedule):
            raise Conflict(
                f"Its last run, {schedule.last_task_id}, is still going. Wait for it, or stop it."
            )
        refuse_overload(tx, core.config)
        return _open_slot(tx, core.config, schedule, slot)

    return await core.engine.write(change)


def add_schedule(
    tx: Tx,
    core: Core,
    new: NewSchedule,
    maker: str,
    spec: Spec,
    thread_id: str,
    tainted: bool = False,
) -> ScheduleView:
    schedule_id = derived_id("sch", new.key or random_id("k"))
    if select_schedules(tx, "id = ?", schedule_id):
        return schedule_view(tx, schedule_id)
    brief = _brief(core, new.text)
    timetable = parse(new.when, new.timezone or core.config.timezone or _local_zone(), tx.now)
    _refuse_too_many(tx, maker)
    columns = {
        "id": schedule_id,
        "agent": spec.agent,
        "maker": maker,
        "thread_id": thread_id,
        "project_id": get_project(tx, new.project).id if new.project else None,
        "tainted": int(tainted),
        "next_at": timetable.next_slot(tx.now),
        "created_at": tx.now,
        "timetable": to_json(timetable),
        "spec": to_json(spec),
        "brief": brief,
    }
    values = list(columns.values())
    tx.execute(f"INSERT INTO schedules ({', '.join(columns)}) VALUES ({marks(values)})", *values)
    _request(tx, core.config, get_schedule(tx, schedule_id))  # Refuse now what could never run.
    emit(tx, CHANGED, {"id": schedule_id})
    return schedule_view(tx, schedule_id)


def set_paused(tx: Tx, schedule: Schedule, paused: bool) -> ScheduleView:
    if schedule.next_at is None:
        raise Conflict(f"{schedule.id} has no time left to run at. Run it now, or make a new one.")
    if paused != schedule.paused:
        next_at = schedule.timetable.next_slot(max(tx.now, schedule.next_at - 1))
        _update(tx, schedule, paused=int(paused), next_at=next_at or schedule.next_at)
    return schedule_view(tx, schedule.id)


def erase_schedule(tx: Tx, schedule: Schedule) -> None:
    tx.execute("DELETE FROM schedules WHERE id = ?", schedule.id)
    emit(tx, CHANGED, {"id": schedule.id})


def open_due(tx: Tx, config: Config) -> None:
    """Open what is due. Downtime owes each schedule one run, for the latest slot that it missed."""
    where = f"paused = 0 AND next_at IS NOT NULL AND next_at <= ? ORDER BY next_at LIMIT {_BATCH}"
    for schedule in select_schedules(tx, where, math.floor(tx.now)):
        following = schedule.timetable.next_slot(tx.now)
        if not _is_busy(tx, schedule):
            _open_or_pause(tx, config, schedule, following)
        elif following is None:
            # Its only slot waits, since skipping it would lose the work for good.
            _update(tx, schedule, next_at=math.floor(tx.now) + MIN_INTERVAL)
        else:
            _update(tx, schedule, next_at=following, skipped=schedule.skipped + 1)


def tell_conversation(tx: Tx, task: Task) -> None:
    """An engine observer: the agent knows what its slot posted when someone answers it there."""
    if task.kind != SLOT or task.status is not Status.DONE or not (task.outcome and task.thread_id):
        return
    thread, text = get_thread(tx, task.thread_id), task.outcome.text.strip()
    if thread.project_id or text == SILENT:  # In a project's thread it reads every post anyway.
        return
    session = session_in(thread, task.assignee)
    note = f"[You posted this here, from a schedule: {task.title}]\n{text[:_RECALLED_CHARACTERS]}"
    leave_note(tx, session, User(note, tainted=task.tainted), task.id)
    unread = tx.column(
        "SELECT mail.seq FROM mail JOIN tasks ON tasks.id = mail.task_id"
        " WHERE mail.session_id = ? AND tasks.kind = ? ORDER BY mail.seq DESC",
        *(session, SLOT),
    )
    for seq in unread[_RECALLED:]:
        discard_mail(tx, seq)


def _brief(core: Core, text: str) -> str:
    if brief := clean_text(text, core.settings.secrets, "A schedule's text", _MAX_TEXT):
        return brief
    raise Invalid("The schedule has no text. Write what is to be done each time.")


def _capped(spec: Spec, wanted: NewSchedule | ScheduleEdit) -> Spec:
    """Caps that a person sets count this schedule alone, even if an agent made it."""
    usd, tokens = wanted.daily_usd, wanted.daily_tokens
    if usd is None and tokens is None:
        return spec
    if not (0 <= (usd or 0) < 1e9 and 0 <= (tokens or 0) < 1e15):
        raise Invalid("A daily cap is a positive amount, or 0 for none.")
    grant = replace(
        spec.grant,
        account=None,
        daily_usd=spec.grant.daily_usd if usd is None else usd or None,
        daily_tokens=spec.grant.daily_tokens if tokens is None else tokens or None,
    )
    return replace(spec, grant=grant)


def _retimed(config: Config, old: Timetable, edit: ScheduleEdit, now: float) -> Timetable:
    zone = edit.timezone or (config.timezone if isinstance(old, Interval) else old.zone)
    if edit.when is not None:
        return parse(edit.when, zone or _local_zone(), now)
    if not isinstance(old, Cron):
        raise Invalid("Only a cron line can move to another zone by itself. Give the time too.")
    return parse(old.expression, zone or old.zone, now)


def _refuse_too_many(db: Reader, maker: str) -> None:
    most = PER_PERSON if is_person(maker) else PER_AGENT
    coming = "SELECT count(*) FROM schedules WHERE maker = ? AND next_at IS NOT NULL"
    if db.value(coming, maker) >= most:
        raise Conflict(f"{maker} has {most:,} schedules, which is the limit. Remove one first.")


def _open_or_pause(tx: Tx, config: Config, schedule: Schedule, following: int | None) -> None:
    slot = schedule.timetable.latest_due(schedule.created_at, tx.now)
    try:
        _open_slot(tx, config, schedule, str(slot))
    except Unavailable:
        raise
    except CoterieError as error:
        _update(tx, schedule, paused=1)
        notice = (
            f"The schedule {schedule.id} cannot run, so it is paused. {error} "
            f"Then use `coterie schedules resume {schedule.id}`."
        )
        post(tx, random_id("k"), schedule.thread_id, RUNTIME, notice, kind="error")
    else:
        _update(tx, schedule, next_at=following)


def _open_slot(tx: Tx, config: Config, schedule: Schedule, slot: str) -> str:
    request = _request(tx, config, schedule)
    task = open_task(tx, _slot_key(schedule, slot), request, schedule.maker)
    _update(tx, schedule, last_task_id=task.id)
    return task.id


def _request(db: Reader, config: Config, schedule: Schedule) -> Request:
    agent, grant = teammate(config, schedule.agent), schedule.spec.grant
    spec = replace(
        schedule.spec,
        grant=replace(
            grant,
            workspace=agent.workspace or grant.workspace,
            account=grant.account or schedule.id,
        ),
        instructions=_INSTRUCTIONS,
        labels={SLOT: schedule.id},
    )
    request = Request(to=agent.name, brief=schedule.brief, kind=SLOT, spec=spec)
    if schedule.project_id:
        project = get_project(db, schedule.project_id)
        refuse_archived(project, channel_of(db, schedule.thread_id))
        request = project_request(project, agent.name, schedule.brief, SLOT, spec)
    return replace(request, thread=schedule.thread_id, replies=True, tainted=schedule.tainted)


def _slot_key(schedule: Schedule, slot: str) -> str:
    return f"slot/{schedule.id}/{slot}"


def _is_busy(db: Reader, schedule: Schedule) -> bool:
    """Whether anything that its last run started is still going, a card included."""
    sql = "SELECT 1 FROM tasks WHERE root_id = ? AND settled_at IS NULL LIMIT 1"
    return bool(schedule.last_task_id and db.row(sql, schedule.last_task_id))


def _update(tx: Tx, schedule: Schedule, **columns: Any) -> None:
    update_row(tx, "schedules", schedule.id, columns)
    emit(tx, CHANGED, {"id": schedule.id})


def _local_zone() -> str:
    try:
        return get_localzone_name() or "UTC"
    except LookupError:
        raise Invalid("The local time zone is unclear. Set `timezone` in config.yaml.") from None
