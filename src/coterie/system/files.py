"""Opening, replacing, removing and locking files."""

import fcntl
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any


@contextmanager
def folder_below(
    start: Path | str, names: Sequence[str], access: int = os.O_RDONLY, create: int = 0
) -> Iterator[int]:
    """A descriptor for `start/names...`, reached through no symlink after `start`.

    Missing folders are made if `create` gives the last one's mode.
    """
    descriptor = os.open(start, access | os.O_DIRECTORY)
    try:
        for depth, name in enumerate(names, 1):
            if create and not os.access(name, os.F_OK, dir_fd=descriptor):
                with suppress(FileExistsError):
                    os.mkdir(name, create if depth == len(names) else 0o777, dir_fd=descriptor)
            inner = os.open(name, access | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=descriptor)
            os.close(descriptor)
            descriptor = inner
        yield descriptor
    finally:
        os.close(descriptor)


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


def remove_tree(folder: Path) -> None:
    """Also the read-only folders that some build tools leave."""
    for parent, names, _ in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            if not path.is_symlink():
                path.chmod(0o700)
    shutil.rmtree(folder)


def try_lock(file: int | IO[Any], *, shared: bool = False) -> bool:
    """Never waits. The lock lasts until the file is closed, however the process ends."""
    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
