"""A strict fake of Telegram's Bot API. See chat.py."""

from xml.etree import ElementTree

from aiohttp import web

from tests.fakes.chat import Failure, FakeChat, Post, utf16

BOT = {"id": 777, "is_bot": True, "first_name": "Coterie", "username": "coterie_bot"}
_TO = {"chat_id", "message_thread_id"}
_FIELDS = {
    "getMe": set(),
    "getUpdates": {"offset", "limit", "timeout", "allowed_updates"},
    "sendMessage": _TO | {"text", "parse_mode", "link_preview_options", "reply_markup"},
    "sendPhoto": _TO | {"photo"},
    "sendDocument": _TO | {"document"},
    "sendChatAction": _TO | {"action"},
    "getFile": {"file_id"},
    "answerCallbackQuery": {"callback_query_id", "text"},
    "editMessageReplyMarkup": {"chat_id", "message_id", "reply_markup"},
}


def person(user):
    return {"id": int(user), "is_bot": False, "first_name": f"Person {user}"}


def shown(html):
    """The text of Telegram's HTML. Raises for what Telegram cannot parse."""
    root = ElementTree.fromstring(f"<message>{html}</message>")
    for element in root.iterfind(".//*"):
        assert element.tag in ("b", "i", "s", "a", "code", "pre", "blockquote"), element.tag
        assert element.tag not in ("code", "pre") or len(element) == 0, "markup inside code"
        assert element.find(f".//{element.tag}") is None, f"nested {element.tag}"
        assert element.tag != "a" or element.find(".//code") is None, "code inside a link"
    assert len(root.findall(".//*")) <= 100, "entities after the hundredth are dropped"
    return "".join(root.itertext())


def _failure(status, description, **parameters):
    body = {"ok": False, "error_code": status, "description": description}
    return Failure(status, body | ({"parameters": parameters} if parameters else {}))


class FakeTelegram(FakeChat):
    owner, stranger, direct, group = "42", "66", "42", "-1001"

    def __init__(self, clock=None):
        super().__init__(clock)
        self.token = "777:fake-telegram-token"
        self.channel = {"type": "telegram", "token_env": "TG_TOKEN", "base_url": self.origin}
        self.env = {"TG_TOKEN": self.token}
        self.unacknowledged = []
        self.notices = []  # Shown to the one who pressed a button.
        self.offsets = []  # Of each poll.
        self._history = []
        self._files = {}
        self._chats = {self.direct, self.group}
        self._poller = None

    def say(self, text, *, sender=owner, file=None, forwarded=False, chat=None, topic=None, **more):
        self._chats.add(chat := chat or sender)
        message = self._message(chat, topic) | {"from": person(sender)} | more
        if file:
            self._files[handle := f"file{next(self.serial)}"] = file[1]
            document = {"file_id": handle, "file_unique_id": handle, "file_name": file[0]}
            message["document"] = document | {"mime_type": "text/plain"}
        if text:
            message["caption" if file else "text"] = text
        if forwarded:
            message["forward_origin"] = {"type": "user", "date": 1, "sender_user": person("99")}
        self.update(message=message)
        return message

    def press(self, post, label, sender=owner):
        message = self._message(post.conversation, post.thread) | {"message_id": int(post.id)}
        query = {"id": str(next(self.serial)), "from": person(sender), "chat_instance": "1"}
        self.update(callback_query=query | {"message": message, "data": post.buttons[label]})

    def update(self, **content):
        self._history.append({"update_id": next(self.serial), **content})
        self.unacknowledged.append(self._history[-1])

    def replay(self):
        self.unacknowledged = [each | {"update_id": next(self.serial)} for each in self._history]

    def _message(self, chat, topic):
        kind = "supergroup" if chat.startswith("-") else "private"
        message = {"message_id": next(self.serial), "date": int(self.clock.now())}
        message["chat"] = {"id": int(chat), "type": kind}
        if topic:
            message |= {"message_thread_id": int(topic), "is_topic_message": True}
        return message

    def error(self, kind):
        return {
            "busy": _failure(429, "Too Many Requests: retry after 3", retry_after=3),
            "refused": _failure(403, "Forbidden: bot was blocked by the user"),
            "lost": _failure(502, "Bad Gateway"),
        }[kind]

    def routes(self):
        return [
            web.post("/bot{token}/{method}", self._call),
            web.get("/file/bot{token}/documents/{handle}", self._download),
        ]

    async def _download(self, request):
        self.require(request.match_info["token"] == self.token, "a download without the token")
        self.downloads += 1
        return web.Response(body=self._files[request.match_info["handle"]])

    async def _call(self, request):
        if request.match_info["token"] != self.token:
            raise _failure(401, "Unauthorized")
        method = request.match_info["method"]
        is_json = request.content_type == "application/json"
        fields = await request.json() if is_json else dict(await request.post())
        self.require(set(fields) <= _FIELDS[method], f"{method} does not take {set(fields)}")
        if "chat_id" in fields and str(fields["chat_id"]) not in self._chats:
            raise _failure(400, "Bad Request: chat not found")
        result = True
        if method == "getMe":
            result = BOT
        elif method == "getUpdates":
            result = await self._updates(fields)
        elif method == "sendChatAction":
            self.working.append(fields["action"])
        elif method == "getFile":
            handle = fields["file_id"]
            result = {"file_id": handle, "file_unique_id": "u", "file_path": f"documents/{handle}"}
        elif method == "answerCallbackQuery":
            self.require(len(fields["text"]) <= 200, "a notice over 200 characters")
            self.notices.append(fields["text"])
        elif method == "editMessageReplyMarkup":
            next(post for post in self.posts if post.id == str(fields["message_id"])).buttons = {}
        else:
            result = await self._send(request, fields)
        return web.json_response({"ok": True, "result": result})

    async def _updates(self, fields):
        self._poller = this = object()

        def ready():
            if self._poller is not this:
                raise _failure(409, "Conflict: terminated by other getUpdates request")
            return [each for each in self.unacknowledged if each["update_id"] >= offset][:100]

        self.offsets.append(fields.get("offset"))
        offset = fields.get("offset", 0)
        for update in [each for each in self.unacknowledged if each["update_id"] < offset]:
            self.unacknowledged.remove(update)
        return await self.poll(ready, min(fields.get("timeout", 0), 0.3))

    async def _send(self, request, fields):
        chat, topic = str(fields["chat_id"]), fields.get("message_thread_id")
        self.limit(chat, 3, 1)
        if chat.startswith("-"):
            self.limit(f"minute{chat}", 20, 60)
        message = self._message(chat, topic)
        post = Post(chat, topic and str(topic), id=str(message["message_id"]), raw=fields)
        if upload := fields.get("document") or fields.get("photo"):
            with upload.file as file:
                post.file = (upload.filename, file.read())
            if "photo" in fields and not post.file[1].startswith((b"\x89PNG", b"\xff\xd8")):
                raise _failure(400, "Bad Request: IMAGE_PROCESS_FAILED")
        else:
            self.require(fields["parse_mode"] == "HTML", "another parse mode")
            post.text = text = shown(fields["text"])
            self.require(text.strip() and utf16(text) <= 4096, f"text of {utf16(text)} units")
            for row in fields.get("reply_markup", {}).get("inline_keyboard", ()):
                for button in row:
                    self.require(0 < len(button["callback_data"].encode()) <= 64, "button data")
                    post.buttons[button["text"]] = button["callback_data"]
        await self.accept(request, post)
        return message | {"from": BOT}
