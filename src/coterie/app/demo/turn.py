"""What a script sees, and what it does next. It keeps no state, so it survives a restart."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from coterie.domain.entries import Assistant, ToolResult, User
from coterie.domain.models import Prompt


@dataclass(frozen=True)
class Called:
    arguments: Mapping[str, Any]
    result: str
    failed: bool


@dataclass(frozen=True)
class Turn:
    request: str
    tools: frozenset[str]
    steps: Sequence[Sequence[Called]]  # The calls of each reply since the request.


@dataclass(frozen=True)
class Move:
    text: str = ""
    calls: Sequence[tuple[str, Mapping[str, Any]]] = ()


def turn_in(prompt: Prompt) -> Turn:
    request = ""
    steps: list[list[Called]] = []
    arguments: dict[str, str] = {}
    for message in prompt.messages:
        match message:
            case User(origin="brief"):
                request, steps = message.text, []
            case Assistant(calls=calls) if calls:
                arguments = {call.id: call.arguments for call in calls}
                steps.append([])
            case ToolResult() if steps:
                given = json.loads(arguments[message.call_id])
                steps[-1].append(Called(given, message.text, message.error))
    return Turn(request, frozenset(tool.name for tool in prompt.tools), steps)
