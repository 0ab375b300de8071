"""The connector for a WhatsApp agent, which has one conversation: with its creator."""

import mimetypes
import re
from contextlib import suppress
from typing import Any
from urllib.parse import quote

import msgspec

from coterie.chats.connector import (
    Attachment,
    Connector,
    Host,
    Incoming,
    NotSent,
    Part,
    Place,
    Quote,
    Refused,
    Unconfirmed,
)
from coterie.chats.http import (
    Json,
    check_host,
    fetch_file,
    form,
    json_of,
    new_session,
    preparing,
    reaching,
)
from coterie.chats.listening import read_or_skip
from coterie.chats.markup import Markup
from coterie.chats.pacing import RateLimit
from coterie.chats.splitting import split
from coterie.domain.files import File
from coterie.domain.ids import derived_id
from coterie.domain.settings import ChannelSettings

CREATOR = "creator"
_TEXT_LIMIT = 4096
_BACKLOG_SECONDS = 600
_PRODUCT = {"messaging_product": "whatsapp"}
_MEDIA = ("image", "audio", "video", "document", "sticker")
_KINDS = {
    "image/jpeg": "image", "image/png": "image", "video/mp4": "video",
    "audio/mpeg": "audio", "audio/aac": "audio", "audio/mp4": "audio",
}  # fmt: skip
_DOCUMENTS = re.compile(
    r"application/(pdf|vnd\.openxmlformats-officedocument\.\w+\.(document|sheet|presentation))"
)
_BINARY = "application/octet-stream"


class _State(msgspec.Struct):
    key: str = ""  # A digest of the API key that the offset belongs to.
    offset: int = 0
    since: float = 0  # Older messages were sent before Coterie was connected.
    latest: float = 0
    creator: str | None = None
    held: Json | None = None  # A message whose sender is being checked.


class _NotCreator(Refused):
    pass


class WhatsApp(Connector):
    def __init__(self, settings: ChannelSettings, host: Host) -> None:
        self._key = host.secret(settings.token_env)
        self._variable = settings.token_env
        self._host = host
        self._base_url = (settings.base_url or "https://api.whatsapp.com/agent/v1").rstrip("/")
        self._session = new_session()
        self._markup = Markup()
        # 15 polls a minute, spread so that a burst cannot leave most of a minute without one.
        self._polls = RateLimit(host.clock, 2, 8.6)
        self._calls = RateLimit(host.clock, 12, 61)

    async def listen(self) -> None:
        state = await self._state()
        if state.key != (key := derived_id("key", self._key)):
            # Offset 0 replays 30 days, and a new key may belong to another agent.
            state.key, state.offset = key, 0
            backlog = self._host.clock.now() - _BACKLOG_SECONDS
            state.since = max(state.since, state.latest) if state.latest else backlog
            await self._save(state)
        if state.held:
            await self._take(state.held, state)
        timeout = 0  # The first poll tells at once whether the key works.
        while True:
            await self._polls.wait()
            query = {"offset": state.offset, "limit": 100, "timeout": timeout}
            page = await self._call("GET", "updates", params=query)
            for message in _messages(page):
                await self._take(message, state)
            if page:
                state.offset = page["next_offset"]
                await self._save(state)
            waiting = "Send the agent a message, so that it learns your id."
            await self._host.connected("its creator" if state.creator else waiting)
            timeout = 25

    async def _take(self, message: Json, state: _State) -> None:
        if message["from"] != state.creator:
            # WhatsApp accepts a read mark only on the creator's messages. It then stops
            # replaying the message, so that is stored first.
            state.held = message
            await self._save(state)
            if await self._is_from_creator(message):
                state.creator = message["from"]
                await self._save(state)
        sent, creator = float(message["timestamp"]), message["from"] == state.creator
        if sent >= state.since and (read := read_or_skip(_incoming, message, creator)):
            await self._host.receive(read)
        state.held, state.latest = None, max(state.latest, sent)

    async def _is_from_creator(self, message: Json) -> bool:
        try:
            await self._mark_read(message["id"])
        except Refused:
            return False
        return True

    def split(self, markdown: str) -> list[str]:
        return split(markdown, _TEXT_LIMIT, self._markup.render)

    async def pace(self, part: Part) -> None:
        await self._recipient(part.place)
        await self._calls.wait("messages")

    async def send(self, part: Part) -> None:
        to = await self._recipient(part.place)
        kind, content = "text", {"body": part.text, "preview_url": False}
        if part.file:
            kind, content = await self._attach(part.file)
        message = _PRODUCT | {"to": to, "type": kind, kind: content}
        try:
            await self._call("POST", "messages", json=message)
        except _NotCreator:
            if part.place.conversation != CREATOR:
                raise
            raise NotSent("Your WhatsApp id has changed. Send the agent a message.") from None

    async def _recipient(self, place: Place) -> str:
        if place.conversation != CREATOR:
            return f"user:{place.conversation}"
        if creator := (await self._state()).creator:
            return creator
        raise NotSent("The agent does not know its creator yet. Send it a message on WhatsApp.")

    async def _attach(self, file: File) -> tuple[str, Json]:
        """A message's type and content."""
        if kind := _KINDS.get(file.media_type):
            with suppress(Refused):  # These have limits of size and encoding that a document lacks.
                return kind, {"id": await self._upload(file, file.media_type)}
        # WhatsApp refuses most other types by name.
        generic = "text/plain" if file.media_type.startswith("text/") else _BINARY
        media_type = file.media_type if _DOCUMENTS.fullmatch(file.media_type) else generic
        return "document", {"id": await self._upload(file, media_type), "filename": file.name}

    async def _upload(self, file: File, media_type: str) -> str:
        data = form(_PRODUCT | {"type": media_type}, "file", File(file.name, media_type, file.data))
        with preparing():
            return str((await self._call("POST", "media", data=data))["id"])

    async def show_working(self, place: Place, message_id: str) -> None:
        while True:
            await self._mark_read(message_id, typing_indicator={"type": "text"})
            await self._host.clock.sleep(20)

    async def _mark_read(self, message_id: str, **more: Json) -> None:
        await self._calls.wait("statuses")
        status = {"status": "read", "message_id": message_id, **more}
        await self._call("POST", "statuses", json=_PRODUCT | status)

    async def download(self, message: Incoming, attachment: Attachment) -> bytes:
        await self._calls.wait("media")
        url = (await self._call("GET", f"media/{quote(attachment.handle, safe='')}"))["url"]
        check_host(url, "lookaside.fbsbx.com", self._base_url)
        return await fetch_file(self._session, "WhatsApp", url, self._key)

    async def close(self) -> None:
        await self._session.close()

    async def _state(self) -> _State:
        return msgspec.json.decode(await self._host.load() or "{}", type=_State)

    async def _save(self, state: _State) -> None:
        await self._host.save(msgspec.json.encode(state).decode())

    async def _call(self, verb: str, path: str, **request: Any) -> Json:
        url, headers = f"{self._base_url}/{path}", {"Authorization": f"Bearer {self._key}"}
        with reaching("WhatsApp"):
            async with self._session.request(verb, url, headers=headers, **request) as response:
                status, answer = response.status, await json_of(response)
        if status == 204 or (status == 200 and answer):
            return answer
        error = answer.get("error", {})
        why = f"WhatsApp answered {status}: {error.get('message', 'no reason given')}."
        # Code 100 also means over-long text or an unknown upload, which no send of ours has.
        if status == 401 or (error.get("code") == 100 and not path.startswith("media/")):
            raise NotSent(f"{why} Put the key from Chat info > API key in {self._variable}.")
        if error.get("code") == 131005:
            raise _NotCreator(f"{why} An agent can write only to its creator.")
        if status == 409:
            raise NotSent(f"{why} Stop the other program that uses this key.", 60)
        if status == 429 or error.get("code") == 131016:
            raise NotSent(why, 5)
        if status >= 500 or status == 200:
            raise Unconfirmed(why)
        raise Refused(why) if error else NotSent(why)


def _messages(page: Json) -> list[Json]:
    """The page's messages from people, each with its sender's name."""
    found = []
    for entry in page.get("entry", ()):
        for change in entry["changes"]:
            value = change["value"]
            profiles = {each["wa_id"]: each.get("profile") for each in value.get("contacts", ())}
            found += [
                message | {"name": (profiles.get(message["from"]) or {}).get("name", "")}
                for message in value.get("messages", ())
                if message["from"].startswith("user:")
            ]
    return found


def _incoming(message: Json, creator: bool) -> Incoming | None:
    kind = message["type"]
    if kind == "reaction":
        return None
    content = message.get(kind) or {}
    text, attachments = f"[a message of type {kind}, which cannot be read]", []
    if kind == "text":
        text = content["body"]
    elif kind in _MEDIA:
        media_type = content["mime_type"].split(";")[0]
        name = content.get("filename") or kind + (mimetypes.guess_extension(media_type) or "")
        text, attachments = (
            content.get("caption", ""),
            [Attachment(name, media_type, content["id"])],
        )
    context = message.get("context", {})
    forwarded = context.get("forwarded") or context.get("frequently_forwarded")
    user = message["from"].removeprefix("user:")
    # The creator's id can change, and their conversation should outlive it.
    return Incoming(
        id=message["id"],
        place=Place(CREATOR if creator else user),
        sender=CREATOR if creator else user,
        name=message["name"],
        text="" if forwarded else text,
        creator=creator,
        alias=user if creator else None,
        quotes=(Quote(None, "", text),) if forwarded else (),
        attachments=tuple(attachments),
    )
