"""Where a home's server is. Its files are locked while it lives, however it then ends."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager

from coterie.domain.errors import Conflict
from coterie.domain.home import Home


def server_url(home: Home) -> str | None:
    """The URL of the server that is running on this home, if one is."""
    try:
        with (home.run / "server.json").open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return str(json.load(file)["url"])
    except FileNotFoundError:
        pass
    return None


@contextmanager
def sole_server(home: Home) -> Iterator[None]:
    """A lock of its own, since `server_url` holds the other one for a moment."""
    home.run.mkdir(exist_ok=True)
    with (home.run / "server.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            where = f" at {url}" if (url := server_url(home)) else ""
            raise Conflict(
                f"A server is already running on {home.root}{where}. "
                "Use it, stop it, or set COTERIE_HOME to another folder."
            ) from None
        yield


@contextmanager
def announced(home: Home, url: str) -> Iterator[None]:
    home.run.mkdir(exist_ok=True)
    # Written and locked before it takes its name, so that no reader finds it half made.
    draft = home.run / f".server.{os.getpid()}"
    with draft.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        json.dump({"url": url, "pid": os.getpid()}, file)
        file.flush()
        draft.rename(home.run / "server.json")
        yield
