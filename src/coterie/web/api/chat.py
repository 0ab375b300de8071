"""Conversations: saying something, reading it back, and following it."""

import mimetypes
import os
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import APIRouter, Header, Query, Request, Response
from msgspec import Meta, Struct
from sse_starlette import ServerSentEvent

from coterie.actions.conversations import Utterance, say
from coterie.actions.core import Core
from coterie.domain.callers import Caller, caller_of, for_tokens
from coterie.domain.errors import Forbidden, Invalid, NotFound
from coterie.domain.events import Live
from coterie.domain.files import IMAGE_TYPES, File
from coterie.domain.shapes import parse_body, shaped
from coterie.queries.messages import MessagePage, has_file, message_page, message_view
from coterie.store.files import load_file
from coterie.threads.messages import find_post
from coterie.threads.threads import thread_id_for
from coterie.web.replies import reply
from coterie.web.streams import event, stream

Name = Annotated[str, Meta(min_length=1, max_length=256, pattern=r"^[^\x00-\x1f]*$(?!\n)")]

_LAST = 2**53
_DOWNLOAD: dict[str, Any] = {
    "response_class": Response,
    "responses": {200: {"content": {"*/*": {}}}},
}


class Attachment(Struct, forbid_unknown_fields=True):
    name: Name
    data: bytes
    media_type: Annotated[str, Meta(max_length=200, pattern=r"^[!-.0-~]+/[ -~]+$")] | None = None

    def to_file(self) -> File:
        given = (self.media_type or "").partition(";")[0].strip().lower()
        media_type = given or mimetypes.guess_type(self.name)[0] or "application/octet-stream"
        return File(self.name, media_type, self.data)


class ChatMessage(Struct, forbid_unknown_fields=True):
    """Without `files`, `text` may not be blank."""

    conversation: Name
    text: str = ""
    agent: str | None = None
    id: Name | None = None
    files: Annotated[list[Attachment], Meta(max_length=20)] = []
    folder: str | None = None
    can_answer: bool | None = None


class Accepted(Struct):
    task: str | None
    thread: str
    reply: str | None  # A chat command's answer.


def router(core: Core) -> APIRouter:
    routes = APIRouter(prefix="/api", tags=["chat"])

    @routes.post("/chat")
    @for_tokens
    @shaped(takes=ChatMessage, gives=Accepted)
    async def send_message(request: Request) -> Response:
        """Store a message and start its task. A repeated `id` changes nothing."""
        message = parse_body(await request.body(), ChatMessage)
        said = await say(core, _utterance(caller_of(request), message))
        return reply(Accepted(said.task_id, said.thread_id, said.reply))

    @routes.get("/chat/{conversation:path}/messages")
    @for_tokens
    @shaped(gives=MessagePage)
    async def list_messages(
        request: Request,
        conversation: str,
        limit: Annotated[int, Query(ge=1, le=1000)] = 100,
        before: Annotated[int, Query(ge=0, le=_LAST)] = _LAST,
    ) -> Response:
        """The latest messages, the oldest first."""
        thread_id = _thread(request, conversation)
        return reply(await core.db.read(lambda db: message_page(db, thread_id, limit, before)))

    @routes.get("/chat/{conversation:path}/events")
    @for_tokens
    @shaped(streams=True)
    async def follow_conversation(
        request: Request,
        conversation: str,
        after: Annotated[int, Query(ge=0, le=_LAST)] = 0,
        last_event_id: Annotated[int, Header(ge=0, le=_LAST)] = 0,
    ) -> Response:
        """Each stored event once and in order, and the text of replies as it is written."""
        news = _news(core, _thread(request, conversation), max(after, last_event_id))
        return stream(core, caller_of(request), news)

    @routes.get("/chat/{conversation:path}/files/{file_id}", **_DOWNLOAD)
    @for_tokens
    async def download_attachment(request: Request, conversation: str, file_id: str) -> Response:
        thread_id = _thread(request, conversation)
        if not await core.db.scan(lambda db: has_file(db, thread_id, file_id)):
            raise NotFound(f"No message of this conversation has the file {file_id}. Check the id.")
        return await download_file(file_id)

    @routes.get("/files/{file_id}", **_DOWNLOAD)
    async def download_file(file_id: str) -> Response:
        return _download(await core.db.scan(lambda db: load_file(db, file_id)))

    return routes


def _address(caller: Caller, conversation: str) -> str:
    return f"web:{caller.own(conversation)}"


def _thread(request: Request, conversation: str) -> str:
    return thread_id_for(_address(caller_of(request), conversation))


def _utterance(caller: Caller, message: ChatMessage) -> Utterance:
    if not caller.owner and (message.folder or message.can_answer):
        raise Forbidden("Only the owner can set `folder` or `can_answer`. Leave them out.")
    if message.folder and not (os.path.isabs(message.folder) and os.path.isdir(message.folder)):
        raise Invalid(f"{message.folder} is not a folder on the server. Give an absolute path.")
    address = _address(caller, message.conversation)
    return Utterance(
        address=address,
        text=message.text,
        key=message.id and f"{address}\0{message.id}",
        author=caller.member,
        agent=message.agent or (caller.agents[0] if caller.agents else None),
        agents=caller.agents,
        origin=message.folder or None,
        can_answer=caller.owner and message.can_answer is not False,
        files=[file.to_file() for file in message.files],
    )


async def _news(core: Core, thread_id: str, cursor: int) -> AsyncGenerator[ServerSentEvent]:
    async with aclosing(core.feed.follow(thread_id, cursor)) as following:
        async for news in following:
            if isinstance(news, Live):
                about = {"task": news.task_id, "request": news.root_id}
                yield event("live", about | {"kind": news.delta.kind, "text": news.delta.text})
            elif news.type != "message":
                data = {"task": news.task_id, "request": news.root_id, **news.data}
                yield event(news.type, data, news.id)
            elif post := await core.db.read(partial(find_post, post_id=news.data["id"])):
                yield event("message", message_view(post), news.id)


def _download(file: File) -> Response:
    """Anything that could hold a script is saved and not shown, since this origin has a login."""
    inline = file.media_type in IMAGE_TYPES
    how = "inline" if inline else "attachment"
    headers = {
        "Content-Type": file.media_type if inline else "application/octet-stream",
        "Content-Disposition": f"{how}; filename*=UTF-8''{quote(file.name, safe='')}",
        "Content-Security-Policy": "sandbox",
    }
    return Response(file.data, headers=headers)
