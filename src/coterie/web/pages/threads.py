"""Direct chats, channels and threads."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Body, Request, Response
from starlette.datastructures import UploadFile
from starlette.responses import PlainTextResponse

from coterie.actions.agents import configured_agent
from coterie.actions.commands import HELP
from coterie.actions.conversations import Utterance, say
from coterie.actions.posting import (
    MAX_ATTACHMENTS,
    THREAD_HELP,
    Posting,
    post_in_thread,
    start_thread,
)
from coterie.actions.reading import mark_read
from coterie.domain.errors import Conflict, NotFound
from coterie.domain.files import File
from coterie.queries.conversations import (
    Place,
    conversation,
    direct_address,
    last_speaker,
    place_of,
    recent_conversations,
    seq_after,
)
from coterie.queries.projects import channel_threads
from coterie.queries.sidebar import unread_threads
from coterie.store.database import Reader
from coterie.threads.messages import find_post
from coterie.threads.projects import get_channel, get_project, why_read_only
from coterie.threads.threads import thread_id_for
from coterie.web.auth import MAX_BODY_BYTES
from coterie.web.pages.site import HEADERS, Cursor, Site, View
from coterie.web.replies import reply

_THREADS = 30
_PAST_A_MATCH = 3


def router(site: Site) -> APIRouter:
    routes, core = APIRouter(include_in_schema=False), site.core

    def chat_with(name: str) -> Place:
        agent = configured_agent(core.config, name).name
        return Place(thread_id_for(direct_address(agent)), direct_address(agent), agent, agent)

    def thread_view(db: Reader, place: Place, before: int | None) -> View:
        agent = core.config.agents.get(place.agent or "")
        values = {
            "place": place,
            "agent": agent,
            "talked": conversation(db, place.thread, before),
            "before": before,
            "commands": THREAD_HELP if place.channel else HELP,
        }
        listed = place.channel.id if place.channel else place.thread if agent else "conversations"
        title = (agent and agent.display_name) or place.title
        return View("thread.html", title, values, listed, place.thread)

    async def say_in(place: Place, agent: str | None, posting: Posting) -> Response:
        key = posting.id and f"{place.thread}/{posting.id}"
        said = Utterance(
            address=place.address, text=posting.text, key=key, agent=agent, files=posting.files
        )
        return reply(await say(core, said))

    @routes.get("/threads/{thread_id}")
    async def thread(
        request: Request, thread_id: str, before: Cursor = None, at: Cursor = None
    ) -> Response:
        def view(db: Reader) -> View:
            end = seq_after(db, thread_id, at, _PAST_A_MATCH) if at else before
            return thread_view(db, place_of(db, thread_id), end)

        return await site.page(request, partial(core.db.read, view))

    @routes.get("/chats/{name}")
    async def chat(request: Request, name: str) -> Response:
        def view(db: Reader) -> View:
            return thread_view(db, chat_with(name), None)

        return await site.page(request, partial(core.db.read, view))

    @routes.get("/channels/{channel_id}")
    async def channel(request: Request, channel_id: str, before: Cursor = None) -> Response:
        def view(db: Reader) -> View:
            channel = get_channel(db, channel_id)
            project = get_project(db, channel.project_id)
            threads = channel_threads(db, channel_id, _THREADS + 1, before)
            values = {
                "channel": channel,
                "project": project,
                "read_only": why_read_only(project, channel),
                "threads": threads[:_THREADS],
                "earlier": threads[-2].last_post if len(threads) > _THREADS else None,
                "unread": unread_threads(db, [thread.id for thread in threads]),
            }
            return View("channel.html", channel.name, values, channel.id)

        return await site.page(request, partial(core.db.read, view))

    @routes.get("/conversations")
    async def conversations(request: Request, before: Cursor = None) -> Response:
        def view(db: Reader) -> View:
            latest, earlier = recent_conversations(db, _THREADS, before)
            values = {"latest": latest, "earlier": earlier}
            return View("conversations.html", "Conversations", values, "conversations")

        return await site.page(request, partial(core.db.scan, view))

    @routes.post("/ui/chats/{name}")
    async def post_to_agent(request: Request, name: str) -> Response:
        place = chat_with(name)
        return await say_in(place, place.agent, await _posting(request))

    @routes.post("/ui/channels/{channel_id}")
    async def post_in_channel(request: Request, channel_id: str) -> Response:
        return reply(await start_thread(core, channel_id, await _posting(request)))

    @routes.post("/ui/threads/{thread_id}")
    async def post_here(request: Request, thread_id: str) -> Response:
        place = await core.db.read(partial(place_of, thread_id=thread_id))
        posting = await _posting(request)
        if place.channel:
            return reply(await post_in_thread(core, thread_id, posting))
        if place.read_only:
            raise Conflict(place.read_only)
        agent = place.agent or await core.db.read(partial(last_speaker, thread_id=thread_id))
        return await say_in(place, agent if agent in core.config.team else None, posting)

    @routes.post("/ui/threads/{thread_id}/read")
    async def read(
        thread_id: str, seq: Annotated[int, Body(embed=True, ge=0, le=2**62)]
    ) -> Response:
        await mark_read(core, thread_id, seq)
        return reply({})

    @routes.get("/ui/messages/{message_id}")
    async def whole_message(message_id: str) -> Response:
        if (post := await core.db.scan(partial(find_post, post_id=message_id))) is None:
            raise NotFound(f"There is no message {message_id}. Check the id.")
        return PlainTextResponse(post.text, headers=HEADERS)

    return routes


async def _posting(request: Request) -> Posting:
    async with request.form(max_files=MAX_ATTACHMENTS, max_part_size=MAX_BODY_BYTES) as form:
        files = [
            File(part.filename, part.content_type or "application/octet-stream", await part.read())
            for part in form.getlist("files")
            if isinstance(part, UploadFile) and part.filename
        ]
        # A browser sends every line break as CRLF.
        text = str(form.get("text", "")).replace("\r\n", "\n")
        return Posting(text, str(form.get("key", "")) or None, files, "new_task" in form)
