"""The state of the connectors, for any process to read."""

from typing import Literal

from msgspec import Struct

from coterie.domain.settings import Config
from coterie.store.database import Reader, Row

CODE_SECONDS = 3600

State = Literal["connecting", "connected", "failing", "stopped"]


class Trouble(Struct, frozen=True):
    """A message that is held up, was refused, or may not have arrived."""

    message_id: str
    address: str
    status: str
    why: str
    at: float


class Health(Struct, frozen=True):
    name: str
    type: str
    state: State
    detail: str
    since: float | None
    queued: int
    troubles: tuple[Trouble, ...]  # The latest few.


class Pairing(Struct, frozen=True):
    channel: str
    sender: str
    name: str  # As the sender chose it, so it proves nothing.
    code: str | None  # None once approved.
    at: float


def health(db: Reader, config: Config) -> list[Health]:
    return [_health(db, name, channel.type) for name, channel in config.channels.items()]


def _health(db: Reader, name: str, kind: str) -> Health:
    running = db.row(
        "SELECT status, detail, changed_at FROM connectors WHERE name = ? AND lease_until > ?",
        *(name, db.now),
    )
    stopped: Row = ("stopped", "No server runs it. Run `coterie serve`.", None)
    state, detail, since = running or stopped
    queued = db.value(
        "SELECT count(*) FROM deliveries WHERE connector = ? AND status = 'pending'", name
    )
    troubles = [
        Trouble(*row)
        for why, where in (
            ("problem", "status = 'pending' AND problem != ''"),
            ("refusal", "status IN ('unconfirmed', 'failed')"),
        )
        for row in db.rows(
            f"SELECT message_id, address, status, {why}, created_at FROM deliveries"
            f" WHERE connector = ? AND {where} ORDER BY seq DESC LIMIT 5",
            name,
        )
    ]
    return Health(name, kind, state, detail, since, queued, tuple(troubles))


def pairings(db: Reader) -> list[Pairing]:
    """The people who were let in, and the requests that are still valid."""
    rows = db.rows(
        "SELECT connector, sender, name, code, at FROM pairings WHERE code IS NULL OR at >= ?"
        " ORDER BY at",
        db.now - CODE_SECONDS,
    )
    return [Pairing(*row) for row in rows]
