"""The provider named `demo`. It follows a script, and takes every fact from a tool's result."""

import asyncio
import json
import re

from coterie.app.demo import shop, survey
from coterie.app.demo.turn import Move, turn_in
from coterie.domain.entries import ToolCall
from coterie.domain.settings import Settings
from coterie.models.provider import Attempt, Draft

# Slow enough to watch.
_PAUSE_SECONDS = 0.2
_LINE_SECONDS = 0.02


class ScriptedModel:
    def __init__(self, settings: Settings) -> None:
        """A provider is built from the settings, of which a script needs none."""

    async def reply(self, attempt: Attempt, draft: Draft) -> None:
        move = _next_move(attempt)
        await asyncio.sleep(_PAUSE_SECONDS)
        for line in re.findall(r".*\n*", move.text):
            draft.say(line)
            await asyncio.sleep(_LINE_SECONDS)
        for number, (name, arguments) in enumerate(move.calls):
            call_id = f"demo_{len(attempt.prompt.messages)}_{number}"
            draft.calls.append(ToolCall(call_id, name, json.dumps(arguments)))
        draft.usd = 0


def _next_move(attempt: Attempt) -> Move:
    turn = turn_in(attempt.prompt)
    if script := shop.script_for(turn.request):
        return script(turn)
    if turn.request.startswith(survey.ERRAND):
        return survey.scout(turn)
    if {"delegate", "glob"} <= turn.tools:
        return survey.lead(turn)
    return Move(f"{survey.LABEL}\n\nMy part of the script is empty. Ask `lead` about the folder.")
