"""Tells at once whether a worker on this machine has died, so that nobody waits out its lease.

Each worker holds a lock on a file, and the kernel frees it however the process ends.
"""

import fcntl
from pathlib import Path

from coterie.domain.ids import random_id
from coterie.system.files import try_lock


class Presence:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.worker = random_id("w")
        self._folder = folder
        # Locked before it takes its name, or it could be taken for a dead worker's.
        unnamed = folder / f".{self.worker}"
        self._lock = unnamed.open("w")
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        unnamed.rename(folder / self.worker)

    def dead(self) -> set[str]:
        return {path.name for path in self._folder.glob("w_*") if _unlocked(path)}

    def forget(self, worker: str) -> None:
        (self._folder / worker).unlink(missing_ok=True)

    def close(self) -> None:
        """The file stays, so that whatever this worker failed to hand back is recovered at once."""
        self._lock.close()


def _unlocked(path: Path) -> bool:
    try:
        with path.open() as file:
            return try_lock(file, shared=True)
    except FileNotFoundError:
        return False
