"""A script, which a program starts as its MCP server: `bridge.py PORT`.

It joins its standard streams to one run's server, and shows that run's key first.
"""

import os
import socket
import sys
import threading
from contextlib import suppress

KEY_VARIABLE = "COTERIE_RUN"


def main(port: int) -> None:
    server = socket.create_connection(("127.0.0.1", port))
    server.sendall(os.environb[KEY_VARIABLE.encode()] + b"\n")

    def forward() -> None:
        with suppress(OSError):
            while data := os.read(0, 1 << 16):
                server.sendall(data)
            server.shutdown(socket.SHUT_RDWR)

    threading.Thread(target=forward, daemon=True).start()
    with suppress(OSError):
        while data := server.recv(1 << 16):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    main(int(sys.argv[1]))
