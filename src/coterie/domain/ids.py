"""Identifiers."""

import hashlib
import secrets


def derived_id(prefix: str, key: str) -> str:
    """The same key always gives the same id, which is what makes a repeated write harmless."""
    digest = hashlib.blake2b(key.encode(errors="surrogatepass"), digest_size=8)
    return f"{prefix}_{digest.hexdigest()}"


def random_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(8)}"
