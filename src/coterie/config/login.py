"""Login links. The owner's token signs them, so any process that has it can make one."""

import hmac
import secrets
from urllib.parse import urlencode

LINK_SECONDS = 600


def login_link(url: str, owner_token: str, now: float, page: str = "/") -> str:
    """A link that logs one browser in to the server at `url`, and then opens `page`."""
    claim = f"{int(now) + LINK_SECONDS}.{secrets.token_hex(12)}"
    query = {"code": f"{claim}.{signed(owner_token, claim)}"}
    return f"{url.rstrip('/')}/login?{urlencode(query if page == '/' else query | {'next': page})}"


def is_valid_code(code: str, owner_token: str, now: float) -> bool:
    claim, _, signature = code.rpartition(".")
    genuine = hmac.compare_digest(signature.encode(), signed(owner_token, claim).encode())
    return genuine and now < int(claim.partition(".")[0])


def signed(owner_token: str, text: str) -> str:
    return hmac.digest(owner_token.encode(), text.encode(), "sha256")[:20].hex()
