"""Schedules."""

from fastapi import APIRouter, Response
from pydantic import BaseModel

from coterie.actions import schedules as actions
from coterie.actions.core import Core
from coterie.domain.shapes import shaped
from coterie.queries.schedules import ScheduleView, list_schedules, schedule_view
from coterie.web.replies import reply


class ScheduleBody(BaseModel, extra="forbid", strict=True):
    when: str
    text: str
    agent: str | None = None
    to: str | None = None
    timezone: str | None = None
    project: str | None = None
    daily_usd: float | None = None
    daily_tokens: int | None = None
    id: str | None = None


class ScheduleChanges(BaseModel, extra="forbid", strict=True):
    when: str | None = None
    text: str | None = None
    to: str | None = None
    timezone: str | None = None
    daily_usd: float | None = None
    daily_tokens: int | None = None


def router(core: Core) -> APIRouter:
    routes = APIRouter(prefix="/api/schedules", tags=["schedules"])

    @routes.get("")
    @shaped(gives=dict[str, list[ScheduleView]])
    async def schedules() -> Response:
        return reply({"schedules": await core.db.scan(list_schedules)})

    @routes.post("")
    @shaped(gives=ScheduleView)
    async def create_schedule(body: ScheduleBody) -> Response:
        new = actions.NewSchedule(**body.model_dump(exclude={"id"}), key=body.id)
        return reply(await actions.create_schedule(core, new))

    @routes.get("/{schedule_id}")
    @shaped(gives=ScheduleView)
    async def show_schedule(schedule_id: str) -> Response:
        return reply(await core.db.read(lambda db: schedule_view(db, schedule_id)))

    @routes.patch("/{schedule_id}")
    @shaped(gives=ScheduleView)
    async def edit_schedule(schedule_id: str, body: ScheduleChanges) -> Response:
        edit = actions.ScheduleEdit(**body.model_dump())
        return reply(await actions.edit_schedule(core, schedule_id, edit))

    @routes.post("/{schedule_id}/pause")
    @shaped(gives=ScheduleView)
    async def pause_schedule(schedule_id: str) -> Response:
        return reply(await actions.pause_schedule(core, schedule_id))

    @routes.post("/{schedule_id}/resume")
    @shaped(gives=ScheduleView)
    async def resume_schedule(schedule_id: str) -> Response:
        return reply(await actions.resume_schedule(core, schedule_id))

    @routes.post("/{schedule_id}/run")
    @shaped(gives=dict[str, str])
    async def run_schedule(schedule_id: str) -> Response:
        return reply({"task": await actions.run_now(core, schedule_id)})

    @routes.delete("/{schedule_id}")
    @shaped(gives=dict[str, str])
    async def remove_schedule(schedule_id: str) -> Response:
        await actions.remove_schedule(core, schedule_id)
        return reply({"id": schedule_id})

    return routes
