"""OpenAI Responses, with nothing stored at the provider."""

from typing import Any

import msgspec

from coterie.domain.entries import Assistant, ToolCall, ToolResult, User
from coterie.models import quirks
from coterie.models.failures import read_error
from coterie.models.history import PDF
from coterie.models.provider import Attempt, Draft
from coterie.models.wires.common import (
    Json,
    arguments_text,
    as_text,
    cache_key,
    call_name,
    data_url,
    filtered,
    stored_layout,
    weave,
    wire_id,
)

_WIRE = "responses"
_LEAST_OUTPUT = 16


def request(attempt: Attempt) -> Json:
    prompt, known = attempt.prompt, attempt.quirks
    items: list[Json] = []
    for message in prompt.messages:
        if isinstance(message, User):
            items.append({"role": "user", "content": _content(message)})
        elif isinstance(message, Assistant):
            items += [_item(*part) for part in weave(message, _WIRE)]
        else:
            call_id, output = wire_id(message.call_id), _content(message)
            items.append({"type": "function_call_output", "call_id": call_id, "output": output})
    body: Json = {"model": attempt.model, "stream": True, "store": False, "input": items}
    body["max_output_tokens"] = max(attempt.max_output, _LEAST_OUTPUT)
    if prompt.system:
        body["instructions"] = prompt.system
    if prompt.tools:
        # Strict is the default here, and would make every optional argument required.
        body["tools"] = [
            {"type": "function", "strict": False, **msgspec.structs.asdict(tool)}
            for tool in prompt.tools
        ]
    if quirks.NO_ENCRYPTED not in known:
        body["include"] = ["reasoning.encrypted_content"]
    if prompt.effort and quirks.NO_EFFORT not in known:
        capped = prompt.effort == "max" and quirks.NO_MAX_EFFORT in known
        body["reasoning"] = {"effort": "high" if capped else prompt.effort}
        if quirks.NO_SUMMARY not in known:
            body["reasoning"]["summary"] = "auto"
    if prompt.session and quirks.NO_CACHE not in known:
        body["prompt_cache_key"] = cache_key(prompt.session)
    return body


def _content(message: User | ToolResult) -> str | list[Json]:
    if not message.files:
        return message.text
    files = [
        {"type": "input_file", "filename": file.name, "file_data": data_url(file)}
        if file.media_type == PDF
        else {"type": "input_image", "image_url": data_url(file), "detail": "auto"}
        for file in message.files
    ]
    return [{"type": "input_text", "text": message.text}, *files]


def _item(fields: Json, part: str | ToolCall | None) -> Json:
    if part is None:
        return fields
    if isinstance(part, str):
        message = {"type": "message", "role": "assistant", **fields}
        if "id" not in fields:  # Strict servers take output parts only with an id and a status.
            return message | {"content": part}
        content = [{"type": "output_text", "text": part, "annotations": []}]
        return message | {"content": content, "status": "completed"}
    return {
        "type": "function_call",
        "call_id": wire_id(part.id),
        "name": call_name(part),
        "arguments": arguments_text(part),
        **fields,
    }


class _Event(msgspec.Struct):
    type: str = ""
    delta: Any = None
    item: Json | None = None
    response: msgspec.Raw = msgspec.Raw()  # It echoes the prompt and tools, so is read only once.
    error: Any = None


class _Response(msgspec.Struct):
    status: str | None = None
    output: list[Json] | None = None
    usage: Json | None = None
    error: Any = None
    incomplete_details: Json | None = None


_decode_event = msgspec.json.Decoder(_Event).decode
_decode_response = msgspec.json.Decoder(_Response).decode


class ResponsesReader:
    def __init__(self, draft: Draft) -> None:
        self.complete = False
        self._draft = draft
        self._items: list[Json] = []

    def take(self, data: bytes) -> bool:
        if data == b"[DONE]":
            self.complete = True
            return True
        event = _decode_event(data)
        if event.error or event.type == "error":
            raise read_error(msgspec.json.decode(data))
        match event.type:
            case "response.output_text.delta" | "response.refusal.delta":
                self._draft.say(event.delta)
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self._draft.think(event.delta)
            case "response.reasoning_summary_part.added" if self._draft.reasoning:
                self._draft.think("\n\n")
            case "response.output_item.done" if event.item:
                self._items.append(event.item)
            case "response.completed" | "response.incomplete" | "response.failed":
                self.take_whole(bytes(event.response))
        return self.complete

    def take_whole(self, body: bytes) -> None:
        response, draft = _decode_response(body), self._draft
        if usage := response.usage:
            details = usage.get("input_tokens_details") or {}
            draft.cache_read = int(details.get("cached_tokens") or 0)
            draft.cache_write = int(details.get("cache_write_tokens") or 0)
            cached = draft.cache_read + draft.cache_write
            draft.input = max(0, int(usage.get("input_tokens") or 0) - cached)
            draft.output = int(usage.get("output_tokens") or 0)
        if response.error or response.status in ("failed", "cancelled"):
            raise read_error(response.error or f"the response {response.status}")
        if (response.incomplete_details or {}).get("reason") == "content_filter":
            raise filtered("content_filter")
        draft.truncated = response.status == "incomplete"
        if len(response.output or ()) >= len(self._items):
            self._items = response.output or []
        self.complete = True

    def finish(self) -> None:
        draft, streamed = self._draft, bool(self._draft.text)
        reasoning = [item for item in self._items if item.get("type") == "reasoning"]
        # An item's id binds it to the reasoning before it, and means nothing without that.
        bound = bool(reasoning) and all(item.get("encrypted_content") for item in reasoning)
        layout: list[Json] = []
        for item in self._items:
            kept = ("id", "phase") if bound else ("phase",)
            extra = {key: item[key] for key in kept if item.get(key)}
            match item.get("type"):
                case "reasoning" if item.get("encrypted_content") or item.get("content"):
                    whole = {k: v for k, v in item.items() if k != "status" and v is not None}
                    layout.append({"whole": whole})
                case "message":
                    parts = item.get("content") or ()
                    text = "".join(p.get("text") or p.get("refusal") or "" for p in parts)
                    if not streamed:
                        draft.say(text)
                    layout.append({"text": len(text), "extra": extra})
                case "function_call":
                    layout.append({"call": len(draft.calls), "extra": extra})
                    arguments = as_text(item.get("arguments")) or "{}"
                    call_id, name = item.get("call_id") or "", item.get("name") or ""
                    draft.calls.append(ToolCall(call_id, name, arguments))
        draft.native = stored_layout(_WIRE, layout)
