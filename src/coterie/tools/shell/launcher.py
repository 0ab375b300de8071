"""A script, run first inside bubblewrap: `launcher.py CHANNEL PORT SHARE PROGRAM ARG...`.

It hands Coterie a socket that listens on the sandbox's own loopback, which becomes the proxy, and
then becomes PROGRAM. It runs before every command, so it imports only built-in modules.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import posix
import sys


def hand_over(channel: _socket.socket, given: _socket.socket) -> None:
    descriptor = given.fileno().to_bytes(4, sys.byteorder)
    channel.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptor)])
    given.close()


def supply_sockets(channel: _socket.socket) -> None:
    """Let the proxy reach servers that the command starts. The command is not this one's parent."""
    if child := posix.fork():
        posix.waitpid(child, 0)
        return
    try:
        if not posix.fork():
            while family := channel.recv(1):
                hand_over(channel, _socket.socket(family[0]))
    finally:
        posix._exit(0)


def main(descriptor: str, port: str, share: str, *program: str) -> None:
    channel = _socket.socket(fileno=int(descriptor))
    listener = _socket.socket()
    listener.bind(("127.0.0.1", int(port)))
    listener.listen(128)
    # This fails if Coterie died before bubblewrap began to watch for that.
    hand_over(channel, listener)
    if share:
        supply_sockets(channel)
    channel.close()
    for ignored_by_python in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(ignored_by_python, _signal.SIG_DFL)
    posix.execv(program[0], program)


if __name__ == "__main__":
    main(*sys.argv[1:])
