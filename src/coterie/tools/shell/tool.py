"""The `shell` tool."""

from coterie.domain.approvals import Approval
from coterie.domain.tools import Call, Intent, Output, Returned, Risk, ToolError
from coterie.tools.define import tool
from coterie.tools.sandbox.wrapping import sandbox_problem
from coterie.tools.shell.commands import DEFAULT_SECONDS, run_sandboxed, run_unsandboxed

MAX_SECONDS = 3_600
MAX_COMMAND_BYTES = 120_000  # Linux takes 128 KiB in one argument.


def _running(call: Call, command: str, timeout: float, unsandboxed: bool) -> Intent:
    if not command.strip() or "\0" in command:
        raise ToolError("The command is empty or holds a null character.")
    if len(command.encode(errors="replace")) > MAX_COMMAND_BYTES:
        raise ToolError("The command is over 120 KB. Put it in a file with write_file.")
    if not 0 < timeout <= MAX_SECONDS:
        raise ToolError(f"timeout is in seconds, up to {MAX_SECONDS}.")
    outside = unsandboxed or sandbox_problem() is not None
    return Intent(
        tool="shell", risk=Risk.COMMAND, command=command, unsandboxed=outside, preview=command
    )


@tool(Risk.COMMAND, _running)
async def shell(
    call: Call, command: str, timeout: float = DEFAULT_SECONDS, unsandboxed: bool = False
) -> Returned:
    """Run bash in the workspace, sandboxed. Background jobs end with it. timeout is in seconds
    (default 120). unsandboxed needs approval.
    """
    if _running(call, command, timeout, unsandboxed).unsandboxed:
        finished = await run_unsandboxed(call.seat, command, timeout)
    else:
        finished = await run_sandboxed(call, command, timeout)
    if not finished.new_hosts:
        return Output(finished.report(), error=not finished.ok, outside=finished.outside)
    return Approval(
        rules=tuple(f"host:{host}" for host in finished.new_hosts),
        reason=(
            f"The command tried to reach {', '.join(finished.new_hosts)}, which is not in "
            "network.allow_hosts. If you allow it, the whole command will be run again."
        ),
        preview=command,
        person_only=call.tainted or finished.outside,
        output=finished.report(),
        outside=finished.outside,
    )
