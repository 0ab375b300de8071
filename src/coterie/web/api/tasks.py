"""Tasks: looking at them, and stopping, retrying and steering them."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from msgspec import Struct
from sse_starlette import ServerSentEvent

from coterie.actions import control
from coterie.actions.core import Core
from coterie.domain.callers import caller_of, for_tokens
from coterie.domain.errors import Forbidden
from coterie.domain.shapes import parse_body, shaped
from coterie.domain.tasks import Task
from coterie.queries.access import visible_task
from coterie.queries.tasks import TaskView, recent_requests, request_tree, task_view
from coterie.queries.watching import watch
from coterie.web.replies import reply
from coterie.web.streams import event, stream


class TaskList(Struct):
    tasks: list[TaskView]


class Steering(Struct, forbid_unknown_fields=True):
    text: str
    id: str | None = None  # Sending the same one again changes nothing.


async def task_reply(core: Core, task_id: str) -> Response:
    return reply(await core.db.read(lambda db: task_view(db, task_id)))


def router(core: Core) -> APIRouter:
    routes = APIRouter(prefix="/api/tasks", tags=["tasks"])

    async def visible(request: Request, task_id: str) -> Task:
        return await core.db.read(lambda db: visible_task(db, caller_of(request), task_id))

    async def check_may_continue(request: Request, task_id: str) -> None:
        """Steering a child would be a way to talk to an agent that the token does not name."""
        task, caller = await visible(request, task_id), caller_of(request)
        if not (caller.owner or (task.parent_id is None and caller.may_use(task.assignee))):
            raise Forbidden("A scoped token can continue only its own requests to its own agents.")

    @routes.get("")
    @for_tokens
    @shaped(gives=TaskList)
    async def list_requests(
        request: Request, limit: Annotated[int, Query(ge=1, le=200)] = 50, before: str = ""
    ) -> Response:
        """The newest first. Pass the last one's id as `before` for the next page."""
        caller = caller_of(request)
        by = None if caller.owner else caller.member
        seq = (await visible(request, before)).seq if before else None
        return reply(TaskList(await core.db.scan(lambda db: recent_requests(db, limit, by, seq))))

    @routes.get("/{task_id}")
    @for_tokens
    @shaped(gives=TaskView)
    async def show_task(
        request: Request, task_id: str, wait: Annotated[float, Query(ge=0, le=600)] = 0
    ) -> Response:
        """With `wait`, it first waits up to that many seconds for an outcome."""
        await visible(request, task_id)
        if wait:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(core.engine.settled(task_id), wait)
        return await task_reply(core, task_id)

    @routes.get("/{task_id}/tree")
    @for_tokens
    @shaped(gives=TaskList)
    async def show_tree(request: Request, task_id: str) -> Response:
        """Every task of the request that this one belongs to, the oldest first."""
        await visible(request, task_id)
        tree = await core.db.scan(lambda db: request_tree(db, task_id))
        return reply(TaskList(list(tree.values())))

    @routes.get("/{task_id}/events")
    @for_tokens
    @shaped(streams=True)
    async def follow_task(request: Request, task_id: str) -> Response:
        """How it and its descendants stand, then each change, up to its last answer."""
        await visible(request, task_id)
        return stream(core, caller_of(request), _updates(core, task_id))

    @routes.post("/{task_id}/stop")
    @for_tokens
    @shaped(gives=TaskView)
    async def stop_task(request: Request, task_id: str) -> Response:
        """Stop it and all that descends from it."""
        await visible(request, task_id)
        await control.stop(core, task_id)
        return await task_reply(core, task_id)

    @routes.post("/{task_id}/retry")
    @for_tokens
    @shaped(gives=TaskView)
    async def retry_task(request: Request, task_id: str) -> Response:
        """Carry a failed or stopped task on from its last step."""
        await check_may_continue(request, task_id)
        await control.retry(core, task_id)
        return await task_reply(core, task_id)

    @routes.post("/{task_id}/steer")
    @for_tokens
    @shaped(takes=Steering, gives=TaskView)
    async def steer_task(request: Request, task_id: str) -> Response:
        """Give it more instructions. One that has ended carries on with them."""
        steering = parse_body(await request.body(), Steering)
        await check_may_continue(request, task_id)
        key = steering.id and f"steer/{task_id}/{steering.id}"
        await control.steer(core, task_id, steering.text, caller_of(request).member, key=key)
        return await task_reply(core, task_id)

    return routes


async def _updates(core: Core, task_id: str) -> AsyncGenerator[ServerSentEvent]:
    async with contextlib.aclosing(watch(core.db, core.feed, task_id)) as updates:
        async for update in updates:
            yield event(type(update).__name__.lower(), update)
