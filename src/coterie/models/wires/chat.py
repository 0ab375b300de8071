"""OpenAI Chat Completions, and the dialects of the servers that imitate it."""

from typing import Any

import msgspec
from msgspec import Struct

from coterie.domain.entries import Assistant, ToolCall, User
from coterie.domain.files import File
from coterie.models import quirks
from coterie.models.failures import read_error
from coterie.models.history import PDF
from coterie.models.provider import Attempt, Draft, Failure
from coterie.models.wires.common import (
    Json,
    arguments_text,
    as_text,
    cache_key,
    call_name,
    data_url,
    filtered,
    function_tools,
    is_json,
    native,
    wire_id,
)
from coterie.models.wires.think_tags import ThinkTags

_WIRE = "openai"
# Gemini's documented stand-in, for calls that another model made.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


def request(attempt: Attempt) -> Json:
    prompt, known = attempt.prompt, attempt.quirks
    body: Json = {"model": attempt.model, "stream": True, "messages": _messages(attempt)}
    cap = "max_completion_tokens" if quirks.COMPLETION_TOKENS in known else "max_tokens"
    body[cap] = attempt.max_output
    if prompt.tools:
        body["tools"] = function_tools(prompt.tools)
    if quirks.NO_STREAM_OPTIONS not in known:
        body["stream_options"] = {"include_usage": True}
    if prompt.effort and quirks.NO_EFFORT not in known:
        effort = "high" if prompt.effort == "max" else prompt.effort
        if quirks.OPENROUTER in known:
            body["reasoning"] = {"effort": effort}
        else:
            body["reasoning_effort"] = effort
    if quirks.NO_CACHE not in known:
        if quirks.CACHE_KEY in known and prompt.session:
            body["prompt_cache_key"] = cache_key(prompt.session)
        if quirks.OPENROUTER in known and "anthropic/" in attempt.model:
            body["cache_control"] = {"type": "ephemeral"}
    return body


def _messages(attempt: Attempt) -> list[Json]:
    prompt, known = attempt.prompt, attempt.quirks
    sent: list[Json] = [{"role": "system", "content": prompt.system}] if prompt.system else []
    short, padded = quirks.SHORT_IDS in known, quirks.NEEDS_REASONING in known
    history = prompt.messages
    files: list[File] = []
    for following, message in enumerate(history, 1):
        if isinstance(message, User):
            sent.append(_user(message))
        elif isinstance(message, Assistant):
            plain = not (message.calls or padded) and message.native is None
            sent.append(
                {"role": "assistant", "content": message.text}
                if plain
                else _assistant(message, known)
            )
        else:
            call_id = wire_id(message.call_id, short)
            sent.append({"role": "tool", "tool_call_id": call_id, "content": message.text})
            files += message.files
            # A tool message holds only text, so its files follow the last result.
            if files and (
                following == len(history) or isinstance(history[following], User | Assistant)
            ):
                sent.append(_user(User("[Files from the tool results above]", tuple(files))))
                files = []
    return _alternating(sent) if quirks.ALTERNATE in known else sent


def _alternating(messages: list[Json]) -> list[Json]:
    spaced: list[Json] = []
    for message in messages:
        if message["role"] == "user" and spaced and spaced[-1]["role"] in ("user", "tool"):
            spaced.append({"role": "assistant", "content": "Noted."})
        spaced.append(message)
    return spaced


def _user(message: User) -> Json:
    if not message.files:
        return {"role": "user", "content": message.text}
    parts = [
        {"type": "file", "file": {"filename": file.name, "file_data": data_url(file)}}
        if file.media_type == PDF
        else {"type": "image_url", "image_url": {"url": data_url(file)}}
        for file in message.files
    ]
    return {"role": "user", "content": [{"type": "text", "text": message.text}, *parts]}


def _assistant(message: Assistant, known: frozenset[str]) -> Json:
    own = native(message, _WIRE) or {}
    sent: Json = {"role": "assistant", "content": message.text}
    if quirks.NO_REASONING not in known:
        match own.get("reasoning_in"):
            case "content":
                thought = [{"type": "text", "text": message.reasoning}]
                said = [{"type": "text", "text": message.text}] if message.text else []
                sent["content"] = [{"type": "thinking", "thinking": thought}, *said]
            case str(field):
                sent[field] = message.reasoning
        sent |= own.get("fields", {})
    if quirks.NEEDS_REASONING in known and not sent.get("reasoning_content"):
        sent["reasoning_content"] = " "
    if not message.calls:
        return sent
    short = quirks.SHORT_IDS in known
    calls: list[Json] = [
        {
            "id": wire_id(call.id, short),
            "type": "function",
            "function": {"name": call_name(call), "arguments": arguments_text(call)},
        }
        for call in message.calls
    ]
    for call, extra in zip(calls, own.get("calls", ()), strict=False):
        if extra:
            call["extra_content"] = extra
    if quirks.NEEDS_SIGNATURE in known:
        calls[0].setdefault("extra_content", _UNSIGNED)
    sent["tool_calls"] = calls
    return sent


class _Function(Struct):
    name: str | None = None
    arguments: Any = None


class _CallPiece(Struct):
    index: int | None = None
    id: str | int | None = None
    function: _Function | None = None
    extra_content: Any = None


class _Piece(Struct):
    content: str | list[Any] | Json | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: Any = None
    reasoning_details: list[Json] | None = None
    tool_calls: list[_CallPiece] | None = None
    extra_content: Any = None


class _Choice(Struct):
    delta: _Piece | None = None
    message: _Piece | None = None
    finish_reason: str | None = None
    usage: Json | None = None  # Where Moonshot puts it.
    error: Any = None


class _Chunk(Struct):
    choices: list[_Choice] | None = None
    usage: Json | None = None
    x_groq: Json | None = None
    error: Any = None
    object: str | None = None


class _OpenCall(Struct):
    index: int | None
    arguments: list[str]
    id: str = ""
    name: str = ""
    extra: Any = None


_decode = msgspec.json.Decoder(_Chunk).decode


class ChatReader:
    def __init__(self, draft: Draft) -> None:
        self.complete = False
        self._draft = draft
        self._text = ThinkTags(draft)
        self._reason = ""
        self._calls: list[_OpenCall] = []
        self._reasoning_in: str | None = None
        self._details: list[Json] = []
        self._extra: Any = None

    def take(self, data: bytes) -> bool:
        if data == b"[DONE]":
            self.complete = True
            return True
        chunk = _decode(data)
        if usage := chunk.usage or (chunk.x_groq and chunk.x_groq.get("usage")):
            self._count(usage)
        if chunk.error or chunk.object == "error":
            raise read_error(msgspec.json.decode(data))
        if chunk.choices:
            choice = chunk.choices[0]
            if choice.usage:
                self._count(choice.usage)
            if choice.error:
                raise read_error(choice.error)
            if piece := choice.delta or choice.message:
                self._add(piece)
            if choice.finish_reason:
                self._reason, self.complete = choice.finish_reason, True
        return False

    def take_whole(self, body: bytes) -> None:
        self.take(body)
        self.complete = True

    def finish(self) -> None:
        draft, reason = self._draft, self._reason.lower()
        self._text.close()
        if reason in ("error", "abort", "insufficient_system_resource") or "malformed" in reason:
            raise Failure(f"the provider broke off the reply ({self._reason})")
        if reason.startswith("content_filter"):
            raise filtered(self._reason)
        draft.truncated = reason in ("length", "model_length", "max_tokens")
        draft.calls = [ToolCall(c.id, c.name, "".join(c.arguments) or "{}") for c in self._calls]
        fields = {"reasoning_details": self._details, "extra_content": self._extra}
        extras = [call.extra for call in self._calls]
        # Plain `reasoning` is wanted back only within a run of calls, and details replace it.
        spare = self._details or (self._reasoning_in == "reasoning" and not self._calls)
        own = {
            "reasoning_in": None if spare else self._reasoning_in,
            "fields": {name: value for name, value in fields.items() if value},
            "calls": extras if any(extras) else None,
        }
        if own := {name: value for name, value in own.items() if value}:
            draft.native = {_WIRE: own}

    def _add(self, piece: _Piece) -> None:
        draft = self._draft
        if piece.reasoning_content:
            self._think("reasoning_content", piece.reasoning_content)
        elif piece.reasoning and isinstance(piece.reasoning, str):
            self._think("reasoning", piece.reasoning)
        elif piece.reasoning_details:
            for detail in piece.reasoning_details:
                draft.think(detail.get("text") or detail.get("summary") or "")
        for detail in piece.reasoning_details or ():
            self._add_detail(detail)
        if isinstance(piece.content, list | dict):
            for part in piece.content if isinstance(piece.content, list) else [piece.content]:
                if isinstance(part, dict) and part.get("type") == "thinking":
                    self._think("content", _part_text(part.get("thinking")))
                else:
                    self._text.say(_part_text(part))
        elif text := piece.content or piece.refusal:
            self._text.say(text)
        for call in piece.tool_calls or ():
            self._add_call(call)
        self._extra = piece.extra_content or self._extra

    def _think(self, field: str, text: str) -> None:
        self._reasoning_in = field
        self._draft.think(text)

    def _add_detail(self, detail: Json) -> None:
        """OpenRouter streams a block in pieces, and its signature only fits the whole."""
        last = self._details[-1] if self._details else {}
        field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(
            detail.get("type", "")
        )
        same = all(last.get(key) == detail.get(key) for key in ("type", "index"))
        if field is None or not same or (last.get("signature") and detail.get(field)):
            self._details.append(detail)
            return
        text = (last.get(field) or "") + (detail.get(field) or "")
        last |= {key: value for key, value in detail.items() if value} | {field: text}

    def _add_call(self, piece: _CallPiece) -> None:
        function = piece.function or _Function()
        call_id, name = "" if piece.id is None else str(piece.id), function.name or ""
        arguments = as_text(function.arguments)
        call = self._continued(piece.index, call_id, name, arguments)
        if call is None:
            self._calls.append(call := _OpenCall(piece.index, []))
        call.id = call.id or call_id
        call.name += "" if name == call.name else name
        call.extra = piece.extra_content or call.extra
        if arguments:
            call.arguments.append(arguments)

    def _continued(
        self, index: int | None, call_id: str, name: str, arguments: str
    ) -> _OpenCall | None:
        """The call that a piece adds to. Indexes and ids may each be absent, or all the same."""
        candidates = [call for call in self._calls if index is None or call.index == index]
        if not candidates:
            return None
        call = next((c for c in reversed(candidates) if c.id == call_id != ""), candidates[-1])
        if not name or not call.name:
            return call
        if name != call.name and call.id and not (call_id or call.arguments or index is None):
            return call  # The rest of its name.
        if name != call.name or (call_id and call.id and call_id != call.id):
            return None
        # The same name again: either a server that repeats it, or a second call of one tool.
        starts = arguments.lstrip().startswith("{") or not (arguments or call_id)
        return None if starts and is_json("".join(call.arguments)) else call

    def _count(self, usage: Json) -> None:
        draft, details = self._draft, usage.get("prompt_tokens_details") or {}
        prompt = int(usage.get("prompt_tokens") or usage.get("input_tokens") or 0)
        cached = details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")
        draft.cache_read = int(cached or 0)
        draft.cache_write = int(details.get("cache_write_tokens") or 0)
        draft.input = max(0, prompt - draft.cache_read - draft.cache_write)
        # Gemini and xAI count reasoning only in the total.
        rest = int(usage.get("total_tokens") or 0) - prompt if prompt else 0
        written = usage.get("completion_tokens") or usage.get("output_tokens")
        draft.output = max(int(written or 0), rest)
        if isinstance(cost := usage.get("cost"), int | float):
            upstream = (usage.get("cost_details") or {}).get("upstream_inference_cost")
            draft.usd = cost + (upstream or 0 if usage.get("is_byok") else 0)


def _part_text(part: Any) -> str:
    if isinstance(part, list):
        return "".join(map(_part_text, part))
    return str((part.get("text") if isinstance(part, dict) else part) or "")
