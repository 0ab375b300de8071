"""The conversation that a person names for work that is not started from one."""

from coterie.domain.errors import Invalid
from coterie.domain.settings import Config
from coterie.domain.threads import Thread
from coterie.store.database import Tx
from coterie.threads.targets import resolve_target, thread_at
from coterie.threads.threads import ensure_thread

_MAX_NAME = 200


def thread_for(tx: Tx, config: Config, destination: str) -> Thread:
    """`web:NAME` is a web conversation. Anything else is `CHANNEL:CONVERSATION[:THREAD]`."""
    surface, _, name = destination.strip().partition(":")
    if surface != "web":
        return thread_at(tx, resolve_target(tx, config, destination))
    if not 0 < len(name) <= _MAX_NAME or not name.isprintable():
        raise Invalid(f"Write web:NAME, with a name of 1 to {_MAX_NAME} characters on one line.")
    return ensure_thread(tx, f"web:{name}")
