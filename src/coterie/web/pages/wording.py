"""The words and marks that pages use for members, states and steps."""

import difflib
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
from msgspec import Struct

from coterie.domain.settings import AgentSettings, Config
from coterie.domain.tasks import (
    OWNER,
    PEER,
    PERSON,
    Ending,
    Reason,
    Status,
    Task,
    is_peer,
    is_person,
)
from coterie.domain.threads import RUNTIME
from coterie.queries.steps import Step
from coterie.queries.tasks import TaskView

_HUES = 8
_COMPARED_LINES = 2000
_WAITS = {
    Reason.CHILDREN: "Waiting on teammates",
    Reason.DEPENDENCY: "Waiting on a card",
    Reason.QUOTA: "Waiting on a quota",
    Reason.BUDGET: "Over budget",
    Reason.PEER: "Waiting on a peer",
}


class Member(Struct, frozen=True):
    name: str
    look: str  # `person`, `runtime` or a hue's class.


class State(Struct, frozen=True):
    label: str
    icon: str
    tone: str


def member(agents: Mapping[str, AgentSettings], who: str) -> Member:
    if is_person(who):
        return Member("You" if who == OWNER else who.removeprefix(PERSON), "person")
    if who == RUNTIME:
        return Member("Coterie", "runtime")
    # Teammates take the hues in strides, so that a small team has no two alike.
    place = list(agents).index(who) * 3 + 6 if who in agents else zlib.crc32(who.encode())
    name = f"{who.removeprefix(PEER)} (remote)" if is_peer(who) else who
    return Member((who in agents and agents[who].display_name) or name, f"hue-{place % _HUES}")


def assignees(config: Config, agents: Iterable[str], *others: str) -> list[tuple[str, str]]:
    """Options for a form: the agents and the peers, each with the name that it is shown by."""
    everyone = dict.fromkeys([*agents, *(PEER + peer for peer in config.a2a.peers), *others])
    return [(who, member(config.agents, who).name) for who in everyone]


def state(status: Status, waiting_on: Reason | None = None, ending: Ending | None = None) -> State:
    if waiting_on is Reason.PERSON:
        return State("Needs you", "person", "needs")
    if ending is Ending.BLOCKED:
        return State("Blocked", "failed", "failed")
    label = "Stopped" if status is Status.CANCELLED else status.capitalize()
    return State(_WAITS[waiting_on] if waiting_on else label, status, status)


def tally(tasks: Iterable[TaskView]) -> list[tuple[State, int]]:
    return Counter(state(task.status, task.waiting_on, task.ending) for task in tasks).most_common()


def platform(kind: str) -> str:
    return "WhatsApp" if kind == "whatsappagent" else kind.capitalize()


def spans(task: TaskView, until: float) -> list[tuple[str, float, float]]:
    """Its line in a timeline: all of its life, and over that each run."""
    runs = [("run", run.started_at, run.ended_at or until) for run in task.runs]
    return [("life", task.created_at, until), *runs]


def listing(step: Step) -> tuple[str, str]:
    """What a call was given, and the language to show it in."""
    match step.tool, step.arguments:
        case "edit_file", {"old": str(old), "new": str(new)}:
            return _diff(old.splitlines(), new.splitlines()), "diff"
        case "write_file", {"content": str(content), "path": str(path)}:
            return content, path
        case "shell", {"command": str(command)}:
            return command, "bash"
    return as_json(step.arguments), "json"


def as_json(value: Any) -> str:
    return msgspec.json.format(msgspec.json.encode(value)).decode()


def approval_parts(task: Task) -> tuple[str, str]:
    """What is said about the call, and the call itself, which no Markdown may reinterpret."""
    preview = task.spec.approval.preview if task.spec.approval else ""
    before, _, after = task.brief.partition(f"`\n{preview}\n`")
    return f"{before.rstrip('`')}{after.lstrip('`')}".strip(), preview


def _diff(old: list[str], new: list[str]) -> str:
    if max(len(old), len(new)) > _COMPARED_LINES:
        return "\n".join([*(f"-{line}" for line in old), *(f"+{line}" for line in new)])
    # Without the header, whose line numbers would be those of the excerpt and not of the file.
    return "\n".join(list(difflib.unified_diff(old, new, n=_COMPARED_LINES, lineterm=""))[3:])
