"""Runs a task's check command."""

from coterie.domain.tools import Call, Seat
from coterie.tools.shell.commands import run_sandboxed

CHECK_SECONDS = 600


async def run_check(seat: Seat, command: str) -> str | None:
    """The command's output if it failed. It runs code that the worker wrote, so in the sandbox."""
    finished = await run_sandboxed(Call(seat, f"{seat.task.id}/check"), command, CHECK_SECONDS)
    return None if finished.ok else finished.report()
