"""What the wire formats share."""

import base64
import hashlib
import re
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import msgspec

from coterie.domain.entries import Assistant, ToolCall
from coterie.domain.files import File
from coterie.domain.models import ToolSpec
from coterie.domain.nesting import decode_json
from coterie.models.provider import Failure

Json = dict[str, Any]

_PLAIN = re.compile(r"[a-zA-Z0-9_-]+")


class Reader(Protocol):
    complete: bool

    def take(self, data: bytes) -> bool:
        """Read one event, and say whether it is the last."""

    def take_whole(self, body: bytes) -> None: ...

    def finish(self) -> None:
        """Put the calls and the native part into the draft."""


def filtered(reason: str) -> Failure:
    return Failure(f"the provider withheld the reply ({reason})", 400)


def is_json(text: str | bytes) -> bool:
    try:
        msgspec.json.decode(text)
    except ValueError:
        return False
    return True


def function_tools(tools: Sequence[ToolSpec]) -> list[Json]:
    return [{"type": "function", "function": msgspec.structs.asdict(tool)} for tool in tools]


def parse_arguments(call: ToolCall) -> Json | None:
    """None for what is not a JSON object, which providers refuse to be sent back."""
    try:
        return decode_json(call.arguments, dict)
    except ValueError:
        return None


def arguments_text(call: ToolCall) -> str:
    return "{}" if parse_arguments(call) is None else call.arguments


def as_text(arguments: Any) -> str:
    """Loose servers send a call's arguments as an object."""
    if arguments is None or isinstance(arguments, str):
        return arguments or ""
    return msgspec.json.encode(arguments).decode()


def call_name(call: ToolCall) -> str:
    """A model can make up a name that its provider then refuses in the history."""
    if len(call.name) <= 64 and _PLAIN.fullmatch(call.name):
        return call.name
    return re.sub(r"[^a-zA-Z0-9_-]", "_", call.name)[:64] or "unnamed"


def wire_id(call_id: str, short: bool = False) -> str:
    """The id itself where the provider takes it, else one that is the same in every request."""
    if short:
        if len(call_id) == 9 and call_id.isascii() and call_id.isalnum():
            return call_id
    elif len(call_id) <= 40 and _PLAIN.fullmatch(call_id):
        return call_id
    digest = hashlib.blake2b(call_id.encode(errors="replace")).digest()
    return re.sub(r"[^a-zA-Z0-9]", "", base64.b64encode(digest).decode())[: 9 if short else 24]


def cache_key(session: str) -> str:
    """A session's name may hold a phone number, which the provider has no need of."""
    return hashlib.blake2b(session.encode(errors="replace"), digest_size=16).hexdigest()


def base64_data(file: File) -> str:
    return base64.b64encode(file.data).decode()


def data_url(file: File) -> str:
    return f"data:{file.media_type};base64,{base64_data(file)}"


def native(message: Assistant, wire: str) -> Any:
    """Keyed by wire, since the owner may change a provider's type under the same name."""
    return message.native.get(wire) if isinstance(message.native, dict) else None


def weave(message: Assistant, wire: str) -> Iterator[tuple[Json, str | ToolCall | None]]:
    """A reply's parts in the order that the model wrote them, each with its text or its call.

    A stored layout holds reasoning whole, a text as `{"text": length}` and a call as
    `{"call": position}`, the last two with any `extra` fields that the wire wants back.
    """
    layout = native(message, wire) or ()
    if layout and not _matches(layout, message):
        layout = ()
    if not layout:
        if message.text.strip():
            yield {}, message.text
        for call in message.calls:
            yield {}, call
    start = 0
    for part in layout:
        if "whole" in part:
            yield part["whole"], None
        elif "call" in part:
            yield part.get("extra", {}), message.calls[part["call"]]
        else:
            text, start = message.text[start : start + part["text"]], start + part["text"]
            if text.strip():
                yield part.get("extra", {}), text


def _matches(layout: list[Json], message: Assistant) -> bool:
    calls, length = sum("call" in p for p in layout), sum(p.get("text", 0) for p in layout)
    return calls == len(message.calls) and length == len(message.text)


def stored_layout(wire: str, layout: list[Json]) -> Json | None:
    """Reasoning that nothing follows is refused on replay, and a plain layout tells nothing."""
    while layout and "whole" in layout[-1]:
        layout = layout[:-1]
    return {wire: layout} if any("whole" in part or part.get("extra") for part in layout) else None
