"""A task's transcript as people read it: what was said, and each call with its result."""

import re
from typing import Any

import msgspec
from msgspec import Struct

from coterie.domain.entries import Asked, Assistant, Ended, Summary, ToolCall, ToolResult, User
from coterie.domain.nesting import decode_json
from coterie.domain.tasks import Task, headline
from coterie.store.database import Reader
from coterie.tasks.sessions import entries_of

_GIST = ("path", "command", "pattern", "url", "query", "title", "question", "task")


class Words(Struct, frozen=True):
    kind: str  # `reply`, `reasoning`, `summary`, `ended`, or the origin of what the agent was told.
    text: str


class Step(Struct):
    tool: str
    arguments: dict[str, Any]
    result: ToolResult | None = None
    child: str | None = None  # The task that it opened.


def transcript(db: Reader, task: Task) -> list[Words | Step]:
    lines: list[Words | Step] = []
    steps: dict[str, Step] = {}
    for _, entry in entries_of(db, task):
        match entry:
            case User():
                lines.append(Words(entry.origin, entry.text))
            case Assistant():
                said = (("reasoning", entry.reasoning), ("reply", entry.text))
                lines += (Words(kind, text) for kind, text in said if text.strip())
                for call in entry.calls:
                    steps[call.id] = Step(call.name, arguments_of(call))
                    lines.append(steps[call.id])
            case ToolResult() if entry.call_id in steps:
                steps[entry.call_id].result = entry
            case Asked(approval=None) if entry.call_id in steps:
                steps[entry.call_id].child = entry.task_id
            case Summary():
                lines.append(Words("summary", entry.text))
            case Ended():
                lines.append(Words("ended", entry.why))
    return lines


def gist_of(given: dict[str, Any]) -> str:
    """The argument that says most about a call."""
    text = next((v for v in (*map(given.get, _GIST), *given.values()) if isinstance(v, str)), "")
    agent = given.get("agent") or given.get("assignee")
    return headline(f"{agent}: {text}" if agent and agent != text else text)


def without_status(report: str) -> str:
    """A failed task's report opens with a tag that is meant for models."""
    return re.sub(r"^\[\w+: \w+\] ", "", report)


def arguments_of(call: ToolCall) -> dict[str, Any]:
    try:
        return decode_json(call.arguments or "{}", dict[str, Any])
    except msgspec.DecodeError:
        return {"arguments": call.arguments}
