"""Anthropic Messages."""

from collections.abc import Sequence

import msgspec

from coterie.domain.entries import Assistant, Message, ToolCall, ToolResult, User
from coterie.models import quirks
from coterie.models.failures import read_error
from coterie.models.history import PDF
from coterie.models.provider import Attempt, Draft
from coterie.models.wires.common import (
    Json,
    as_text,
    base64_data,
    call_name,
    filtered,
    native,
    parse_arguments,
    stored_layout,
    weave,
    wire_id,
)

_WIRE = "anthropic"
_CACHE = {"type": "ephemeral"}
_BUDGETS = {"low": 2048, "medium": 8192, "high": 16_384, "max": 28_000}
_LEAST_BUDGET = 1024


def request(attempt: Attempt) -> Json:
    prompt = attempt.prompt
    turns = _turns(prompt.messages)
    body: Json = {"model": attempt.model, "stream": True, "max_tokens": attempt.max_output}
    if prompt.tools:
        body["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in prompt.tools
        ]
    if prompt.system.strip():
        body["system"] = [{"type": "text", "text": prompt.system}]
    body["messages"] = turns
    if quirks.NO_CACHE not in attempt.quirks:
        # The prefix that sessions share, this request's end, and the previous request's end:
        # the cache is searched only 20 blocks back, which one wide fan-out passes.
        ends = [turn["content"] for turn in turns[-3:] if turn["role"] == "user"]
        for blocks in filter(None, (body.get("system") or body.get("tools"), *ends)):
            blocks[-1]["cache_control"] = _CACHE
    return body | _thinking(attempt)


def _thinking(attempt: Attempt) -> Json:
    effort, known = attempt.prompt.effort, attempt.quirks
    if not effort or quirks.NO_EFFORT in known:
        return {}
    if quirks.THINKING_BUDGET not in known:
        effort = "high" if effort == "max" and quirks.NO_MAX_EFFORT in known else effort
        thinking = {"type": "adaptive", "display": "summarized"}
        return {"thinking": thinking, "output_config": {"effort": effort}}
    budget = min(_BUDGETS[effort], attempt.max_output * 3 // 4)
    if budget < _LEAST_BUDGET or _began_without_thinking(attempt.prompt.messages):
        return {}
    return {"thinking": {"type": "enabled", "budget_tokens": budget}}


def _began_without_thinking(messages: Sequence[Message]) -> bool:
    """Budgeted thinking cannot be switched on in the middle of a run of calls."""
    first = None
    for message in reversed(messages):
        if isinstance(message, Assistant):
            if not message.calls:
                break
            first = message
    return first is not None and not native(first, _WIRE)


def _turns(messages: Sequence[Message]) -> list[Json]:
    turns: list[Json] = []
    for message in messages:
        if isinstance(message, User):
            role, blocks = "user", _content(message)
        elif isinstance(message, Assistant):
            role, blocks = "assistant", [_block(*part) for part in weave(message, _WIRE)]
        else:
            result: Json = {"type": "tool_result", "tool_use_id": wire_id(message.call_id)}
            result["content"] = _content(message) if message.files else message.text
            if message.error:
                result["is_error"] = True
            role, blocks = "user", [result]
        if turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        else:
            turns.append({"role": role, "content": blocks})
    return turns


def _content(message: User | ToolResult) -> list[Json]:
    blocks: list[Json] = [{"type": "text", "text": message.text}]
    for file in message.files:
        source = {"type": "base64", "media_type": file.media_type, "data": base64_data(file)}
        blocks.append({"type": "document" if file.media_type == PDF else "image", "source": source})
    return blocks


def _block(fields: Json, part: str | ToolCall | None) -> Json:
    if part is None:
        return fields
    if isinstance(part, str):
        return {"type": "text", "text": part}
    arguments = parse_arguments(part) or {}
    return {"type": "tool_use", "id": wire_id(part.id), "name": call_name(part), "input": arguments}


class MessagesReader:
    def __init__(self, draft: Draft) -> None:
        self.complete = False
        self._draft = draft
        self._reason = ""
        self._blocks: dict[int, tuple[Json, list[str]]] = {}

    def take(self, data: bytes) -> bool:
        if data == b"[DONE]":
            self.complete = True
            return True
        event = msgspec.json.decode(data)
        match event.get("type"):
            case "content_block_delta":
                self._add(event.get("index", 0), event["delta"])
            case "content_block_start":
                self._start(event.get("index", len(self._blocks)), event["content_block"])
            case "message_start":
                # Its output count is a placeholder, which would hide a broken stream's real use.
                self._count((event["message"].get("usage") or {}) | {"output_tokens": 0})
            case "message_delta":
                self._count(event.get("usage") or {})
                self._reason = event["delta"].get("stop_reason") or self._reason
                self.complete = bool(self._reason)
            case "message_stop":
                self.complete = True
                return True
            case _ if event.get("error"):
                raise read_error(event)
        return False

    def take_whole(self, body: bytes) -> None:
        message = msgspec.json.decode(body)
        if message.get("error"):
            raise read_error(message)
        self._count(message.get("usage") or {})
        for index, block in enumerate(message["content"]):
            self._start(index, block)
        self._reason, self.complete = message.get("stop_reason") or "", True

    def finish(self) -> None:
        draft = self._draft
        if self._reason == "refusal":
            raise filtered("refusal")
        draft.truncated = self._reason in ("max_tokens", "model_context_window_exceeded")
        layout: list[Json] = []
        for block, pieces in self._blocks.values():
            text = "".join(pieces)
            match block["type"]:
                case "text":
                    layout.append({"text": len(text)})
                case "thinking":
                    signature = block.get("signature") or ""
                    whole = {"type": "thinking", "thinking": text, "signature": signature}
                    layout.append({"whole": whole})
                case "redacted_thinking":
                    layout.append({"whole": block})
                case "tool_use":
                    layout.append({"call": len(draft.calls)})
                    arguments = text or as_text(block.get("input") or {})
                    draft.calls.append(ToolCall(block.get("id") or "", block["name"], arguments))
        draft.native = stored_layout(_WIRE, layout)

    def _start(self, index: int, block: Json) -> None:
        self._blocks[index] = (block, [])
        if block["type"] in ("text", "thinking"):
            self._add(index, block)

    def _add(self, index: int, delta: Json) -> None:
        if index not in self._blocks:  # A loose server may not announce a block.
            self._blocks[index] = ({"type": delta["type"].removesuffix("_delta")}, [])
        block, pieces = self._blocks[index]
        if text := delta.get("text"):
            self._draft.say(text)
        elif text := delta.get("thinking"):
            self._draft.think(text)
        elif delta["type"] == "signature_delta":
            block["signature"] = (block.get("signature") or "") + delta["signature"]
        pieces.append(text or delta.get("partial_json") or "")

    def _count(self, usage: Json) -> None:
        draft = self._draft
        draft.input = int(usage.get("input_tokens") or draft.input)
        draft.output = int(usage.get("output_tokens") or draft.output)
        draft.cache_read = int(usage.get("cache_read_input_tokens") or draft.cache_read)
        draft.cache_write = int(usage.get("cache_creation_input_tokens") or draft.cache_write)
