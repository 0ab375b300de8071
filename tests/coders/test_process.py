"""What a coding agent's process sees when Coterie dies."""

import signal
import subprocess
import sys

import psutil

from tests.support.server import wait_for

PROGRAM = """
import pathlib, select, signal

signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
print("{}", flush=True)
signal.sigwait([signal.SIGUSR1])
pathlib.Path("draft").write_text("closed" if select.select([0], [], [], 0)[0] else "open")
pathlib.Path("draft").rename("input")
signal.pause()
"""
HOST = """
import asyncio, pathlib, sys
from coterie.coders.process import started

async def main():
    async with started([sys.executable, "-c", sys.argv[1]], pathlib.Path(), {}) as process:
        async for _ in process.link:
            print("started", flush=True)

asyncio.run(main())
"""


def test_a_program_is_killed_before_its_input_ends(tmp_path):
    """Claude Code takes the end for a failed tool call, and asks its model what to do next."""
    command = [sys.executable, "-c", HOST, PROGRAM]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as host:
        assert host.stdout.readline() == "started\n"
        (supervisor,) = psutil.Process(host.pid).children()
        (program,) = supervisor.children()
        supervisor.suspend()  # As slow to react as on a busy machine.
        host.kill()
    try:
        program.send_signal(signal.SIGUSR1)
        wait_for((tmp_path / "input").exists)
    finally:
        supervisor.resume()
    assert (tmp_path / "input").read_text() == "open"
    wait_for(lambda: not program.is_running())
