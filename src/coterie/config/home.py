"""Finding and making $COTERIE_HOME, and the owner's token in it."""

import fcntl
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from coterie.config.disk import read_text, write_text
from coterie.config.secrets import parse_dotenv
from coterie.domain.errors import Invalid
from coterie.domain.home import Home

TOKEN_VARIABLE = "COTERIE_TOKEN"


def user_home(environ: Mapping[str, str]) -> Path:
    return Path(environ.get("HOME") or Path.home())


def expand_user(path: str, environ: Mapping[str, str]) -> Path:
    if path == "~" or path.startswith("~/"):
        return user_home(environ) / path[1:].lstrip("/")
    return Path(path)


def find_home(environ: Mapping[str, str]) -> Home:
    return Home(expand_user(environ.get("COTERIE_HOME") or "~/.coterie", environ).resolve())


def create_home(home: Home) -> None:
    """Make the folder if need be, and close it to other users."""
    try:
        home.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        if home.root.stat().st_mode & 0o077:
            home.root.chmod(0o700)
    except OSError as error:
        raise Invalid(
            f"Cannot keep Coterie's files in {home.root}: {error.strerror}. "
            "Set COTERIE_HOME to a folder that you own."
        ) from error


@contextmanager
def locked(home: Home) -> Iterator[None]:
    """Keep other threads and processes from writing the owner's files."""
    create_home(home)
    home.run.mkdir(exist_ok=True)
    with open(home.run / "config.lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def stored_token(home: Home) -> str:
    return (read_text(home.token) or "").strip()


def owner_token(home: Home, environ: Mapping[str, str]) -> str:
    """$COTERIE_TOKEN, from the environment or `.env`; else the stored one, made on first use."""
    given = environ.get(TOKEN_VARIABLE, "").strip()
    given = given or parse_dotenv(read_text(home.env) or "", home.env).get(TOKEN_VARIABLE, "")
    if token := given or stored_token(home):
        return token
    with locked(home):
        if not stored_token(home):
            write_text(home.token, secrets.token_urlsafe(32) + "\n")
        return stored_token(home)
