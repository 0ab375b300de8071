"""Whyve's writer lock, taken so that a killed Coterie never leaves it stuck."""

import json
import os
import socket
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from coterie.context.disk import Disk
from coterie.domain.errors import Conflict, Forbidden
from coterie.system.files import try_lock

RUNTIME = ".whyve-runtime"
_CLAIM = "coterie-owner.json"  # Moves in and out of `writer`, so it marks an empty one as ours.
_MARK = '"program": "coterie"'
_SETTLE = 1.0  # Far longer than Whyve takes between making `writer` and signing it.


@contextmanager
def locked(disk: Disk, patience: float) -> Iterator[None]:
    deadline = time.monotonic() + patience

    def pause() -> None:
        if time.monotonic() > deadline:
            raise Conflict(
                f"Another writer holds {disk.where(RUNTIME)}. Try again; "
                "if Whyve was interrupted, run `whyve runtime recover`."
            )
        time.sleep(0.015)

    with disk.folder(RUNTIME, create=0o700) as runtime:
        status = os.fstat(runtime)
        if status.st_uid != os.getuid() or status.st_mode & 0o077:
            raise Forbidden(f"{disk.where(RUNTIME)} must be yours alone. Run `chmod 700` on it.")
        # The system frees this lock at death, so whoever gets it knows that no Coterie is writing.
        while not try_lock(runtime):
            pause()
        if ".gitignore" not in os.listdir(runtime):
            disk.write(f"{RUNTIME}/.gitignore", "*\n")
        _clear_own(disk, runtime)
        owner = {"pid": os.getpid(), "host": socket.gethostname(), "token": str(uuid.uuid4())}
        with ExitStack() as undo:
            disk.write(f"{RUNTIME}/{_CLAIM}", json.dumps(owner | {"program": "coterie"}))
            undo.callback(disk.delete, f"{RUNTIME}/{_CLAIM}")
            while "recovery" in os.listdir(runtime) or not _make_writer(runtime):
                pause()
            undo.callback(_release, disk, runtime)
            with disk.folder(f"{RUNTIME}/writer") as writer:
                os.rename(_CLAIM, "owner.json", src_dir_fd=runtime, dst_dir_fd=writer)
            if "transaction.json" in os.listdir(runtime):
                raise Conflict("A write by Whyve was interrupted. Run `whyve runtime recover`.")
            yield


def _make_writer(runtime: int) -> bool:
    with suppress(FileExistsError):
        os.mkdir("writer", 0o700, dir_fd=runtime)
        return True
    return False


def _release(disk: Disk, runtime: int) -> None:
    with suppress(FileNotFoundError), disk.folder(f"{RUNTIME}/writer") as writer:
        os.rename("owner.json", _CLAIM, src_dir_fd=writer, dst_dir_fd=runtime)
    with suppress(FileNotFoundError):
        os.rmdir("writer", dir_fd=runtime)


def _clear_own(disk: Disk, runtime: int) -> None:
    if _MARK in (disk.read(f"{RUNTIME}/writer/owner.json") or ""):
        _release(disk, runtime)
    elif {_CLAIM, "writer"} <= set(os.listdir(runtime)):
        time.sleep(_SETTLE)
        with suppress(OSError):  # It fails if Whyve has signed it.
            os.rmdir("writer", dir_fd=runtime)
