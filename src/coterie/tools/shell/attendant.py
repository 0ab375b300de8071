"""A script: `attendant.py REQUESTS`. It starts once, and forks for each bubblewrap sandbox.

The fork joins the sandbox's network, which a process with threads cannot do, and makes sockets
there for Coterie's proxy. It stays outside the sandbox's files and processes, so no command can
reach it. When Coterie hangs up or is killed, the fork kills its sandbox and the script ends.
"""

import ctypes
import fcntl
import json
import os
import select
import signal
import socket
import sys
from contextlib import suppress

_NS_GET_USERNS = 0xB701
_IP_FREEBIND = 15
_SYS_PIDFD_SEND_SIGNAL = 424  # Some builds of Python lack `signal.pidfd_send_signal`.
_KEPT_OUT = (
    "Coterie may not enter the sandbox's network. The owner should check that bubblewrap is not "
    "setuid, and that no security policy denies Coterie `setns`"
)


def join_network(libc: ctypes.CDLL, process: int) -> None:
    network = os.open("ns/net", os.O_RDONLY, dir_fd=process)
    # Its owner gives the right to join. This fails for root without a user namespace, harmlessly.
    libc.setns(fcntl.ioctl(network, _NS_GET_USERNS), 0)
    if libc.setns(network, 0):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def listening(port: int) -> socket.socket:
    listener = socket.socket()
    listener.setsockopt(socket.SOL_IP, _IP_FREEBIND, 1)  # The loopback may not be up yet.
    listener.bind(("127.0.0.1", port))
    listener.listen(128)
    return listener


def hand_over(channel: socket.socket, given: socket.socket) -> None:
    with given:
        socket.send_fds(channel, [b"."], [given.fileno()])


def first_process(info: int) -> int:
    """A descriptor for the sandbox's first process. Its id is another's if it ended long ago."""
    # Woken by its first write, this would interrupt bubblewrap just when a kill strands its child.
    written = select.poll()
    written.register(info, select.POLLRDHUP)
    written.poll()
    with open(info, "rb") as file:
        told = json.load(file)
    process = os.open(f"/proc/{told['child-pid']}", os.O_RDONLY)
    if os.stat("ns/mnt", dir_fd=process).st_ino != told["mnt-namespace"]:
        raise ProcessLookupError("the sandbox has ended")
    return process


def attend(libc: ctypes.CDLL, port: int, channel: socket.socket, info: int) -> None:
    process = -1
    try:
        try:
            process = first_process(info)
            if port:
                join_network(libc, process)
                hand_over(channel, listening(port))
        except OSError as error:
            channel.send((_KEPT_OUT if isinstance(error, PermissionError) else str(error)).encode())
            channel.shutdown(socket.SHUT_WR)
        while family := channel.recv(1):
            try:
                hand_over(channel, socket.socket(family[0]))
            except OSError as error:
                channel.send(str(error).encode())
    finally:
        # A sandbox that is still being built outlives bubblewrap's own process.
        libc.syscall(_SYS_PIDFD_SEND_SIGNAL, process, signal.SIGKILL, None, 0)


def main(requests: socket.socket) -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while (request := socket.recv_fds(requests, 8, 2))[0]:
        port, (channel, info) = request[:2]
        with suppress(OSError):
            if not os.fork():
                try:
                    requests.close()
                    attend(libc, int(port), socket.socket(fileno=channel), info)
                finally:
                    os._exit(0)
        os.close(channel)
        os.close(info)


if __name__ == "__main__":
    main(socket.socket(fileno=int(sys.argv[1])))
