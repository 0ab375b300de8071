"""Gets a SQLite file into the system's cache, ahead of work that reads all of it."""

import contextlib

from coterie.config.live import LiveSettings


def read_ahead(settings: LiveSettings) -> None:
    """SQLite would fetch it a page at a time in index order, which takes several times as long.

    Only for a process that has no connection to it: closing a file drops all of the process's
    locks on it. Whatever keeps it from being read is left for SQLite to report.
    """
    if settings.config.database.url_env is None:
        with contextlib.suppress(OSError), settings.home.database.open("rb", buffering=0) as file:
            buffer = bytearray(2**20)
            while file.readinto(buffer):
                pass
