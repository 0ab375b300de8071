"""Progress in words."""

import contextlib
import re

import msgspec

from coterie.cli.output import one_line
from coterie.domain.terminal import Standing

# The arguments may be cut off, so the closing quote is optional.
_FIRST_TEXT = re.compile(r':\s*"((?:[^"\\]|\\u[0-9a-fA-F]{4}|\\[^u])*)')
# These open a task, which is shown instead.
_SHOWN_AS_TASKS = ("delegate", "ask")


def call_lines(calls: tuple[tuple[str, str], ...]) -> list[str]:
    """Each tool with its first text argument, which is its path, command, URL or query."""
    lines = []
    for name, arguments in calls:
        if found := _FIRST_TEXT.search(arguments):
            with contextlib.suppress(msgspec.DecodeError):
                arguments = msgspec.json.decode(f'"{found[1]}"')
        if name not in _SHOWN_AS_TASKS:
            lines.append(one_line(f"{name} {arguments}", 100))
    return lines


def state(status: str, waiting_on: str | None, detail: str) -> str:
    text = f"waiting on {waiting_on}" if waiting_on else status
    return f"{text} ({detail})" if detail else text


def state_of(task: Standing) -> str:
    return state(task.status, task.waiting_on, task.detail or task.error)


class Names:
    """Tells sub-agents of one kind apart, as `explore 1` and `explore 2`."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        self._counts: dict[str, int] = {}

    def of(self, task: Standing) -> str:
        if task.answers:
            return task.assignee
        if task.id not in self._names:
            count = self._counts[task.assignee] = self._counts.get(task.assignee, 0) + 1
            self._names[task.id] = f"{task.assignee} {count}"
        return self._names[task.id]
