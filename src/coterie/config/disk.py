"""Reading and replacing the small text files that people edit."""

import os
from pathlib import Path

from coterie.config.mistakes import ConfigError, Mistake
from coterie.system.files import replacing

MAX_BYTES = 1_000_000

Stamp = tuple[int, int, int, int] | None


def read_text(path: Path) -> str | None:
    """The file's text, or None if there is no such file."""
    try:
        # Opening a pipe would otherwise wait for a writer.
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            size = os.fstat(descriptor).st_size
            if size <= MAX_BYTES:
                text = os.read(descriptor, size + 1).decode("utf-8-sig")
                return text.replace("\r\n", "\n").replace("\r", "\n")
        finally:
            os.close(descriptor)
        message = f"Larger than {MAX_BYTES:,} bytes. Shorten it."
    except FileNotFoundError:
        return None
    except UnicodeDecodeError:
        message = "Not UTF-8 text. Save it as UTF-8."
    except OSError as error:
        message = f"Cannot be read: {error.strerror}."
    raise ConfigError([Mistake(path, None, message)])


def write_text(path: Path, text: str) -> None:
    """Replace the file in one step, readable by its owner only. A symlink stays one."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path, path.with_name(f".{path.name}.{os.urandom(6).hex()}"), 0o600) as file:
        file.write(text.encode())
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def stamp(path: str | Path) -> Stamp:
    """A value that changes when the file does."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
