"""The Slack connector: one app, installed in one workspace or several."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import aiohttp
import msgspec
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
from coterie.chats.http import check_host, fetch_file, new_session, preparing, reaching
from coterie.chats.listening import read_or_skip
from coterie.chats.pacing import RateLimit
from coterie.chats.slack import messages
from coterie.chats.slack.api import Api
from coterie.chats.slack.missed import NEW, OLD_THREADS, Sweep, missed_events
from coterie.chats.splitting import split
from coterie.domain.files import File
from coterie.domain.settings import ChannelSettings
from coterie.system.background import stop_all

log = logging.getLogger(__name__)

_CATCH_UP_SECONDS = 7 * 86400
_HEAD_START_SECONDS = 10  # For what was missed, so that it usually comes before what is new.
_CLOCK_SKEW = 300
_WORKING = "eyes"


@dataclass
class _Workspace:
    api: Api
    team: str
    name: str
    bot: str
    people: dict[str, str] = field(default_factory=dict)

    @property
    def mark_names(self) -> set[str]:
        return {self.team + sweep.suffix for sweep in (NEW, OLD_THREADS)}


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
        self._workspaces: dict[Api, _Workspace] = {}
        self._conversations: dict[str, tuple[_Workspace, str]] = {}
        self._behind: set[str] = set()  # Marks with missed messages still to hand over.
        self._marking = asyncio.Lock()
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
                    self._behind = {
                        name for each in self._workspaces.values() for name in each.mark_names
                    }
                    swept = asyncio.Event()
                    catching_up = asyncio.create_task(self._catch_up(swept))
                    with suppress(TimeoutError):
                        async with asyncio.timeout(_HEAD_START_SECONDS):
                            await swept.wait()
                elif envelope["type"] == "disconnect":
                    if envelope.get("reason") == "link_disabled":
                        raise Refused("Socket Mode is off. Turn it on in the app's settings.")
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
                    workspace = _Workspace(api, who["team_id"], who["team"], who["user_id"])
                    self._workspaces[api] = workspace
        if problem and not self._workspaces:
            raise NotSent(str(problem))
        return problem

    async def _handle(
        self, envelope: dict[str, Any], socket: aiohttp.ClientWebSocketResponse
    ) -> None:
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

    async def _hear(self, workspace: _Workspace, event: dict[str, Any]) -> None:
        message = read_or_skip(messages.incoming, event, workspace.team, workspace.bot)
        if message and (message.aim is Aim.BOT or "thread_ts" in event):
            await self._receive(workspace, message)
            # A mark past what is still to be fetched would lose that for good.
            await self._mark(workspace.mark_names - self._behind, float(event["ts"]))

    async def _receive(self, workspace: _Workspace, message: Incoming) -> None:
        conversation = message.place.conversation
        self._conversations[conversation] = workspace, conversation
        await self._host.receive(replace(message, name=await self._name(workspace, message.sender)))

    async def _catch_up(self, swept: asyncio.Event) -> None:
        workspaces = list(self._workspaces.values())
        try:
            for workspace in workspaces:
                unmarked = workspace.mark_names - (await self._marks()).keys()
                await self._mark(unmarked, self._host.clock.now())
                self._behind -= unmarked  # Nothing was missed before the first connection.
                await self._sweep(workspace, NEW)
        finally:
            swept.set()
        for workspace in workspaces:
            await self._sweep(workspace, OLD_THREADS)

    async def _sweep(self, workspace: _Workspace, sweep: Sweep) -> None:
        name, now = workspace.team + sweep.suffix, self._host.clock.now()
        if name not in self._behind:
            return
        oldest = max((await self._marks())[name], now - _CATCH_UP_SECONDS)
        try:
            events = await missed_events(workspace.api, oldest, sweep)
        except PlatformError as error:
            # Live messages matter more. The next connection tries again.
            log.warning("Cannot fetch what %s said meanwhile. %s", workspace.name, error)
            return
        for event in events:
            if sweep is NEW or "thread_ts" in event:
                await self._hear(workspace, event)
        heard = (float(event["ts"]) for event in events if float(event["ts"]) < now)
        await self._mark({name}, max(heard, default=0))
        self._behind.discard(name)

    async def _marks(self) -> dict[str, float]:
        """By team and sweep, the time of the latest message that was handed over."""
        return msgspec.json.decode(await self._host.load() or "{}", type=dict[str, float])

    async def _mark(self, names: set[str], time: float) -> None:
        async with self._marking:
            marks = await self._marks()
            if moved := {name: time for name in names if time > marks.get(name, 0)}:
                await self._host.save(msgspec.json.encode(marks | moved).decode())

    def _of_team(self, team: str | None) -> _Workspace | None:
        return next((each for each in self._workspaces.values() if each.team == team), None)

    async def _press(
        self,
        workspace: _Workspace,
        payload: dict[str, Any],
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
                name=await self._name(workspace, user),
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

    async def _name(self, workspace: _Workspace, user: str) -> str:
        if user not in workspace.people:
            with suppress(PlatformError):
                found = (await workspace.api.call("users_info", user=user))["user"]
                workspace.people[user] = found.get("real_name") or found["name"]
        return workspace.people.get(user, user)

    async def _locate(self, conversation: str) -> tuple[Api, str]:
        """The token that reaches a conversation, and its id: a user's id means their DM."""
        if conversation not in self._conversations:
            with preparing():
                self._conversations[conversation] = await self._search(conversation)
        workspace, channel = self._conversations[conversation]
        return workspace.api, channel

    async def _search(self, conversation: str) -> tuple[_Workspace, str]:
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
        text = self._markup.render(part.text)
        await api.call(
            "chat_postMessage",
            channel=channel,
            thread_ts=part.place.thread,
            text=text,
            blocks=messages.blocks(part, text),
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
                if any(block.get("block_id") == part.key for block in message.get("blocks", ())):
                    return True
        except Refused:
            return None
        return False

    async def earlier(self, message: Incoming) -> Sequence[Quote]:
        conversation, ts = message.id.split(":", 1)
        if message.place.thread in (None, ts):
            return ()
        workspace, _ = self._conversations[conversation]
        history = self._history(message.place, latest=ts)
        said = [each async for each in history if each.get("user") != workspace.bot]
        quotes: list[Quote] = []
        for each in said[:1] + said[1:][-30:]:
            user = None if each.get("bot_id") else each.get("user")
            name = await self._name(workspace, user) if user else "an app"
            quotes.append(Quote(user, name, messages.plain(each.get("text", ""))))
            quotes += messages.forwards(each)
        return quotes

    async def _history(self, place: Place, **span: str) -> AsyncIterator[dict[str, Any]]:
        api, channel = await self._locate(place.conversation)
        method = "conversations_replies" if place.thread else "conversations_history"
        async for message in api.paged(method, pause=0, channel=channel, ts=place.thread, **span):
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
        check_host(attachment.handle, "files.slack.com", self._base_url)
        api, _ = await self._locate(message.place.conversation)
        return await fetch_file(self._session, "Slack", attachment.handle, api.token)

    async def close(self) -> None:
        await self._session.close()
