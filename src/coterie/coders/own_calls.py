"""A program's own tool call, dressed as one of ours so that the same runner judges and records it.

Running it means letting the program go ahead, and waiting for its report.
"""

import asyncio
import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import msgspec

from coterie.coders.link import Json
from coterie.domain.entries import Marker, ToolCall
from coterie.domain.execution import Journal
from coterie.domain.ids import derived_id
from coterie.domain.models import ToolSpec
from coterie.domain.tools import (
    Arguments,
    Call,
    Intent,
    Output,
    Returned,
    Risk,
    Seat,
    Tool,
    ToolError,
)
from coterie.tools.allowlist import permits
from coterie.tools.places import real
from coterie.tools.policy import judge

OWN = "own_"
_APPROVED = "Approved, and not run yet. Make exactly this call again now: it is allowed once."


@dataclass(frozen=True)
class Step:
    """`intent.tool` is our name for it. Its preview must show all that an approval covers."""

    name: str
    arguments: Json
    intent: Intent
    outside: bool = False  # Its result taints.

    def identity(self, seat: Seat) -> str:
        what = (seat.task.id, self.name, repr(self.intent))
        return derived_id("step", msgspec.json.encode(what).decode())


def on_files(seat: Seat, tool: str, risk: Risk, paths: Iterable[str], detail: str = "") -> Intent:
    found = tuple(real(seat.workspace / os.path.expanduser(p.replace("\0", ""))) for p in paths)
    preview = f"{tool} {' '.join(map(str, found))}\n{detail}".strip()
    return Intent(tool=tool, risk=risk, paths=found, preview=preview)


def on_shell(command: str, unsandboxed: bool) -> Intent:
    return Intent(
        tool="shell", risk=Risk.COMMAND, command=command, unsandboxed=unsandboxed, preview=command
    )


def _future() -> asyncio.Future[Output]:
    return asyncio.get_running_loop().create_future()


@dataclass
class OwnCall:
    step: Step
    journal: Journal
    judged: bool  # False if the program began without asking, inside its sandbox.
    allowed: asyncio.Event = field(default_factory=asyncio.Event)
    report: asyncio.Future[Output] = field(default_factory=_future)

    def tool(self) -> Tool:
        return Tool(_spec(self.step.name), self.step.intent.risk, self._run, self._intent)

    def _intent(self, call: Call, arguments: Arguments) -> Intent:
        intent = self.step.intent
        passed = Intent(tool=intent.tool, risk=Risk.NONE)
        if not self.judged:
            return passed
        seat = call.seat
        offered = "core" in seat.toolsets and permits(seat.task.spec.subagent, intent.tool)
        if intent.risk is not Risk.NONE and not offered:
            raise ToolError(f"Denied: your tools do not include {intent.tool}.")
        granted = self._granted(call)
        return passed if granted.approved and judge(intent, granted) is None else intent

    async def _run(self, call: Call, arguments: Arguments) -> Returned:
        if self._granted(call).approved:
            self.journal.record(Marker(self.step.identity(call.seat), ""))
            await self.journal.sync()
        self.allowed.set()
        return await self.report

    def _granted(self, call: Call) -> Call:
        rules = self.journal.transcript.markers.get(self.step.identity(call.seat))
        return replace(call, approved=frozenset(msgspec.json.decode(rules or "[]")))


def stand_in(stored: ToolCall, journal: Journal) -> Tool:
    """For a call whose process is gone. An approval of it passes to the same call, made again."""

    async def run(call: Call, arguments: Arguments) -> Returned:
        if not call.approved:
            return Output("Interrupted before it gave a result. Make it again if needed.", True)
        identity = stored.id.split("_", 2)[2]
        journal.record(Marker(identity, msgspec.json.encode(sorted(call.approved)).decode()))
        return f"{_APPROVED}\n{stored.name} {stored.arguments[:2000]}"

    intent = Intent(tool=stored.name, risk=Risk.NONE)
    return Tool(_spec(stored.name), Risk.NONE, run, lambda call, arguments: intent, pure=True)


def _spec(name: str) -> ToolSpec:
    return ToolSpec(name, "", {})
