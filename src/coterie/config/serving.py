"""Where a home's server is. Its files are locked while it lives, however it then ends."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from coterie.domain.errors import Conflict
from coterie.domain.home import Home
from coterie.domain.ids import random_id
from coterie.system.files import try_lock


def server_url(home: Home) -> str | None:
    """The URL of a server that is running on this home, if one is."""
    return next(filter(None, map(_live_url, sorted(home.run.glob("server.*.json")))), None)


def _live_url(path: Path) -> str | None:
    try:
        with path.open() as file:
            if not try_lock(file, shared=True):
                return str(json.load(file)["url"])
    except FileNotFoundError:
        pass
    return None


@contextmanager
def sole_server(home: Home) -> Iterator[None]:
    """A lock of its own, since `server_url` holds the other one for a moment."""
    home.run.mkdir(exist_ok=True)
    with (home.run / "server.lock").open("w") as lock:
        if not try_lock(lock):
            where = f" at {url}" if (url := server_url(home)) else ""
            raise Conflict(
                f"A server is already running on {home.root}{where}. "
                "Use it, stop it, or set COTERIE_HOME to another folder."
            )
        yield


@contextmanager
def announced(home: Home, url: str) -> Iterator[None]:
    home.run.mkdir(exist_ok=True)
    for path in home.run.glob("server.*.json"):
        if not _live_url(path):
            path.unlink(missing_ok=True)
    # Written and locked before it takes its name, so that no reader finds it half made.
    name = f"server.{random_id('s')}.json"
    draft = home.run / f".{name}"
    with draft.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        json.dump({"url": url, "pid": os.getpid()}, file)
        file.flush()
        draft.rename(home.run / name)
        yield
