"""The Telegram connector.

It calls the Bot API itself. It needs nine methods, and the client libraries cap pydantic
(aiogram) or httpx (python-telegram-bot) below the versions that the rest of Coterie runs on.
"""

from contextlib import suppress
from itertools import groupby
from typing import Any

import aiohttp

from coterie.chats.connector import (
    Attachment,
    Connector,
    Host,
    Incoming,
    NotSent,
    Part,
    Place,
    PlatformError,
    Refused,
    Unconfirmed,
)
from coterie.chats.http import Json, fetch_file, form, json_of, new_session, reaching
from coterie.chats.listening import read_or_skip
from coterie.chats.pacing import RateLimit
from coterie.chats.splitting import split
from coterie.chats.telegram.messages import TEXT_LIMIT, Html, incoming, name_of, place_of, size_of
from coterie.domain.files import File
from coterie.domain.settings import ChannelSettings

_ALBUM_SECONDS = 1
_UPDATES = ("message", "callback_query")


class Telegram(Connector):
    has_buttons = True

    def __init__(self, settings: ChannelSettings, host: Host) -> None:
        self._token = host.secret(settings.token_env)
        self._variable = settings.token_env
        self._host = host
        self._base_url = (settings.base_url or "https://api.telegram.org").rstrip("/")
        self._session = new_session()
        self._markup = Html()
        self._per_chat = RateLimit(host.clock, 1, 1)
        self._per_group = RateLimit(host.clock, 20, 61)
        self._overall = RateLimit(host.clock, 30, 1)

    async def listen(self) -> None:
        me = await self._call("getMe")
        # Telegram keeps an update until a later poll's offset passes it, so it holds our place.
        # An offset is used once: after a quiet week, updates are numbered from a random start.
        updates = await self._call("getUpdates", timeout=0, allowed_updates=_UPDATES)
        while True:
            updates = await self._with_whole_albums(updates)
            await self._handle(updates, me)
            await self._host.connected(f"@{me['username']}")
            offset = updates[-1]["update_id"] + 1 if updates else None
            updates = await self._call("getUpdates", offset=offset, timeout=50)

    async def _with_whole_albums(self, updates: list[Json]) -> list[Json]:
        """An album's files come one by one, and a poll returns as soon as the first is there."""
        count = 0
        while len(updates) > count and _album(updates[-1]):
            count = len(updates)
            await self._host.clock.sleep(_ALBUM_SECONDS)
            updates = await self._call("getUpdates", timeout=0)
        return updates

    async def _handle(self, updates: list[Json], me: Json) -> None:
        for _, grouped in groupby(updates, lambda update: _album(update) or update["update_id"]):
            group = list(grouped)
            said = [update["message"] for update in group if "message" in update]
            if "callback_query" in group[0]:
                await self._press(group[0]["callback_query"])
            elif said and (message := read_or_skip(incoming, said, me)):
                await self._host.receive(message)

    async def _press(self, query: Json) -> None:
        if not (asked := query.get("message")) or "data" not in query:
            return
        pressed = await self._host.press(
            Incoming(
                id=f"press:{query['id']}",
                place=place_of(asked),
                sender=str(query["from"]["id"]),
                name=name_of(query["from"]),
                text=query["data"],
            )
        )
        with suppress(PlatformError):  # The answer is stored; the rest only shows it.
            text = pressed.text[:200]
            await self._call("answerCallbackQuery", callback_query_id=query["id"], text=text)
        if pressed.closed:
            with suppress(PlatformError):
                chat, message = asked["chat"]["id"], asked["message_id"]
                await self._call("editMessageReplyMarkup", chat_id=chat, message_id=message)

    def split(self, markdown: str) -> list[str]:
        return split(markdown, TEXT_LIMIT, self._markup.render, size_of)

    async def pace(self, part: Part) -> None:
        chat = part.place.conversation
        if chat.startswith("-"):
            await self._per_group.wait(chat)
        await self._per_chat.wait(chat)
        await self._overall.wait()

    async def send(self, part: Part) -> None:
        if part.file:
            await self._send_file(part.place, part.file)
            return
        # A preview would fetch whatever URL a model wrote.
        fields: Json = _to(part.place) | {"link_preview_options": {"is_disabled": True}}
        if part.buttons:
            rows = [[{"text": each.label, "callback_data": each.command}] for each in part.buttons]
            fields["reply_markup"] = {"inline_keyboard": rows}
        await self._call("sendMessage", text=part.text, parse_mode="HTML", **fields)

    async def _send_file(self, place: Place, file: File) -> None:
        if file.media_type in ("image/jpeg", "image/png"):
            with suppress(Refused):  # A photo has limits of size and shape that a document has not.
                await self._call("sendPhoto", form(_to(place), "photo", file))
                return
        await self._call("sendDocument", form(_to(place), "document", file))

    async def show_working(self, place: Place, message_id: str) -> None:
        while True:
            await self._call("sendChatAction", action="typing", **_to(place))
            await self._host.clock.sleep(4.5)

    async def download(self, message: Incoming, attachment: Attachment) -> bytes:
        path = (await self._call("getFile", file_id=attachment.handle))["file_path"]
        url = f"{self._base_url}/file/bot{self._token}/{path}"
        return await fetch_file(self._session, "Telegram", url)

    async def close(self) -> None:
        await self._session.close()

    async def _call(self, method: str, data: aiohttp.FormData | None = None, **fields: Any) -> Any:
        url = f"{self._base_url}/bot{self._token}/{method}"
        given = None if data else {key: each for key, each in fields.items() if each is not None}
        with reaching("Telegram"):
            async with self._session.post(url, data=data, json=given) as response:
                status, answer = response.status, await json_of(response)
        if answer.get("ok"):
            return answer["result"]
        why = f"Telegram answered {status}: {answer.get('description', 'no reason given')}."
        parameters = answer.get("parameters", {})
        if status in (401, 404):
            raise NotSent(f"{why} Put the token from BotFather in {self._variable}.")
        if status == 409:
            raise NotSent(f"{why} Stop the other program or webhook that uses this bot.", 30)
        if moved := parameters.get("migrate_to_chat_id"):
            raise Refused(f"{why} Its id is now {moved}.")
        if status >= 500 or status == 200:
            raise Unconfirmed(why)
        if status == 429 or not answer:
            raise NotSent(why, parameters.get("retry_after", 0))
        raise Refused(why)


def _album(update: Json) -> object:
    return update.get("message", {}).get("media_group_id")


def _to(place: Place) -> Json:
    topic = {"message_thread_id": place.thread} if place.thread else {}
    return {"chat_id": place.conversation, **topic}
