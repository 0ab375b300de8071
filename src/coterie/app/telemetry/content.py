"""Prompts and replies in the form of the GenAI conventions, for `telemetry.trace_content`."""

from collections.abc import Callable
from itertools import takewhile

from coterie.domain.entries import Assistant, Message, ToolResult
from coterie.domain.models import Prompt
from coterie.domain.settings import Secrets
from coterie.domain.spans import Attributes
from coterie.store.database import to_json

MAX_CHARACTERS = 8000


def shown(text: str, secrets: Secrets) -> str:
    """Redacted before it is cut, or half a key could survive."""
    return secrets.redact(text)[:MAX_CHARACTERS]


def finish_reason(reply: Assistant) -> str:
    return "length" if reply.truncated else "tool_call" if reply.calls else "stop"


def exchange(prompt: Prompt, reply: Assistant | None, secrets: Secrets) -> Attributes:
    """Only what is new since the model last spoke: earlier spans have the rest."""

    def show(text: str) -> str:
        return shown(text, secrets)

    new = [*takewhile(lambda m: not isinstance(m, Assistant), reversed(prompt.messages))][::-1]
    found: Attributes = {
        "gen_ai.system_instructions": to_json([{"type": "text", "content": show(prompt.system)}]),
        "gen_ai.input.messages": to_json([_message(message, show) for message in new]),
    }
    if reply:
        output = _message(reply, show) | {"finish_reason": finish_reason(reply)}
        found["gen_ai.output.messages"] = to_json([output])
    return found


def _message(message: Message, show: Callable[[str], str]) -> dict[str, object]:
    text = show(message.text)
    if isinstance(message, ToolResult):
        result = {"type": "tool_call_response", "id": message.call_id, "response": text}
        return {"role": "tool", "parts": [result]}
    parts = [{"type": "text", "content": text}] if text else []
    if not isinstance(message, Assistant):
        return {"role": "user", "parts": parts}
    parts += [
        {"type": "tool_call", "id": call.id, "name": call.name, "arguments": show(call.arguments)}
        for call in message.calls
    ]
    return {"role": "assistant", "parts": parts}
