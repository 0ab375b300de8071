"""Scoped tokens, and the logins of the owner's browsers."""

import re
import secrets
from collections.abc import Sequence

from coterie.actions.assignments import teammate
from coterie.domain.errors import Conflict, Invalid, NotFound
from coterie.domain.names import suggest
from coterie.domain.settings import Config
from coterie.domain.tasks import PEER
from coterie.queries.access import digest_of, tokens
from coterie.store.database import Tx, to_json

LOGIN_SECONDS = 30 * 86400


def create_token(tx: Tx, config: Config, name: str, agents: Sequence[str]) -> str:
    """The secret, which cannot be shown again."""
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", name):
        raise Invalid("A token's name is up to 64 lower-case letters, digits, - and _. Rename it.")
    if not agents:
        raise Invalid("A token is limited to chosen agents. Name at least one.")
    names = list(dict.fromkeys(teammate(config, agent).name for agent in agents))
    secret = f"cot_{secrets.token_urlsafe(32)}"
    if not tx.row(
        "INSERT INTO tokens (name, digest, agents, created_at) VALUES (?, ?, ?, ?)"
        " ON CONFLICT DO NOTHING RETURNING name",
        *(name, digest_of(secret), to_json(names), tx.now),
    ):
        raise Conflict(f"There is already a token '{name}'. Revoke it, or choose another name.")
    return secret


def revoke_token(tx: Tx, name: str) -> None:
    if not tx.row("DELETE FROM tokens WHERE name = ? RETURNING name", name):
        known = [token.name for token in tokens(tx)]
        raise NotFound(f"There is no token '{name}'. {suggest(name, known)}")
    # Whoever held it chose these addresses, and a new token of this name would wake them.
    tx.execute(
        "DELETE FROM a2a_webhooks WHERE task_id IN (SELECT id FROM a2a_tasks WHERE caller = ?)",
        PEER + name,
    )


def log_in(tx: Tx, code: str, digest: str) -> bool:
    """Spend a link's code, which the caller has checked. False if it was spent before."""
    tx.execute("DELETE FROM logins WHERE expires_at < ?", tx.now)
    return bool(
        tx.row(
            "INSERT INTO logins (link, digest, expires_at) VALUES (?, ?, ?)"
            " ON CONFLICT DO NOTHING RETURNING link",
            *(digest_of(code), digest, tx.now + LOGIN_SECONDS),
        )
    )


def log_out(tx: Tx, digest: str) -> None:
    tx.execute("UPDATE logins SET digest = NULL WHERE digest = ?", digest)
