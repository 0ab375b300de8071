"""Work that may hang or crash on what it is given runs in a process of its own."""

import asyncio
import os
import sys
from subprocess import PIPE, CompletedProcess


async def run_module(module: str, *arguments: str, given: bytes) -> CompletedProcess[bytes]:
    """The module sets its own alarm, which ends it even if this process was killed."""
    # -P: the current folder may be a workspace, whose files must not shadow our modules.
    command = [sys.executable, "-P", "-m", module, *arguments]
    environment = {name: os.environ[name] for name in ("HOME", "PYTHONPATH") if name in os.environ}
    process = await asyncio.create_subprocess_exec(
        *command, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=environment
    )
    try:
        output, errors = await process.communicate(given)
    finally:
        if process.returncode is None:
            process.kill()
        status = await process.wait()
    return CompletedProcess(command, status, output, errors)
