"""A home as one gzipped tar file: a manifest, a SQLite file and the owner's files. It blocks."""

import contextlib
import gzip
import io
import os
import shutil
import stat
import tarfile
import zlib
from collections.abc import Collection
from pathlib import Path, PurePosixPath
from tempfile import SpooledTemporaryFile
from typing import IO

import msgspec
from isal.igzip import IGzipFile
from msgspec import Struct

from coterie.domain.errors import Invalid
from coterie.domain.home import Home

FORMAT = 1
MANIFEST = "coterie-backup.json"
REPLACED = "replaced-"
_LEFT_OUT = ("run", "backups", "lost+found")
_DATABASE = "state.db"
_MAX_MANIFEST_BYTES = 2**16
_IN_MEMORY_BYTES = 16 * 2**20
_DAMAGE = (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, msgspec.DecodeError)


class Manifest(Struct, frozen=True):
    """Every field has a default, so that the number of any later format can be read."""

    format: int = FORMAT
    version: str = ""
    made_at: float = 0
    host: str = ""
    home: str = ""
    url_env: str | None = None  # Set if the database was PostgreSQL.


def pack(home: Home, manifest: Manifest, database: Path, file: Path) -> list[str]:
    """Returns what could not be read. `file` and `database` share a folder, which is left out."""
    with open(file, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as raw:
        # ISA-L writes ordinary gzip, several times as fast as zlib.
        with (
            IGzipFile(fileobj=raw, mode="wb") as stream,  # type: ignore[no-untyped-call]
            tarfile.TarFile(fileobj=stream, mode="w", copybufsize=2**20) as tar,
        ):
            packer = _Packer(tar, file.parent)
            packer.write(tarfile.TarInfo(MANIFEST), io.BytesIO(msgspec.json.encode(manifest)))
            with database.open("rb") as content:
                packer.write(tarfile.TarInfo(_DATABASE), content)
            packer.add_home(home)
        raw.flush()
        os.fsync(raw.fileno())
    return packer.unread


def unpack(file: Path, folder: Path) -> Manifest:
    """Into an empty folder, and nowhere else."""
    try:
        with gzip.open(file) as stream, tarfile.open(fileobj=stream, mode="r:") as tar:
            manifest = _read_manifest(tar, file)
            _extract(tar, folder)
            while stream.read(2**20):  # The checksum is at the very end.
                pass
        if not stat.S_ISREG((folder / _DATABASE).lstat().st_mode):
            raise tarfile.TarError("it has no database")
    except (*_DAMAGE, FileExistsError, FileNotFoundError, NotADirectoryError) as error:
        raise Invalid(
            f"{file} is damaged, or is not from `coterie backup` ({error}). Nothing was changed."
        ) from error
    return manifest


def is_backed_up(name: str) -> bool:
    """Of a name at the top of the home."""
    return name not in _LEFT_OUT and not name.startswith((REPLACED, _DATABASE, MANIFEST))


class _Packer:
    """Agents change their folders meanwhile. Walking by descriptor follows no link of theirs."""

    def __init__(self, tar: tarfile.TarFile, scratch: Path) -> None:
        self.unread: list[str] = []
        self._tar = tar
        self._scratch = scratch

    def add_home(self, home: Home) -> None:
        for path, folders, files, descriptor in os.fwalk(home.root):
            inside = PurePosixPath(path).relative_to(home.root)
            if not inside.parts:
                folders[:], files[:] = filter(is_backed_up, folders), filter(is_backed_up, files)
            folders[:] = (name for name in folders if Path(path, name) != self._scratch)
            for name in sorted(folders + files):
                self._add(inside / name, descriptor, _is_owners(inside / name, files))

    def write(self, info: tarfile.TarInfo, content: IO[bytes]) -> None:
        info.size = content.seek(0, os.SEEK_END)
        content.seek(0)
        self._tar.addfile(info, content)

    def _add(self, name: PurePosixPath, folder: int, follow: bool) -> None:
        info = tarfile.TarInfo(str(name))
        # Copied first: a tar header states the size, and the file may yet change it.
        with SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=str(self._scratch)) as content:
            try:
                found = os.stat(name.name, dir_fd=folder, follow_symlinks=follow)
                info.mode, info.mtime = found.st_mode & 0o777, int(found.st_mtime)
                flags = os.O_RDONLY | os.O_NONBLOCK | (0 if follow else os.O_NOFOLLOW)
                if stat.S_ISLNK(found.st_mode):
                    info.type = tarfile.SYMTYPE
                    info.linkname = os.readlink(name.name, dir_fd=folder)
                elif stat.S_ISDIR(found.st_mode):
                    info.type = tarfile.DIRTYPE
                    os.close(os.open(name.name, flags, dir_fd=folder))
                elif stat.S_ISREG(found.st_mode):
                    with open(os.open(name.name, flags, dir_fd=folder), "rb") as source:
                        shutil.copyfileobj(source, content)
                else:
                    return
            except FileNotFoundError:
                return
            except PermissionError:
                self.unread.append(str(name))
                return
            self.write(info, content)


def _is_owners(name: PurePosixPath, files: Collection[str]) -> bool:
    """The owner's own files are often links into a repository of dotfiles."""
    is_soul = len(name.parts) == 3 and name.match("agents/*/SOUL.md")
    return name.name in files and (len(name.parts) == 1 or is_soul)


def _read_manifest(tar: tarfile.TarFile, file: Path) -> Manifest:
    first = tar.next()
    content = first and first.isreg() and first.name == MANIFEST and tar.extractfile(first)
    if not content:
        raise tarfile.TarError("it has no manifest")
    manifest = msgspec.json.decode(content.read(_MAX_MANIFEST_BYTES), type=Manifest)
    if manifest.format > FORMAT:
        raise Invalid(
            f"{file} was made by a newer Coterie ({manifest.version}). "
            "Upgrade Coterie to restore it; nothing was changed."
        )
    return manifest


def _extract(tar: tarfile.TarFile, root: Path) -> None:
    """Each entry is new, and goes in a folder that an earlier entry made, so never past a link."""
    folders = {PurePosixPath()}
    while member := tar.next():
        name = PurePosixPath(member.name)
        if member.name == MANIFEST:
            continue
        known = member.name == _DATABASE or (name.parts and is_backed_up(name.parts[0]))
        if not known or name.parent not in folders or name.name in ("", ".."):
            raise tarfile.TarError(f"{member.name!r} does not belong in a home")
        path, is_top = root / name, len(name.parts) == 1
        if member.isdir():
            path.mkdir(member.mode & 0o777 | 0o700)
            folders.add(name)
        elif member.issym():
            path.symlink_to(member.linkname)
        elif member.isreg() and (content := tar.extractfile(member)):
            with path.open("xb") as file:
                shutil.copyfileobj(content, file)
            path.chmod(0o600 if is_top else member.mode & 0o777)
            with contextlib.suppress(OverflowError):
                os.utime(path, (member.mtime, member.mtime))
        else:
            raise tarfile.TarError(f"{member.name!r} is not a file, a folder or a link")
