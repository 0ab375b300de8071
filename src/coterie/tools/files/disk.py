"""Opening and replacing files at paths that the policy has judged.

A command may swap a folder for a symlink between the judgement and the access, so these follow no
symlink at all: the paths that they are given are already resolved.
"""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from io import BufferedReader
from pathlib import Path

from coterie.domain.tools import ToolError
from coterie.system.files import folder_below, replacing

_PASS_THROUGH = getattr(os, "O_PATH", os.O_RDONLY)  # Needs no right to list the folder.


def open_file(path: Path | str) -> tuple[BufferedReader, int]:
    """A regular file and its size. Opening never waits, as it would for a FIFO."""
    folder, name = os.path.split(path)
    with _folder(folder) as parent:
        _regular(path, os.stat(name or ".", dir_fd=parent, follow_symlinks=False))
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
    return open(descriptor, "rb"), os.fstat(descriptor).st_size


def replace_file(path: Path, data: bytes) -> None:
    """Readers and crashes see the old content or the new. Mode and owner are kept."""
    with _folder(str(path.parent), create=0o777) as parent:
        try:
            old = _regular(path, os.stat(path.name or ".", dir_fd=parent, follow_symlinks=False))
        except FileNotFoundError:
            old = None
        if old and not old.st_mode & 0o222:
            raise ToolError(f"{path} is marked read-only.")
        draft = f".coterie-{secrets.token_hex(6)}.tmp"
        with replacing(path.name, draft, 0o600 if old else 0o666, parent) as file:
            file.write(data)
            if old:
                file.flush()  # A later write would clear the set-id bits.
                with suppress(PermissionError):
                    os.fchown(file.fileno(), old.st_uid, old.st_gid)
                os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode))


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn the system's errors into messages for the model."""
    try:
        yield
    except FileNotFoundError:
        raise ToolError(f"{path} does not exist. Use glob to find files.") from None
    except OSError as error:
        raise ToolError(f"{path}: {error.strerror}.") from None


def _regular(path: Path | str, status: os.stat_result) -> os.stat_result:
    if stat.S_ISDIR(status.st_mode):
        raise ToolError(f"{path} is a folder. Use glob to list it.")
    if not stat.S_ISREG(status.st_mode):
        raise ToolError(f"{path} is not a regular file.")
    return status


def _folder(path: str, create: int = 0) -> AbstractContextManager[int]:
    return folder_below("/", list(filter(None, path.split("/"))), _PASS_THROUGH, create)
