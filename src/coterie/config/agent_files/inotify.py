"""Asking Linux whether any of many paths changed, in one system call.

The kernel queues the event before the write returns. A watcher library delivers it later, from
another thread, so a request could overtake the edit that came just before it.
"""

import ctypes
import os
import select
import sys
import weakref
from collections.abc import Iterable

# Modify, attrib, moved from and to, create, delete, delete self, move self.
_CHANGES = 0x2 | 0x4 | 0x40 | 0x80 | 0x100 | 0x200 | 0x400 | 0x800


class Tripwire:
    """Trips once, at the first change to a path or to an entry of a folder among them."""

    def __init__(self, descriptor: int) -> None:
        self._poll = select.poll()
        self._poll.register(descriptor, select.POLLIN)
        self._close = weakref.finalize(self, os.close, descriptor)

    def tripped(self) -> bool:
        return bool(self._poll.poll(0)) or not self._close.alive

    def close(self) -> None:
        """This waits on the kernel for some milliseconds, so keep it off the event loop."""
        self._close()


def set_tripwire(paths: Iterable[str]) -> Tripwire | None:
    """None on other systems, and where the user's limit of watches is reached."""
    if sys.platform != "linux":
        return None
    libc = ctypes.CDLL(None)
    if (descriptor := libc.inotify_init1(os.O_CLOEXEC)) < 0:
        return None
    tripwire = Tripwire(descriptor)
    watched = all(libc.inotify_add_watch(descriptor, os.fsencode(p), _CHANGES) >= 0 for p in paths)
    return tripwire if watched else None
