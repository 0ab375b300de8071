"""What the scripted model says, and what a correct product therefore answers.

A prompt holds one order, such as `[[read 10 3fa9c1]]`. The model decides from the request alone,
and builds its answer from the tool results and history in it, so a product that skips work
answers wrongly.
"""

import hashlib
import re
import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

Kind = Literal["say", "slow", "read", "fan", "part", "crash", "held", "ask"]
Call = tuple[str, dict[str, Any]]

FILES = 10
SLOW_SECONDS = 1.0
ORDER = re.compile(r"\[\[(\w+) (\d+) (\w+)\]\]")
FACT = re.compile(r"fact-[0-9a-f]{6}")


@dataclass(frozen=True)
class Dialect:
    """A product's own names for the two tools that the workloads use."""

    read: Callable[[str], Call]
    delegate: Callable[[str], Call]


def read_file(path: str) -> Call:
    return "read_file", {"path": path}


DIALECTS = {
    "coterie": Dialect(read_file, lambda task: ("delegate", {"task": task, "agent": "explore"})),
    "openai-agents": Dialect(read_file, lambda task: ("explore", {"input": task})),
    "deepagents": Dialect(
        lambda path: ("read_file", {"file_path": f"/{path}"}),
        lambda task: ("task", {"description": task, "subagent_type": "general-purpose"}),
    ),
    "nanobot": Dialect(
        read_file, lambda task: ("subagent", {"action": "create", "task": task, "wait": True})
    ),
}


@dataclass(frozen=True)
class Order:
    """
    say, slow: answer at once, or after SLOW_SECONDS.
    read: read `count` files, one a step.
    fan: send `count` sub-agents at once, each with a `part`.
    crash: send one sub-agent to read `count` files; the model can hold its last step (`held`).
    ask: put a question to the person, which leaves the task waiting.
    """

    kind: Kind
    count: int = 0
    nonce: str = field(default_factory=lambda: secrets.token_hex(6))

    def __str__(self) -> str:
        return f"[[{self.kind} {self.count} {self.nonce}]]"

    def expected(self, previous: Order | None = None) -> str:
        return answer(self, previous, map(fact, range(self.count)))


def fact(index: int) -> str:
    return f"fact-{hashlib.sha256(bytes([index])).hexdigest()[:6]}"


def file_name(index: int) -> str:
    return f"note{index}.txt"


def write_files(workspace: Path) -> None:
    for index in range(FILES):
        filler = "".join(f"Line {line} of an ordinary small text file.\n" for line in range(25))
        (workspace / file_name(index)).write_text(f"{fact(index)}\n{filler}")


def answer(order: Order, previous: Order | None, facts: Iterable[str]) -> str:
    after = previous.nonce if previous else "nothing"
    return " ".join(["Done", order.nonce, "after", after, *sorted(facts), "end"])


@dataclass
class Progress:
    order: Order | None = None
    previous: Order | None = None
    results: list[str] = field(default_factory=list)


def progress(newest_first: Iterable[dict[str, Any]]) -> Progress:
    """Reads back only as far as the order before this one, so a long history costs little."""
    found = Progress()
    for message in newest_first:
        text = str(message.get("content"))
        if message["role"] == "tool" and not found.order:
            found.results.append(text)
        elif message["role"] == "user" and (match := ORDER.search(text)):
            order = Order(match[1], int(match[2]), match[3])
            if found.order:
                found.previous = order
                break
            found.order = order
    return found


def reply(dialect: Dialect, found: Progress) -> str | list[Call]:
    step = len(found.results)
    match order := found.order:
        case None:
            return "Nothing to do."
        case Order("part", index):
            return fact(index)
        case Order("read" | "held", count) if step < count:
            return [dialect.read(file_name(step))]
        case Order("fan", count, nonce) if not step:
            return [dialect.delegate(str(Order("part", index, nonce))) for index in range(count)]
        case Order("crash", count, nonce) if not step:
            return [dialect.delegate(str(Order("held", count, nonce)))]
        case Order("ask") if not step:
            return [("ask", {"question": f"Go on with {order.nonce}?"})]
    return answer(order, found.previous, FACT.findall(" ".join(found.results)))
