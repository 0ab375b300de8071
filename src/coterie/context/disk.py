"""Files under one folder. No link is followed, even one that appears mid-way."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from coterie.domain.errors import Forbidden, Invalid, Unavailable
from coterie.system.files import folder_below, replacing

_DRAFT = ".coterie-draft"  # Writers hold the lock, so one name does, and a crash leaves no pile.


@dataclass(frozen=True)
class Disk:
    project: Path
    base: str = "."

    def where(self, path: str) -> Path:
        return self.project / self.base / path

    @contextmanager
    def folder(self, path: str, create: int = 0) -> Iterator[int]:
        """A descriptor. Missing folders are made if `create` gives the last one's mode."""
        parts = Path(self.base, path).parts
        if ".." in parts or Path(self.base, path).is_absolute():
            raise Forbidden(f"{self.where(path)} is outside the project. Keep the vault inside it.")
        try:
            with folder_below(self.project, parts, create=create) as descriptor:
                yield descriptor
        except OSError as error:
            if error.errno == errno.ENOENT and not create:
                raise
            if error.errno in (errno.ELOOP, errno.ENOTDIR):
                raise Forbidden(
                    f"'{error.filename}' at {self.where(path)} is a symbolic link or the wrong "
                    "type of file. Project context needs real files and folders: replace it."
                ) from None
            raise Unavailable(f"Cannot use {self.where(path)}: {error.strerror}.") from None

    def names(self, path: str) -> list[str]:
        with suppress(FileNotFoundError), self.folder(path) as folder:
            return sorted(os.listdir(folder))
        return []

    def read(self, path: str, limit: int = 64 << 20) -> str | None:
        parent, _, name = path.rpartition("/")
        with suppress(FileNotFoundError), self.folder(parent) as folder:
            return self.read_in(folder, name, path, limit)
        return None

    def read_in(self, folder: int, name: str, path: str, limit: int) -> str:
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
                raise Forbidden(f"{self.where(path)} is a link or no plain file. Replace it.")
            if status.st_size > limit:
                raise Invalid(f"{self.where(path)} is over {limit // 1024} KiB. Shorten it.")
            with open(descriptor, encoding="utf-8-sig", closefd=False) as file:
                return file.read()
        except UnicodeDecodeError:
            raise Invalid(f"{self.where(path)} is not UTF-8. Save it as UTF-8.") from None
        finally:
            os.close(descriptor)

    def write(self, path: str, text: str) -> None:
        parent, _, name = path.rpartition("/")
        with self.folder(parent, create=0o777) as folder:
            with suppress(FileNotFoundError):
                os.unlink(_DRAFT, dir_fd=folder)
            with replacing(name, _DRAFT, folder=folder) as file:
                file.write(text.encode())
            os.fsync(folder)

    def delete(self, path: str) -> None:
        parent, _, name = path.rpartition("/")
        with suppress(FileNotFoundError), self.folder(parent) as folder:
            os.unlink(name, dir_fd=folder)
            os.fsync(folder)
