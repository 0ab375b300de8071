"""A strict fake of the WhatsApp Agent Platform. See chat.py."""

from aiohttp import web

from tests.fakes.chat import Failure, FakeChat, Post, utf16

_UPLOADS = {"image/jpeg", "image/png", "video/mp4", "audio/mpeg", "audio/aac", "audio/mp4"}
_UPLOADS |= {"application/pdf", "text/plain", "application/octet-stream"}


def _failure(status, code, message):
    error = {"message": message, "type": "OAuthException", "code": code, "fbtrace_id": "A1"}
    return Failure(status, {"error": error})


class FakeWhatsApp(FakeChat):
    owner, stranger, direct = "creator", "66", "creator"

    def __init__(self, clock=None, variable="WA_KEY"):
        super().__init__(clock)
        self.token = f"fake-whatsapp-key-{self.port}"
        base_url = f"{self.origin}/agent/v1"
        self.channel = {"type": "whatsappagent", "token_env": variable, "base_url": base_url}
        self.env = {variable: self.token}
        self.creator = "user:42"
        self.media_origin = self.origin
        self._messages = []  # A message's offset is its index.
        self._read = set()
        self._offset = 0
        self._media = {}
        self._poller = None

    def say(self, text, *, sender=owner, file=None, forwarded=False, age=0, **more):
        message = {
            "from": self.creator if sender == self.owner else f"user:{sender}",
            "id": f"wamid.{next(self.serial)}",
            "timestamp": str(int(self.clock.now() - age)),
        }
        if file:
            self._media[handle := str(next(self.serial))] = file
            document = {"id": handle, "mime_type": "text/plain", "filename": file[0]}
            message |= {"type": "document", "document": document | {"caption": text}}
        elif not more:
            message |= {"type": "text", "text": {"body": text}}
        if forwarded:
            message["context"] = {"forwarded": True}
        self._messages.append(message | more)

    @property
    def unacknowledged(self):
        return self._messages[self._offset :]

    def replay(self):
        self._read.clear()
        self._messages += self._messages

    def error(self, kind):
        return {
            "busy": _failure(429, 130429, "Rate limit hit"),
            "refused": _failure(400, 131009, "Parameter value is not valid"),
            "lost": _failure(500, 2, "Service temporarily unavailable"),
        }[kind]

    def routes(self):
        def checked(handler, calls):
            async def handle(request):
                if not request.headers.get("Authorization", "").startswith("Bearer "):
                    raise _failure(401, 190, "Missing access token")
                if request.headers["Authorization"] != f"Bearer {self.token}":
                    raise _failure(400, 100, "Invalid parameter")
                self.limit(handler.__name__, calls, 60)
                return await handler(request)

            return handle

        return [
            web.get("/agent/v1/updates", checked(self._updates, 15)),
            web.post("/agent/v1/messages", checked(self._send, 12)),
            web.post("/agent/v1/statuses", checked(self._status, 12)),
            web.post("/agent/v1/media", checked(self._upload, 12)),
            web.get("/agent/v1/media/{id}", checked(self._describe, 12)),
            web.get("/lookaside/{id}", checked(self._download, 1000)),
        ]

    async def _updates(self, request):
        self.require("offset" in request.query, "a poll without an offset loses messages")
        self._offset = offset = int(request.query["offset"])
        self._poller = this = object()

        def ready():
            if self._poller is not this:
                raise _failure(409, 1752041, "Replaced by another poller")
            return self._messages[offset:][: min(int(request.query.get("limit", 50)), 100)]

        if not (page := await self.poll(ready, min(int(request.query.get("timeout", 15)), 25))):
            return web.Response(status=204)
        value = {
            "messaging_product": "whatsapp",
            "contacts": [{"wa_id": self.creator, "profile": {"name": "Kim"}}, {"wa_id": "user:66"}],
            "messages": [message for message in page if message["id"] not in self._read],
            "statuses": [],
        }
        entry = [{"id": "agent:1", "changes": [{"field": "messages", "value": value}]}]
        answer = {"object": "whatsapp_agent_platform", "next_offset": offset + len(page)}
        return web.json_response(answer | {"entry": entry})

    async def _status(self, request):
        body = await request.json()
        self.require((body["messaging_product"], body["status"]) == ("whatsapp", "read"), "status")
        message = next(each for each in self._messages if each["id"] == body["message_id"])
        if message["from"] != self.creator:
            raise _failure(403, 131005, "Access denied")
        self._read.add(message["id"])
        if body.get("typing_indicator") == {"type": "text"}:
            self.working.append(message["id"])
        return web.json_response({"success": True})

    async def _send(self, request):
        body = await request.json()
        kind = body["type"]
        self.require(set(body) == {"messaging_product", "to", "type", kind}, f"fields {set(body)}")
        self.require(body["to"].startswith("user:"), f"a recipient of {body['to']}")
        if body["to"] != self.creator:
            raise _failure(403, 131005, "Access denied")
        post = Post(self.direct, None, id=f"wamid.{next(self.serial)}", raw=body)
        if kind == "text":
            post.text = text = body["text"]["body"]
            self.require(text.strip() and utf16(text) <= 4096, f"text of {utf16(text)} units")
        else:
            self.require(kind == "document" or "filename" not in body[kind], "a named non-document")
            post.file = self._media[body[kind]["id"]]
        await self.accept(request, post)
        return web.json_response({"messaging_product": "whatsapp", "messages": [{"id": post.id}]})

    async def _upload(self, request):
        fields = await request.post()
        with fields["file"].file as file:
            data = file.read()
        self.require(fields["messaging_product"] == "whatsapp", "an upload's product")
        self.require(fields["type"] in _UPLOADS, f"an upload of {fields['type']}")
        is_image = fields["type"].startswith("image/")
        unusable = is_image and not data.startswith((b"\x89PNG", b"\xff\xd8"))
        if unusable or len(data) > (5 if is_image else 16) << 20:
            raise _failure(400, 131053, "Media upload error")
        self._media[handle := str(next(self.serial))] = (fields["file"].filename, data)
        return web.json_response({"id": handle})

    async def _describe(self, request):
        url = f"{self.media_origin}/lookaside/{request.match_info['id']}"
        return web.json_response({"url": url, "mime_type": "text/plain"})

    async def _download(self, request):
        self.downloads += 1
        return web.Response(body=self._media[request.match_info["id"]][1])
