"""Telegram's message formats, in and out."""

import html
import re
from collections.abc import Sequence

import msgspec

from coterie.chats.connector import Aim, Attachment, Incoming, Place, Quote
from coterie.chats.http import Json
from coterie.chats.markup import Markup
from coterie.chats.splitting import utf16_length

TEXT_LIMIT = 4096
_ENTITY_LIMIT = 100  # Further ones are dropped, and with them the addresses of links.
_MEDIA = {
    "document": ("file", "application/octet-stream"),
    "audio": ("audio.mp3", "audio/mpeg"),
    "voice": ("voice.ogg", "audio/ogg"),
    "video": ("video.mp4", "video/mp4"),
    "video_note": ("video.mp4", "video/mp4"),
}
_STRUCTURED = ("rich_message", "contact", "poll", "checklist", "venue")
_TAGS = {"strong": "b", "em": "i", "s": "s", "code": "code"}


class Html(Markup):
    def escape(self, text: str) -> str:
        return html.escape(text, quote=False)

    def styled(self, style: str, text: str) -> str:
        return f"<{_TAGS[style]}>{text}</{_TAGS[style]}>"

    def link(self, url: str, label: str) -> str:
        # Telegram drops a link that it does not like, such as one to a local host.
        public = re.fullmatch(r'https?://[\w.-]+\.[a-z]{2,}([:/?#][^"]*)?', url)
        label = re.sub("</?code>", "", label)  # Neither can hold the other.
        return f'<a href="{url}">{label}</a>' if public and label else super().link(url, label)

    def code_block(self, code: str) -> str:
        return f"<pre>{code}</pre>"

    def quote(self, text: str) -> str:
        return f"<blockquote>{re.sub('</?blockquote>', '', text)}</blockquote>"  # They cannot nest.


def size_of(text: str) -> int:
    """Over `TEXT_LIMIT` if the HTML has too many characters, or too many entities."""
    return max(utf16_length(text), text.count("</") * TEXT_LIMIT // _ENTITY_LIMIT)


def place_of(message: Json) -> Place:
    # A plain reply in a group has a thread id too, but nothing can be sent to that.
    topic = str(message["message_thread_id"]) if message.get("is_topic_message") else None
    return Place(str(message["chat"]["id"]), topic)


def name_of(user: Json) -> str:
    return " ".join(filter(None, (user.get("first_name"), user.get("last_name"))))


def incoming(album: Sequence[Json], me: Json) -> Incoming | None:
    """One message, or an album's several as one. None if no person said anything."""
    message = next((each for each in album if "caption" in each), album[0])
    sender = message.get("from")
    if not sender or sender["is_bot"] or message.get("is_automatic_forward"):
        return None
    text = _text(message)
    attachments = tuple(filter(None, map(_attachment, album)))
    if not text and not attachments:
        return None
    quotes = []
    replied = message.get("reply_to_message") or {}
    # In a topic, every message replies to the one that made the topic.
    author = {} if "forum_topic_created" in replied else replied.get("from", {})
    if author and author["id"] != me["id"] and _text(replied):
        vouched = None if _is_forwarded(replied) else str(author["id"])
        quotes.append(Quote(vouched, name_of(author), _text(replied)))
    if "external_reply" in message and "quote" in message:
        quotes.append(Quote(None, "", message["quote"]["text"]))
    if _is_forwarded(message):
        origin = message.get("forward_origin", {})
        quotes.append(Quote(None, name_of(origin.get("sender_user", {})), text))
        text = ""
    mention = rf"(?i)(^/\w+)@{me['username']}\b|(?<!\w)@{me['username']}\b ?"
    text, mentions = re.subn(mention, r"\1", text)
    private = message["chat"]["type"] == "private"
    for_bot = private or mentions or author.get("id") == me["id"] or re.match(r"/\w+(\s|$)", text)
    return Incoming(
        # Message numbers start again with each bot.
        id=f"{me['id']}:{message['chat']['id']}:{album[0]['message_id']}",
        place=place_of(message),
        sender=str(sender["id"]),
        name=name_of(sender),
        text="/help" if text == "/start" else text.strip(),
        aim=Aim.BOT if for_bot else Aim.OTHERS,
        quotes=tuple(quotes),
        attachments=attachments,
    )


def _is_forwarded(message: Json) -> bool:
    return "forward_origin" in message or "via_bot" in message


def _text(message: Json) -> str:
    if sticker := message.get("sticker"):
        return f"[sticker {sticker.get('emoji', '')}]"
    for kind in _STRUCTURED:
        if kind in message:
            return f"[{kind} {msgspec.json.encode(message[kind]).decode()}]"
    if spot := message.get("location"):
        return f"[location {spot['latitude']}, {spot['longitude']}]"
    entities = message.get("entities") or message.get("caption_entities") or ()
    hidden = "".join(f"\n{each['url']}" for each in entities if each["type"] == "text_link")
    return str(message.get("text") or message.get("caption") or "") + hidden


def _attachment(message: Json) -> Attachment | None:
    if sizes := message.get("photo"):
        largest = max(sizes, key=lambda size: size["width"])
        return Attachment(f"photo-{message['message_id']}.jpg", "image/jpeg", largest["file_id"])
    for kind, (name, media_type) in _MEDIA.items():
        if file := message.get(kind):
            return Attachment(
                file.get("file_name", name), file.get("mime_type", media_type), file["file_id"]
            )
    return None
