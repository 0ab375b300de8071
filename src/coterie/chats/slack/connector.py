"""The Slack connector: one app, installed in one workspace or several."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from typing import Any

import aiohttp
from msgspec.structs import replace

from coterie.chats.connector import (
    Aim,
    Attachment,
    Connector,
    Host,
    Incoming,
    NotSent,
    Part,
    Place,
    PlatformError,
    Quote,
    Refused,
)
from coterie.chats.http import Json, check_host, fetch_file, new_session, preparing, reaching
from coterie.chats.listening import read_or_skip
from coterie.chats.pacing import RateLimit
from coterie.chats.slack import messages
from coterie.chats.slack.api import Api, Workspace
from coterie.chats.slack.missed import CatchUp
from coterie.chats.splitting import split
from coterie.domain.files import File
from coterie.domain.settings import ChannelSettings
from coterie.system.background import stop_all

_HEAD_START_SECONDS = 10  # For what was missed, so that it usually comes before what is new.
_WAIT_SECONDS = 10
_CLOCK_SKEW = 300
_WORKING = "eyes"
_DISCONNECTS = {
    "link_disabled": "Socket Mode is off. Turn it on in the app's settings.",
    "too_many_websockets": "The app has too many sockets. Stop the other programs that use it.",
}


class Slack(Connector):
    has_buttons = True

    def __init__(self, settings: ChannelSettings, host: Host) -> None:
        variables = (settings.app_token_env, *settings.bot_tokens_env)
        tokens = [(variable or "", host.secret(variable)) for variable in variables]
        self._host = host
        self._base_url = (settings.base_url or "https://slack.com/api").rstrip("/") + "/"
        self._session = new_session()
        self._app, *self._bots = (
            Api(self._session, host.clock, self._base_url, *pair) for pair in tokens
        )
        self._workspaces: dict[Api, Workspace] = {}
        self._conversations: dict[str, tuple[Workspace, str]] = {}
        self._catch_up = CatchUp(host, self._hear)
        self._markup = messages.Mrkdwn()
        self._posts = RateLimit(host.clock, 1, 1)

    async def listen(self) -> None:
        # Not the SDK's socket client: it hides a bad token, and handles events out of order.
        problem = await self._identify()
        names = ", ".join(workspace.name for workspace in self._workspaces.values())
        url = (await self._app.call("apps_connections_open", app_token=self._app.token))["url"]
        closing = aiohttp.ClientWSTimeout(ws_close=1)  # Slack does not finish a close.
        with reaching("Slack"):
            async with self._session.ws_connect(url, heartbeat=30, timeout=closing) as socket:
                await self._read(socket, f"{names}. {problem}" if problem else names)

    async def _read(self, socket: aiohttp.ClientWebSocketResponse, identity: str) -> None:
        catching_up = None
        try:
            async for frame in socket:
                if frame.type is not aiohttp.WSMsgType.TEXT:
                    break
                envelope = frame.json()
                if envelope["type"] == "hello" and catching_up is None:
                    await self._host.connected(identity)
                    # At Slack's 50 conversations a minute, this can outlast an unread socket.
                    swept = asyncio.Event()
                    catching_up = self._catch_up.start(list(self._workspaces.values()), swept)
                    with suppress(TimeoutError):
                        async with asyncio.timeout(_HEAD_START_SECONDS):
                            await swept.wait()
                elif envelope["type"] == "disconnect":
                    if why := _DISCONNECTS.get(envelope.get("reason")):
                        raise Refused(why)
                    return
                elif "envelope_id" in envelope:
                    await self._handle(envelope, socket)
                if catching_up and catching_up.done():
                    catching_up.result()
        finally:
            if catching_up:
                await stop_all([catching_up])
        raise NotSent("Slack closed the connection.")

    async def _identify(self) -> PlatformError | None:
        """Learn each token's workspace. One bad token does not silence the other workspaces."""
        problem = None
        for api in self._bots:
            if api not in self._workspaces:
                try:
                    who = await api.call("auth_test")
                except PlatformError as error:
                    problem = error
                else:
                    workspace = Workspace(api, who["team_id"], who["team"], who["user_id"])
                    self._workspaces[api] = workspace
        if problem and not self._workspaces:
            raise NotSent(str(problem))
        return problem

    async def _handle(self, envelope: Json, socket: aiohttp.ClientWebSocketResponse) -> None:
        payload = envelope["payload"]
        installed = (payload.get("authorizations") or [payload])[0]
        team = installed.get("team_id") or (payload.get("team") or {}).get("id")
        if not self._of_team(team) and await self._identify() and not self._of_team(team):
            return  # Unacknowledged, so Slack sends it again, by when its token may work.
        acknowledgement = {"envelope_id": envelope["envelope_id"]}
        workspace = self._of_team(team)
        if workspace and payload.get("type") == "block_actions":
            await self._press(workspace, payload, socket, acknowledgement)
            return
        if workspace and envelope["type"] == "events_api":
            await self._hear(workspace, payload.get("event", {}))
        elif workspace and envelope["type"] == "slash_commands":
            await self._receive(workspace, messages.command(payload, workspace.team))
        await socket.send_json(acknowledgement)

    async def _hear(self, workspace: Workspace, event: Json) -> None:
        message = read_or_skip(messages.incoming, event, workspace.team, workspace.bot)
        if message and (message.aim is Aim.BOT or "thread_ts" in event):
            files = [await workspace.described(file) for file in event.get("files", ())]
            attachments = tuple(map(messages.attachment, files))
            await self._receive(workspace, replace(message, attachments=attachments))
            await self._catch_up.heard(workspace, float(event["ts"]))

    async def _receive(self, workspace: Workspace, message: Incoming) -> None:
        conversation = message.place.conversation
        self._conversations[conversation] = workspace, conversation
        await self._host.receive(replace(message, name=await workspace.name_of(message.sender)))

    def _of_team(self, team: str | None) -> Workspace | None:
        return next((each for each in self._workspaces.values() if each.team == team), None)

    async def _press(
        self,
        workspace: Workspace,
        payload: Json,
        socket: aiohttp.ClientWebSocketResponse,
        acknowledgement: dict[str, str],
    ) -> None:
        channel, asked, user = payload["channel"]["id"], payload["message"], payload["user"]["id"]
        action = payload["actions"][0]
        place = Place(channel, asked.get("thread_ts"))
        pressed = await self._host.press(
            Incoming(
                id=f"{channel}:{action['action_ts']}",
                place=place,
                sender=user,
                name=await workspace.name_of(user),
                text=action["value"],
                team=workspace.team,
            )
        )
        await socket.send_json(acknowledgement)
        reply = {"channel": channel, "text": messages.escape(pressed.text)}
        with suppress(PlatformError):  # The answer is stored; this only shows it.
            if pressed.closed:
                note = {
                    "type": "context",
                    "elements": [{"type": "plain_text", "text": pressed.text}],
                }
                kept = [asked["blocks"][0], note]
                await workspace.api.call("chat_update", ts=asked["ts"], blocks=kept, **reply)
            else:
                await workspace.api.call(
                    "chat_postEphemeral", user=user, thread_ts=place.thread, **reply
                )

    async def _locate(self, conversation: str) -> tuple[Api, str]:
        """The token that reaches a conversation, and its id: a user's id means their DM."""
        if conversation not in self._conversations:
            with preparing():
                self._conversations[conversation] = await self._search(conversation)
        workspace, channel = self._conversations[conversation]
        return workspace.api, channel

    async def _search(self, conversation: str) -> tuple[Workspace, str]:
        problem = await self._identify()
        failure: PlatformError | None = problem and NotSent(str(problem))
        for workspace in list(self._workspaces.values()):
            try:
                if conversation.startswith(("U", "W")):
                    opened = await workspace.api.call("conversations_open", users=conversation)
                    return workspace, opened["channel"]["id"]
                if len(self._bots) > 1:
                    await workspace.api.call("conversations_history", channel=conversation, limit=1)
                return workspace, conversation
            except Refused as error:
                failure = failure or error
            except PlatformError as error:
                failure = error
        raise failure or NotSent("No bot token is set. Name one in bot_tokens_env.")

    def split(self, markdown: str) -> list[str]:
        return split(markdown, messages.SECTION_LIMIT, self._markup.render)

    async def pace(self, part: Part) -> None:
        await self._posts.wait(part.place.conversation)

    async def send(self, part: Part) -> None:
        api, channel = await self._locate(part.place.conversation)
        if part.file:
            files = [{"id": await self._upload(api, part.file), "title": part.file.name}]
            await api.call(
                "files_completeUploadExternal",
                files=files,
                channel_id=channel,
                thread_ts=part.place.thread,
            )
            return
        await api.call(
            "chat_postMessage",
            channel=channel,
            thread_ts=part.place.thread,
            text=part.text,
            blocks=messages.blocks(part),
            # A preview would fetch whatever URL a model wrote.
            unfurl_links=False,
            unfurl_media=False,
        )

    async def _upload(self, api: Api, file: File) -> str:
        with preparing(), reaching("Slack"):
            slot = await api.call(
                "files_getUploadURLExternal", filename=file.name, length=len(file.data)
            )
            async with self._session.post(slot["upload_url"], data=file.data) as response:
                if response.status != 200:
                    raise NotSent(f"Slack answered {response.status} to an upload.")
        return str(slot["file_id"])

    async def find(self, part: Part, since: float) -> bool | None:
        if part.file:
            return None  # Slack shares an upload some time after it has answered.
        try:
            async for message in self._history(part.place, oldest=f"{since - _CLOCK_SKEW:.6f}"):
                if messages.part_key(message) == part.key:
                    return True
        except Refused:
            return None
        return False

    async def earlier(self, message: Incoming) -> Sequence[Quote]:
        conversation, ts = message.id.split(":", 1)
        if message.place.thread in (None, ts):
            return ()
        workspace, _ = self._conversations[conversation]
        # Nothing else is heard meanwhile.
        history = self._history(message.place, latest=ts, patience=_WAIT_SECONDS)
        said = [each async for each in history]
        # Of the bot's own replies, only pairing codes and answers to commands come before a turn.
        replies = [each for each in said[1:] if each.get("user") != workspace.bot]
        quotes: list[Quote] = []
        for each in said[:1] + replies[-30:]:
            user = None if each.get("bot_id") else each.get("user")
            name = await workspace.name_of(user) if user else "an app"
            part = messages.part_key(each) if each.get("user") == workspace.bot else ""
            quotes.append(Quote(user, name, messages.text_of(each), part))
            quotes += messages.forwards(each)
        return quotes

    async def _history(self, place: Place, **options: Any) -> AsyncIterator[Json]:
        api, channel = await self._locate(place.conversation)
        method = "conversations_replies" if place.thread else "conversations_history"
        async for message in api.paged(method, channel=channel, ts=place.thread, **options):
            yield message

    async def show_working(self, place: Place, message_id: str) -> None:
        api, channel = await self._locate(place.conversation)
        reaction = {"channel": channel, "timestamp": message_id.split(":")[1], "name": _WORKING}
        try:
            with suppress(Refused):  # It is still there after a crash.
                await api.call("reactions_add", **reaction)
            await asyncio.Event().wait()
        finally:
            with suppress(PlatformError, TimeoutError):
                await asyncio.wait_for(api.call("reactions_remove", **reaction), 3)

    async def download(self, message: Incoming, attachment: Attachment) -> bytes:
        if not attachment.handle:
            raise Refused("Slack does not let the app read it.")
        check_host(attachment.handle, "files.slack.com", self._base_url)
        api, _ = await self._locate(message.place.conversation)
        return await fetch_file(self._session, "Slack", attachment.handle, api.token)

    async def close(self) -> None:
        await self._session.close()
