"""A strict fake of Slack's Web API and Socket Mode. See chat.py.

It grants the scopes and sends the events that the shipped manifest asks for, and no others.
"""

import asyncio
import html
import json
import re
from importlib.resources import files

from aiohttp import web
from ruamel.yaml import YAML

from tests.fakes.chat import Failure, FakeChat, Post

BOT = "UBOT"
_MANIFEST = YAML(typ="safe").load((files("coterie.chats.slack") / "manifest.yaml").read_text())
_SCOPES = {
    "chat.": "chat:write",
    "files.info": "files:read",
    "files.": "files:write",
    "reactions.": "reactions:write",
    "users.conversations": "im:read",
    "users.": "users:read",
    "conversations.open": "im:write",
    "conversations.": "channels:history",
}


def failure(code, status=200, headers=None):
    return Failure(status, {"ok": False, "error": code}, headers)


class FakeSlack(FakeChat):
    owner, stranger, direct, group = "U42", "U66", "D42", "C100"

    def __init__(self, clock=None):
        super().__init__(clock)
        self.token = "xoxb-fake-first"
        self.channel = {
            "type": "slack",
            "app_token_env": "SLACK_APP_TOKEN",
            "bot_tokens_env": ["SLACK_BOT_TOKEN"],
            "base_url": f"{self.origin}/api",
        }
        self.env = {"SLACK_APP_TOKEN": "xapp-fake-app", "SLACK_BOT_TOKEN": self.token}
        self.other_tokens = {}  # Token to team.
        self.teams = {self.direct: "T1", self.group: "T1"}  # Conversation to team.
        self.unacknowledged = []
        self.notices = []  # Shown to the one who pressed a button.
        self.reactions = set()
        self.connections = 0
        self.shared = set()  # Slack Connect channels, whose events leave out what a file is.
        self._envelopes = []
        self._messages = []
        self._files = {}
        self._described = {}
        self._tickets = set()
        self.sockets = []

    def add_workspace(self, team, conversation):
        self.other_tokens[token := f"xoxb-fake-{team}"] = self.teams[conversation] = team
        self.channel["bot_tokens_env"].append(f"SLACK_{team}")
        self.env[f"SLACK_{team}"] = token

    def say(self, text, *, sender=owner, file=None, forwarded=False, chat=None, **more):
        """`@bot` in the text is a mention. Returns the message's `ts`."""
        chat = chat or f"D{sender[1:]}"
        self.teams.setdefault(chat, "T1")
        text = html.escape(text, quote=False).replace("@bot", f"<@{BOT}>")
        message = {"user": sender, "text": text, **more}
        if file:
            self._files[handle := f"F{next(self.serial)}"] = file
            url = f"{self.origin}/files/{handle}"
            shared = {"name": file[0], "mimetype": "text/plain", "url_private_download": url}
            self._described[handle] = shared = shared | {"id": handle}
            message |= {"subtype": "file_share", "files": [shared]}
        if forwarded:
            shared = {"is_share": True, "is_msg_unfurl": True, "author_name": "Lee", "text": text}
            message |= {"text": "", "attachments": [shared]}
        return self._publish(chat, message)

    def command(self, text, *, sender=owner, chat=direct):
        command = _MANIFEST["features"]["slash_commands"][0]["command"]
        payload = {"command": command, "text": text, "user_id": sender, "channel_id": chat}
        more = {"team_id": self.teams[chat], "trigger_id": f"1.{next(self.serial)}.a"}
        self._push("slash_commands", payload | more)

    def press(self, post, label, sender=owner):
        payload = {
            "type": "block_actions",
            "team": {"id": self.teams[post.conversation]},
            "user": {"id": sender},
            "channel": {"id": post.conversation},
            "message": next(each for each in self._messages if each["ts"] == post.id),
            "actions": [{"value": post.buttons[label], "action_ts": self._stamp()}],
        }
        self._push("interactive", payload)

    def replay(self):
        for envelope in list(self._envelopes):
            self._push(envelope["type"], envelope["payload"])

    def give_up(self):
        """Stop retrying the events that were not acknowledged."""
        self.unacknowledged.clear()

    def disconnect(self, reason):
        self.run(self.sockets[-1].send_json({"type": "disconnect", "reason": reason}))

    def _stamp(self):
        return f"{int(self.clock.now())}.{next(self.serial):06}"

    def _publish(self, chat, message):
        kind = "im" if chat.startswith("D") else "channel"
        message = {"type": "message", "ts": self._stamp(), "channel": chat, **message}
        for first in self._messages:
            if first["ts"] == message.get("thread_ts"):
                message["parent_user_id"] = first["user"]
                first |= {"thread_ts": first["ts"], "latest_reply": message["ts"]}
        self._messages.append(message)
        events = _MANIFEST["settings"]["event_subscriptions"]["bot_events"]
        assert ("message.im" if kind == "im" else "message.channels") in events
        payload = {
            "type": "event_callback",
            "team_id": self.teams[chat],
            "authorizations": [{"team_id": self.teams[chat], "user_id": BOT, "is_bot": True}],
            "event": message | {"channel_type": kind},
        }
        if chat in self.shared and "files" in message:
            stubs = [{"id": f["id"], "file_access": "check_file_info"} for f in message["files"]]
            payload["event"]["files"] = stubs
        self._push("events_api", payload)
        return message["ts"]

    def _push(self, kind, payload):
        envelope = {"envelope_id": f"e{next(self.serial)}", "type": kind, "payload": payload}
        self._envelopes.append(envelope)
        self.unacknowledged.append(envelope)

    def error(self, kind):
        return {
            "busy": failure("ratelimited", 429, {"Retry-After": "3"}),
            "refused": failure("is_archived"),
            "lost": failure("fatal_error"),
        }[kind]

    def routes(self):
        return [
            web.route("*", "/api/{method}", self._call),
            web.get("/link/{ticket}", self._link),
            web.get("/files/{handle}", self._download),
            web.post("/upload/{handle}", self._upload),
        ]

    async def _link(self, request):
        self._tickets.remove(request.match_info["ticket"])  # A URL works once.
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        self.sockets.append(socket)
        self.connections += 1
        await socket.send_json({"type": "hello", "num_connections": 1})
        sent = set()

        async def pump():
            while True:
                for envelope in list(self.unacknowledged):
                    if envelope["envelope_id"] not in sent:
                        sent.add(envelope["envelope_id"])
                        await socket.send_json(envelope)
                await asyncio.sleep(0.005)

        pumping = asyncio.create_task(pump())
        try:
            async for frame in socket:
                for envelope in list(self.unacknowledged):
                    if envelope["envelope_id"] == frame.json()["envelope_id"]:
                        self.unacknowledged.remove(envelope)
        finally:
            pumping.cancel()
            await asyncio.gather(pumping, return_exceptions=True)
        return socket

    def _team(self, request):
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if not (team := ({self.token: "T1"} | self.other_tokens).get(token)):
            raise failure("invalid_auth")
        return team

    async def _download(self, request):
        self._team(request)
        self.downloads += 1
        return web.Response(body=self._files[request.match_info["handle"]][1])

    async def _upload(self, request):
        name, length = self._files[handle := request.match_info["handle"]]
        self._files[handle] = (name, data := await request.read())
        self.require(len(data) == length, "an upload of another length than announced")
        return web.Response(text=f"OK - {length}")

    async def _call(self, request):
        method = request.match_info["method"]
        is_json = request.content_type == "application/json" and request.can_read_body
        fields = dict(request.query) | dict(await (request.json() if is_json else request.post()))
        if method == "apps.connections.open":
            if request.headers.get("Authorization") != "Bearer xapp-fake-app":
                raise failure("invalid_auth")
            self._tickets.add(ticket := str(next(self.serial)))
            url = f"ws://127.0.0.1:{self.port}/link/{ticket}"
            return web.json_response({"ok": True, "url": url})
        team = self._team(request)
        scope = next((scope for start, scope in _SCOPES.items() if method.startswith(start)), None)
        self.require(scope in [None, *_MANIFEST["oauth_config"]["scopes"]["bot"]], f"no {scope}")
        chat = fields.get("channel") or fields.get("channel_id")
        if chat and self.teams.get(chat) != team:
            raise failure("channel_not_found")
        answer = await self._answer(request, method, team, chat, fields)
        return web.json_response({"ok": True, **(answer or {})})

    async def _answer(self, request, method, team, chat, fields):
        match method:
            case "auth.test":
                return {"team_id": team, "team": f"Team {team}", "user_id": BOT, "bot_id": "B1"}
            case "users.info":
                return {"user": {"name": "p", "real_name": f"Person {fields['user']}"}}
            case "users.conversations":
                self.limit(method, 50, 60)
                chats = [each for each in self.teams if self.teams[each] == team]
                return {"channels": [{"id": each, "is_im": each[0] == "D"} for each in chats]}
            case "conversations.open":
                if self.teams.get(direct := f"D{fields['users'][1:]}") != team:
                    raise failure("user_not_found")
                return {"channel": {"id": direct}}
            case "conversations.history" | "conversations.replies":
                self.limit(method, 50, 60)
                return self._page(chat, fields)
            case "chat.postMessage":
                return await self._post(request, chat, fields)
            case "chat.update":
                self._check_blocks(fields["blocks"])
                next(post for post in self.posts if post.id == fields["ts"]).buttons = {}
                self.notices.append(fields["text"])
            case "chat.postEphemeral":
                self.notices.append(fields["text"])
            case "reactions.add":
                if not any(each["ts"] == fields["timestamp"] for each in self._messages):
                    raise failure("message_not_found")
                if fields["timestamp"] in self.reactions:
                    raise failure("already_reacted")
                self.reactions.add(fields["timestamp"])
                self.working.append(fields["name"])
            case "reactions.remove":
                if fields["timestamp"] not in self.reactions:
                    raise failure("no_reaction")
                self.reactions.remove(fields["timestamp"])
            case "files.info":
                return {"file": self._described[fields["file"]]}
            case "files.getUploadURLExternal":
                handle = f"F{next(self.serial)}"
                self._files[handle] = (fields["filename"], int(fields["length"]))
                return {"file_id": handle, "upload_url": f"{self.origin}/upload/{handle}"}
            case "files.completeUploadExternal":
                (shared,) = json.loads(fields["files"])
                file = self._files.pop(shared["id"])
                await self.accept(request, Post(chat, fields.get("thread_ts"), file=file))
            case _:
                self.require(False, f"unknown method {method}")
        return None

    def _page(self, chat, fields):
        def shown(message):
            if fields.get("ts") == message["ts"]:
                return True
            within = float(fields.get("oldest", 0)) < float(message["ts"])
            within &= message["ts"] < fields.get("latest", "9")
            return within and message.get("thread_ts", message["ts"]) == fields.get(
                "ts", message["ts"]
            )

        found = [each for each in self._messages if each["channel"] == chat and shown(each)]
        start = int(fields.get("cursor", 0))
        end = start + min(int(fields["limit"]), 15)  # Slack may give fewer than were asked for.
        page = (found if "ts" in fields else found[::-1])[start:end]
        cursor = str(end) if end < len(found) else ""
        page = [{key: each[key] for key in each if key != "channel"} for each in page]
        return {"messages": page, "response_metadata": {"next_cursor": cursor}}

    async def _post(self, request, chat, fields):
        self.limit(chat, 3, 1)
        self._check_blocks(fields["blocks"])
        section, *rest = fields["blocks"]
        thread = fields.get("thread_ts")
        post = Post(chat, thread, section["text"]["text"], id=self._stamp(), raw=fields)
        for button in rest[0]["elements"] if rest else ():
            post.buttons[button["text"]["text"]] = button["value"]
        pings = re.search(r"<[!@]", post.text + fields["text"]) or fields.get("link_names")
        self.require(not pings and section["text"].get("verbatim"), f"it can ping: {post.text}")
        message = {"ts": post.id, "user": BOT, "bot_id": "B1"}
        message |= {key: fields[key] for key in ("text", "blocks", "thread_ts") if key in fields}
        if not self.faults or self.faults[0] not in ("busy", "refused", "lost"):
            self._publish(chat, message)  # A bot hears its own messages.
        await self.accept(request, post)
        return {"channel": chat, "ts": post.id}

    def _check_blocks(self, blocks):
        for block in blocks:
            self.require(len(block.get("block_id", "")) <= 255, "a long block id")
            if block["type"] == "section":
                size = len(block["text"]["text"])
                self.require(0 < size <= 3000, f"a section of {size} characters")
            if block["type"] == "actions":
                buttons = block["elements"]
                self.require(len({each["action_id"] for each in buttons}) == len(buttons), "ids")
                self.require(len(buttons) <= 25, "over 25 buttons")
                self.require(all(0 < len(each["text"]["text"]) <= 75 for each in buttons), "label")
