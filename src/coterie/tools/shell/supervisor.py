"""A script: `supervisor.py CHANNEL[,FD...] PROGRAM ARG...`, for commands outside bubblewrap.

When PROGRAM ends, or Coterie's end of CHANNEL closes (as it does on kill -9), it kills everything
that PROGRAM started. It keeps each FD open until then.
"""

import ctypes
import os
import signal
import sys
import threading
from contextlib import suppress

_PR_SET_CHILD_SUBREAPER = 36


def children() -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError), open(f"/proc/{name}/stat", "rb") as file:
            if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(name))
    return found


def kill_orphans() -> None:
    """Daemons leave the process group, but each becomes our child once its parent is dead."""
    with suppress(ChildProcessError, PermissionError):
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                for child in children():
                    os.kill(child, signal.SIGKILL)
                os.wait()


def main(descriptors: list[int], program: list[str]) -> int:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    defaults = (signal.SIGPIPE, signal.SIGXFSZ)
    leader = os.posix_spawn(program[0], program, os.environ, setpgroup=0, setsigdef=defaults)

    def kill_group() -> None:
        with suppress(OSError):
            os.killpg(leader, signal.SIGKILL)

    def watch() -> None:
        with suppress(OSError):
            os.read(descriptors[0], 1)
        kill_group()

    threading.Thread(target=watch, daemon=True).start()
    while (ended := os.wait())[0] != leader:
        pass
    kill_group()
    if sys.platform == "linux":
        kill_orphans()
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main(list(map(int, sys.argv[1].split(","))), sys.argv[2:]))
