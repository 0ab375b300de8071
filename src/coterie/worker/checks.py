"""Runs a task's check command."""

from coterie.domain.tools import Call, Output
from coterie.tools.shell.commands import run_sandboxed

CHECK_SECONDS = 600


async def run_check(call: Call, command: str) -> Output:
    """It runs code that the worker wrote, so in the sandbox."""
    finished = await run_sandboxed(call, command, CHECK_SECONDS)
    return Output(finished.report(), error=not finished.ok, outside=finished.outside)
