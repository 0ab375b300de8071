"""Who is let in on a chat platform."""

import secrets

from coterie.domain.errors import NotFound
from coterie.domain.settings import Config
from coterie.domain.threads import RUNTIME
from coterie.queries.channels import CODE_SECONDS, Pairing, pairings
from coterie.store.database import Reader, Tx
from coterie.threads.messages import post
from coterie.threads.targets import Target, thread_at

MAX_REQUESTS = 50  # Per channel, so that strangers cannot fill the database.
_ALPHABET = "ABCDEFGHJKMNPQRSTUVWXYZ23456789"  # Nothing that reads as another character.


def is_allowed(db: Reader, config: Config, channel: str, sender: str) -> bool:
    settings = config.channels.get(channel)
    if settings and sender in settings.allow_from:
        return True
    sql = "SELECT 1 FROM pairings WHERE connector = ? AND sender = ? AND code IS NULL"
    return bool(db.value(sql, channel, sender))


def request_pairing(tx: Tx, target: Target, sender: str, name: str) -> None:
    """Give a stranger a code. While it is valid, they hear nothing more."""
    tx.execute("DELETE FROM pairings WHERE code IS NOT NULL AND at < ?", tx.now - CODE_SECONDS)
    asking = tx.column(
        "SELECT sender FROM pairings WHERE connector = ? AND code IS NOT NULL", target.channel
    )
    if sender in asking or len(asking) >= MAX_REQUESTS:
        return
    code = "".join(secrets.choice(_ALPHABET) for _ in range(8))
    thread = thread_at(tx, target)
    tx.execute(
        "INSERT INTO pairings (connector, sender, name, code, thread_id, at)"
        " VALUES (?, ?, ?, ?, ?, ?)",
        *(target.channel, sender, name, code, thread.id, tx.now),
    )
    text = f"I do not know you yet. Ask my owner to run `coterie pair {code}` within an hour."
    post(tx, f"pairing/{code}", thread.id, RUNTIME, text, kind="notice")


def approve_pairing(tx: Tx, code: str) -> Pairing:
    code = code.strip().upper()
    asked = next((each for each in pairings(tx) if each.code == code), None)
    if asked is None:
        raise NotFound(
            f"No request has the code {code}. A code lasts an hour, and then the next message "
            "gets a new one. `coterie pair` lists the requests."
        )
    thread_id = tx.value(
        "UPDATE pairings SET code = NULL, at = ? WHERE code = ? RETURNING thread_id", tx.now, code
    )
    text = "You are paired. Send your message again."
    post(tx, f"paired/{code}", thread_id, RUNTIME, text, kind="notice")
    return asked


def revoke_pairing(tx: Tx, channel: str, sender: str) -> None:
    sql = "DELETE FROM pairings WHERE connector = ? AND sender = ? RETURNING 1"
    if not tx.rows(sql, channel, sender):
        raise NotFound(
            f"{channel}:{sender} is not paired. `coterie pair` lists who is; "
            "anyone else is let in by allow_from in config.yaml."
        )
