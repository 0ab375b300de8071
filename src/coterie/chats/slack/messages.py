"""Slack's message formats, in and out."""

import re

from coterie.chats.connector import Aim, Attachment, Incoming, Part, Place, Quote
from coterie.chats.http import Json
from coterie.chats.markup import Markup

SECTION_LIMIT = 3000
_FROM_A_PERSON = (None, "file_share", "thread_broadcast", "me_message")
_CONTROL = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")


def escape(text: str) -> str:
    """Every ping is written in angle brackets, so escaped text pings nobody."""
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


class Mrkdwn(Markup):
    def escape(self, text: str) -> str:
        return escape(text)

    def link(self, url: str, label: str) -> str:
        return f"<{url}|{' '.join(label.split())}>" if label and label != url else f"<{url}>"


def blocks(part: Part) -> list[Json]:
    """The part's key is the block's id, by which a send in doubt is found again."""
    # Without `verbatim`, Slack turns a plain @here into a ping.
    text = {"type": "mrkdwn", "text": part.text, "verbatim": True}
    section = {"type": "section", "block_id": part.key, "text": text, "expand": True}
    buttons = [
        {
            "type": "button",
            "action_id": f"answer{index}",
            "text": {"type": "plain_text", "text": button.label},
            "value": button.command,
        }
        for index, button in enumerate(part.buttons)
    ]
    return [section, {"type": "actions", "elements": buttons}] if buttons else [section]


def plain(mrkdwn: str) -> str:
    def readable(match: re.Match[str]) -> str:
        target, label = match.groups()
        if target[0] in "@#!":
            return target[0].replace("!", "@") + (label or target[1:]).lstrip("@")
        # Slack links what looks like an address; its label is what the person typed.
        typed = label and target.removeprefix("mailto:").split("://")[-1] == label
        return label if typed else f"[{label}]({target})" if label else target

    text = _CONTROL.sub(readable, mrkdwn)
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def incoming(event: Json, team: str, bot: str) -> Incoming | None:
    """None for what no person wrote: bots' messages, edits, joins and the like."""
    if event.get("type") != "message" or event.get("subtype") not in _FROM_A_PERSON:
        return None
    if event.get("bot_id") or event.get("user") in (None, bot, "USLACKBOT"):
        return None
    direct = event.get("channel_type") == "im"
    text, mentions = re.subn(rf"<@{bot}(\|[^<>]*)?> ?", "", event.get("text") or "")
    if direct or mentions:
        aim = Aim.BOT
    elif "thread_ts" not in event or text.startswith("<@"):
        aim = Aim.OTHERS
    else:
        aim = Aim.BOT if event.get("parent_user_id") == bot else Aim.THREAD
    return Incoming(
        id=f"{event['channel']}:{event['ts']}",
        place=Place(event["channel"], event.get("thread_ts") or (None if direct else event["ts"])),
        sender=event["user"],
        text=plain(text).strip(),
        aim=aim,
        team=team,
        alias=event["user"] if direct else None,
        quotes=forwards(event),
    )


def attachment(file: Json) -> Attachment:
    return Attachment(
        file.get("name") or "file",
        file.get("mimetype") or "application/octet-stream",
        file.get("url_private_download") or file.get("url_private") or "",
    )


def command(payload: Json, team: str) -> Incoming:
    """Slack keeps text that starts with a slash to itself, so `/coterie new` stands for `/new`."""
    return Incoming(
        id=f"{payload['channel_id']}:{payload['trigger_id']}",
        place=Place(payload["channel_id"]),
        sender=payload["user_id"],
        text="/" + (payload.get("text", "").strip().removeprefix("/") or "help"),
        team=team,
    )


def forwards(message: Json) -> tuple[Quote, ...]:
    return tuple(
        Quote(None, shared.get("author_name", ""), plain(shared.get("text", "")))
        for shared in filter(_is_forward, message.get("attachments", ()))
    )


def text_of(message: Json) -> str:
    """With an app's attachments, which are often all that an alert has."""
    texts = [message.get("text")]
    for card in message.get("attachments", ()) if message.get("bot_id") else ():
        if not _is_forward(card):
            texts += (card.get("title"), card.get("text") or card.get("fallback"))
    return plain("\n".join(filter(None, texts)))


def part_key(message: Json) -> str:
    """Of a message that the bot sent."""
    return str((message.get("blocks") or [{}])[0].get("block_id", ""))


def _is_forward(attachment: Json) -> bool:
    return bool(attachment.get("is_share") or attachment.get("is_msg_unfurl"))
