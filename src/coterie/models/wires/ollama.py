"""Ollama's own API. Its /v1 can neither set the window nor stop it from cutting a long prompt."""

from typing import Any

import msgspec
from msgspec import Struct

from coterie.domain.entries import Assistant, Message, ToolCall, User
from coterie.models import quirks
from coterie.models.failures import read_error
from coterie.models.history import PDF
from coterie.models.provider import Attempt, Draft
from coterie.models.wires.common import (
    Json,
    as_text,
    base64_data,
    call_name,
    function_tools,
    parse_arguments,
)


def request(attempt: Attempt) -> Json:
    prompt = attempt.prompt
    names: dict[str, str] = {}
    system = [{"role": "system", "content": prompt.system}] if prompt.system else []
    body: Json = {
        "model": attempt.model,
        "stream": True,
        "messages": [*system, *(_message(message, names) for message in prompt.messages)],
        "options": {"num_ctx": attempt.window, "num_predict": attempt.max_output},
        # Either would drop the start of the conversation without a word.
        "truncate": False,
        "shift": False,
    }
    if prompt.tools:
        body["tools"] = function_tools(prompt.tools)
    if prompt.effort and quirks.NO_EFFORT not in attempt.quirks:
        body["think"] = "high" if prompt.effort == "max" else prompt.effort
    return body


def _message(message: Message, names: dict[str, str]) -> Json:
    """`names` gathers each call's tool, by which most templates label its result."""
    if isinstance(message, Assistant):
        names.update((call.id, call_name(call)) for call in message.calls)
        calls = [
            {
                "id": call.id,
                "function": {"name": names[call.id], "arguments": parse_arguments(call) or {}},
            }
            for call in message.calls
        ]
        said = {"content": message.text, "thinking": message.reasoning, "tool_calls": calls}
        return {"role": "assistant", **said}
    images = [base64_data(file) for file in message.files if file.media_type != PDF]
    sent: Json = {"role": "user", "content": message.text, "images": images}
    if isinstance(message, User):
        return sent
    call_id = message.call_id
    return sent | {"role": "tool", "tool_call_id": call_id, "tool_name": names.get(call_id, "")}


class _Function(Struct):
    name: str = ""
    arguments: Any = None


class _Call(Struct):
    function: _Function
    id: str = ""


class _Piece(Struct):
    content: str = ""
    thinking: str = ""
    tool_calls: list[_Call] | None = None


class _Line(Struct):
    message: _Piece | None = None
    done: bool = False
    done_reason: str = ""
    prompt_eval_count: int = 0
    eval_count: int = 0
    error: Any = None


_decode = msgspec.json.Decoder(_Line).decode


class OllamaReader:
    def __init__(self, draft: Draft) -> None:
        self.complete = False
        self._draft = draft

    def take(self, data: bytes) -> bool:
        line, draft = _decode(data), self._draft
        if line.error:
            raise read_error(line.error)
        if piece := line.message:
            draft.think(piece.thinking)
            draft.say(piece.content)
            draft.calls += [
                ToolCall(call.id, call.function.name, as_text(call.function.arguments) or "{}")
                for call in piece.tool_calls or ()
            ]
        if line.done:
            draft.input, draft.output = line.prompt_eval_count, line.eval_count
            draft.truncated, self.complete = line.done_reason == "length", True
        return line.done

    def take_whole(self, body: bytes) -> None:
        self.take(body)

    def finish(self) -> None:
        """Calls come whole, so nothing is left to do."""
