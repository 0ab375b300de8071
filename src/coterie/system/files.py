"""Replacing and locking files."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any


@contextmanager
def replacing(
    path: Path | str, draft: Path | str, mode: int = 0o666, folder: int | None = None
) -> Iterator[IO[bytes]]:
    """Write the new file `draft`, which then takes the place of `path` in one step.

    Readers and crashes see the old content or the new. Both names may be relative to `folder`.
    """
    try:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with open(os.open(draft, flags, mode, dir_fd=folder), "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path, src_dir_fd=folder, dst_dir_fd=folder)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft, dir_fd=folder)
        raise


def try_lock(file: int | IO[Any], *, shared: bool = False) -> bool:
    """Never waits. The lock lasts until the file is closed, however the process ends."""
    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
