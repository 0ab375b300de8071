"""Coterie's side of `attendant.py`."""

import os
import socket
import subprocess
import sys
import weakref
from functools import cache
from pathlib import Path

from coterie.domain.tools import ToolError
from coterie.tools.shell.channel import Channel


class Attendance:
    """One sandbox. Start bubblewrap with `options` and `descriptors`, and the command waits for
    `release`. With a `port`, a socket that listens on it inside arrives on the channel.
    """

    def __init__(self, channel: Channel, port: int) -> None:
        self._near, self._far = socket.socketpair()
        self._gate, self._gate_far = socket.socketpair()
        self.descriptors = [self._far.fileno(), self._gate_far.fileno()]
        self.options = ["--info-fd", str(self.descriptors[0])]
        self.options += ["--block-fd", str(self.descriptors[1])]
        try:
            _request(port, [channel.far.fileno(), self._near.fileno()])
        except OSError as error:
            self.close()
            raise ToolError(f"The sandbox could not be prepared: {error}.") from None

    def started(self) -> None:
        self._far.close()
        self._gate_far.close()

    def release(self) -> None:
        self._gate.close()

    def close(self) -> None:
        self.started()
        self.release()
        self._near.close()


class _Attendant:
    def __init__(self) -> None:
        self.requests, far = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self.requests.setblocking(False)
        script = Path(__file__).with_name("attendant.py").absolute()
        with far:
            child = subprocess.Popen(
                [sys.executable, "-IS", script, str(far.fileno())],
                cwd=os.sep,
                env={},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[far.fileno()],
                start_new_session=True,
            )
        weakref.finalize(self, _dismiss, self.requests, child)


@cache
def _attendant() -> _Attendant:
    """One for the process: starting Python for each command would double the sandbox's cost."""
    return _Attendant()


def _dismiss(requests: socket.socket, child: "subprocess.Popen[bytes]") -> None:
    requests.close()
    child.kill()
    child.wait()


def _request(port: int, descriptors: list[int]) -> None:
    try:
        socket.send_fds(_attendant().requests, [b"%d" % port], descriptors)
    except OSError:  # Someone has killed or stopped it.
        _attendant.cache_clear()
        socket.send_fds(_attendant().requests, [b"%d" % port], descriptors)
