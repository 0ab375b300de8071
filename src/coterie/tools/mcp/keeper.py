"""Runs a stdio server, and takes its process group down when it or Coterie ends.

The SDK stops only a server that is still running at a clean shutdown. That leaves the children of
a server that exited, and everything after a kill -9. Run as `keeper.py PARENT_PID COMMAND...`,
as the leader of a new process group.
"""

import os
import signal
import subprocess
import sys
import threading
import time


def _outlive_nobody(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os.killpg(os.getpid(), signal.SIGTERM)
    time.sleep(2)
    os.killpg(os.getpid(), signal.SIGKILL)


def main(parent: str, *command: str) -> None:
    signal.signal(signal.SIGTERM, lambda *_: None)  # The server gets it too, and time to end.
    threading.Thread(target=_outlive_nobody, args=(int(parent),), daemon=True).start()
    try:
        print(f"It exited with status {subprocess.call(command)}.", file=sys.stderr, flush=True)
    except OSError as error:
        print(f"Cannot run {command[0]}: {error.strerror}.", file=sys.stderr, flush=True)
    finally:
        os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main(*sys.argv[1:])
