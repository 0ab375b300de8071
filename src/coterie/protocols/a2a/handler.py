"""The protocol's operations, on our own tasks. The SDK's task store and queues are not used."""

import contextlib
from collections.abc import AsyncGenerator, Iterator

from a2a import types as a2a
from a2a.server.context import ServerCallContext
from a2a.server.request_handlers.request_handler import RequestHandler
from a2a.utils import errors, proto_utils
from a2a.utils import task as paging
from a2a.utils.constants import DEFAULT_LIST_TASKS_PAGE_SIZE
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message as Proto

from coterie.actions.a2a import Incoming, destination, receive, withdraw
from coterie.actions.a2a_errands import add_webhook, remove_webhook
from coterie.actions.core import Core
from coterie.domain.errors import (
    Conflict,
    CoterieError,
    Invalid,
    NotFound,
    Overloaded,
    Unavailable,
)
from coterie.protocols.a2a import streams, webhooks
from coterie.protocols.a2a.cards import Door, card_for
from coterie.protocols.a2a.parts import (
    HOPS_KEY,
    JSON,
    MEDIA_TYPES,
    STEER_KEY,
    media_type_of,
    read_parts,
)
from coterie.protocols.a2a.views import task_view
from coterie.queries import a2a as records
from coterie.queries.a2a import ENDED, Search, own_standing
from coterie.queries.access import is_current
from coterie.store.database import Reader, Tx

DOOR = "coterie.door"
REFUSALS = "coterie.refusals"  # Errors that the protocol has no code for, and HTTP has.

_PAUSED = (*ENDED, "input_required")
_MAX_ID = 256
_MAX_PARTS = 1000


class Handler(RequestHandler):
    def __init__(self, core: Core) -> None:
        self._core = core

    async def on_message_send(
        self, params: a2a.SendMessageRequest, context: ServerCallContext
    ) -> a2a.Task:
        with _operation(params, context) as door:
            message, length = _incoming(params, door), _history_length(params.configuration)
            task_id = await self._receive(message, params.configuration, context)
            if not params.configuration.return_immediately:
                await streams.reach(self._core, door.caller, task_id, _PAUSED)
            return await self._view(door, task_id, length)

    async def on_message_send_stream(
        self, params: a2a.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[streams.Update]:
        with _operation(params, context) as door:
            message, length = _incoming(params, door), _history_length(params.configuration)
            # Subscribed first, since the reply can begin before the message's commit returns.
            with self._core.feed.subscribe(destination(door.caller, message)) as queue:
                task_id = await self._receive(message, params.configuration, context)
                async for update in streams.follow(
                    self._core,
                    door.caller,
                    task_id,
                    queue,
                    until=_PAUSED,
                    history_length=length,
                    from_start=True,
                ):
                    yield update

    async def on_subscribe_to_task(
        self, params: a2a.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[streams.Update]:
        core, task_id = self._core, params.id
        with _operation(params, context) as door, core.feed.subscribe(task_id) as queue:
            standing = await core.db.read(lambda db: own_standing(db, door.caller.member, task_id))
            if standing.state in ENDED:
                raise Conflict(f"{task_id} has ended. Get the task instead.")
            async for update in streams.follow(core, door.caller, task_id, queue, until=ENDED):
                yield update

    async def on_get_task(self, params: a2a.GetTaskRequest, context: ServerCallContext) -> a2a.Task:
        with _operation(params, context) as door:
            return await self._view(door, params.id, _history_length(params))

    async def on_cancel_task(
        self, params: a2a.CancelTaskRequest, context: ServerCallContext
    ) -> a2a.Task:
        with _operation(params, context, errors.TaskNotCancelableError) as door:
            await withdraw(self._core, door.caller, params.id)
            return await self._view(door, params.id, None)

    async def on_list_tasks(
        self, params: a2a.ListTasksRequest, context: ServerCallContext
    ) -> a2a.ListTasksResponse:
        with _operation(params, context) as door:
            sized = params.HasField("page_size")
            size = params.page_size if sized else DEFAULT_LIST_TASKS_PAGE_SIZE
            paging.validate_page_size(size)
            wanted, after, length = _search(params, door), _cursor(params), _history_length(params)

            def page(db: Reader) -> a2a.ListTasksResponse:
                found, total = records.search(db, wanted, size + 1, after)
                last = found[size - 1] if len(found) > size else None
                shown = found[:size]
                return a2a.ListTasksResponse(
                    tasks=[task_view(db, s, length or 0, params.include_artifacts) for s in shown],
                    next_page_token=f"{last.updated_ms}.{last.id}" if last else "",
                    page_size=size,
                    total_size=total,
                )

            return await self._core.db.scan(page)

    async def on_create_task_push_notification_config(
        self, params: a2a.TaskPushNotificationConfig, context: ServerCallContext
    ) -> a2a.TaskPushNotificationConfig:
        with _operation(params, context) as door:
            await self._webhooks(door, params.task_id)
            webhook = await webhooks.checked(self._core, params, _is_legacy(context))
            await self._core.db.write(lambda tx: add_webhook(tx, params.task_id, webhook))
            return webhooks.config_of(params.task_id, webhook)

    async def on_get_task_push_notification_config(
        self, params: a2a.GetTaskPushNotificationConfigRequest, context: ServerCallContext
    ) -> a2a.TaskPushNotificationConfig:
        with _operation(params, context) as door:
            for config in await self._webhooks(door, params.task_id):
                if config.id == params.id:
                    return config
            raise NotFound(f"{params.task_id} has no such webhook. List them to see their ids.")

    async def on_list_task_push_notification_configs(
        self, params: a2a.ListTaskPushNotificationConfigsRequest, context: ServerCallContext
    ) -> a2a.ListTaskPushNotificationConfigsResponse:
        with _operation(params, context) as door:
            configs = await self._webhooks(door, params.task_id)
            return a2a.ListTaskPushNotificationConfigsResponse(configs=configs)

    async def on_delete_task_push_notification_config(
        self, params: a2a.DeleteTaskPushNotificationConfigRequest, context: ServerCallContext
    ) -> None:
        with _operation(params, context) as door:

            def remove(tx: Tx) -> None:
                task_id = own_standing(tx, door.caller.member, params.task_id).id
                remove_webhook(tx, task_id, params.id)

            await self._core.db.write(remove)

    async def on_get_extended_agent_card(
        self, params: a2a.GetExtendedAgentCardRequest, context: ServerCallContext
    ) -> a2a.AgentCard:
        with _operation(params, context) as door:
            return card_for(door)

    async def _receive(
        self, message: Incoming, options: a2a.SendMessageConfiguration, context: ServerCallContext
    ) -> str:
        webhook = None
        if options.HasField("task_push_notification_config"):
            config = options.task_push_notification_config
            webhook = await webhooks.checked(self._core, config, _is_legacy(context))
        return await receive(self._core, context.state[DOOR].caller, message, webhook)

    async def _view(self, door: Door, task_id: str, history_length: int | None) -> a2a.Task:
        def view(db: Reader) -> a2a.Task:
            if not is_current(db, door.caller):
                raise NotFound("This token has been revoked. Ask the owner for another.")
            return task_view(db, own_standing(db, door.caller.member, task_id), history_length)

        return await self._core.db.read(view)

    async def _webhooks(self, door: Door, task_id: str) -> list[a2a.TaskPushNotificationConfig]:
        def view(db: Reader) -> list[a2a.TaskPushNotificationConfig]:
            own_standing(db, door.caller.member, task_id)
            return [webhooks.config_of(task_id, each) for each in records.webhooks(db, task_id)]

        return await self._core.db.read(view)


@contextlib.contextmanager
def _operation(
    params: Proto,
    context: ServerCallContext,
    conflict: type[errors.A2AError] = errors.UnsupportedOperationError,
) -> Iterator[Door]:
    """Checks the request, and turns our errors into the protocol's."""
    proto_utils.validate_proto_required_fields(params)
    try:
        yield context.state[DOOR]
    except NotFound as error:
        raise errors.TaskNotFoundError(str(error)) from None
    except Conflict as error:
        raise conflict(str(error)) from None
    except (Overloaded, Unavailable) as error:
        context.state[REFUSALS].append(error)
        raise errors.InternalError(str(error)) from None
    except CoterieError as error:
        raise errors.InvalidParamsError(str(error)) from None


def _incoming(params: a2a.SendMessageRequest, door: Door) -> Incoming:
    message = params.message
    for name in (message.message_id, message.context_id, message.task_id):
        if len(name) > _MAX_ID or not name.isprintable():
            raise Invalid(f"An id has up to {_MAX_ID} printable characters. Choose another.")
    if message.role != a2a.Role.ROLE_USER:
        raise Invalid("A message to an agent has the role of the user. Change its role.")
    if len(message.parts) > _MAX_PARTS:
        raise Invalid(f"A message can have {_MAX_PARTS:,} parts. Join some of them.")
    for part in message.parts:
        kind = media_type_of(part)
        known = kind in MEDIA_TYPES or kind.startswith("text/")
        if not known and (kind or part.HasField("raw")):
            raise errors.ContentTypeNotSupportedError(
                f"A part has the media type '{kind[:100]}'. Send one of {', '.join(MEDIA_TYPES)}."
            )
    metadata = MessageToDict(params.metadata) | MessageToDict(message.metadata)
    hops, agent = metadata.get(HOPS_KEY, 1), metadata.get("agent")
    if not isinstance(hops, int | float) or hops < 1:
        raise Invalid(f"metadata['{HOPS_KEY}'] is a number from 1. Correct it, or leave it out.")
    text, files = read_parts(message.parts)
    accepted = set(params.configuration.accepted_output_modes)
    return Incoming(
        name=message.message_id,
        text=text,
        files=files,
        agent=door.only or door.choose(agent if isinstance(agent, str) else None),
        context=message.context_id,
        task_id=message.task_id,
        hops=int(min(hops, 10**6)),
        text_only=bool(accepted) and not accepted & {JSON, "application/*", "*/*"},
        steers=metadata.get(STEER_KEY) is True,
    )


def _search(params: a2a.ListTasksRequest, door: Door) -> Search:
    if params.status not in a2a.TaskState.values():
        raise Invalid("`status` is not a task state. Use one such as TASK_STATE_WORKING.")
    state = a2a.TaskState.Name(params.status).removeprefix("TASK_STATE_").lower()
    timed = params.HasField("status_timestamp_after")
    return Search(
        door.caller.member,
        door.only,
        params.context_id or None,
        state if params.status else None,
        params.status_timestamp_after.ToMilliseconds() if timed else None,
    )


def _cursor(params: a2a.ListTasksRequest) -> tuple[int, str] | None:
    if not params.page_token:
        return None
    moment, _, task_id = params.page_token.partition(".")
    if not (moment.isdecimal() and len(moment) < 18 and task_id):
        raise Invalid("This is not a page token. Send the last page's nextPageToken.")
    return int(moment), task_id


def _history_length(
    params: a2a.SendMessageConfiguration | a2a.GetTaskRequest | a2a.ListTasksRequest,
) -> int | None:
    paging.validate_history_length(params)
    return params.history_length if params.HasField("history_length") else None


def _is_legacy(context: ServerCallContext) -> bool:
    return not context.state["headers"].get("a2a-version", "").startswith("1")
