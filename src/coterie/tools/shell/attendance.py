"""Coterie's side of `attendant.py`."""

import os
import signal
import socket
import subprocess
import sys
import weakref
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from coterie.domain.tools import ToolError
from coterie.tools.shell.channel import Channel

# `--die-with-parent` takes hold only once the sandbox is built, and `--block-fd` lets the command
# go when Coterie dies. So this runs first inside, with a socket to Coterie as its input. It waits
# for the word, answers, and leaves an orphan that kills the command if that socket closes.
_GATE = """
read _ && echo >&0 || exit
exec 3<&0 </dev/null
( { read _ <&3; kill -9 0; } >/dev/null 2>&1 & )
exec "$@" 3<&-
"""


class Attendance:
    """One sandbox. Start `argv` with `descriptors` and `stdin`, and the command waits for
    `release`. With a `port`, a socket that listens on it inside arrives on the channel.
    """

    def __init__(self, channel: Channel, port: int) -> None:
        self._info, self._told = socket.socketpair()
        self._gate, self._gate_far = socket.socketpair()
        self.descriptors = [self._told.fileno(), self._info.fileno()]
        self.stdin = self._gate_far.fileno()
        try:
            _request(port, [channel.far.fileno(), self._info.fileno()])
        except OSError as error:
            self.close()
            raise ToolError(f"The sandbox could not be prepared: {error}.") from None

    def argv(self, wrapper: Sequence[str], command: Sequence[str]) -> list[str]:
        # bubblewrap holds the reading end too: a failed write would leave its child stuck for ever.
        told, info = map(str, self.descriptors)
        options = ["--info-fd", told, "--sync-fd", info, *wrapper[1:]]
        return [wrapper[0], *options, "/bin/sh", "-c", _GATE, "sh", *command]

    def started(self) -> None:
        for end in (self._info, self._told, self._gate_far):
            end.close()

    def release(self) -> None:
        with suppress(OSError):
            self._gate.send(b"\n")

    def withhold(self) -> None:
        """A command that has not begun never will."""
        self._gate.shutdown(socket.SHUT_RDWR)

    def began(self) -> bool:
        with suppress(OSError):
            return bool(self._gate.recv(1, socket.MSG_DONTWAIT))
        return False

    def close(self) -> None:
        self.started()
        self._gate.close()


class _Attendant:
    def __init__(self) -> None:
        self.requests, far = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self.requests.setblocking(False)
        script = Path(__file__).with_name("attendant.py").absolute()
        with far:
            self.process = subprocess.Popen(
                [sys.executable, "-IS", script, str(far.fileno())],
                cwd=os.sep,
                # Some builds of Python do not start without this.
                env={name: os.environ[name] for name in os.environ.keys() & {"LD_LIBRARY_PATH"}},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[far.fileno()],
                start_new_session=True,
            )
        weakref.finalize(self, _dismiss, self.requests, self.process)


@cache
def _attendant() -> _Attendant:
    """One for the process: starting Python for each command would double the sandbox's cost."""
    return _Attendant()


def _dismiss(requests: socket.socket, child: subprocess.Popen[bytes]) -> None:
    requests.close()
    child.kill()
    child.wait()


def _request(port: int, descriptors: list[int]) -> None:
    _attendant().process.send_signal(signal.SIGCONT)  # Suspended, it would hold up every command.
    try:
        socket.send_fds(_attendant().requests, [b"%d" % port], descriptors)
    except ConnectionError:  # Someone has killed it.
        _attendant.cache_clear()
        socket.send_fds(_attendant().requests, [b"%d" % port], descriptors)
