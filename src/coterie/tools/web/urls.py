"""Web addresses as a model writes them."""

import re
from urllib.parse import urlsplit

from coterie.domain.tools import ToolError

_MAX_LENGTH = 8_000
_HAS_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*:(?!\d+(?:[/?#]|$))", re.IGNORECASE)
_PLAIN_HOST = re.compile(r"[\w.:\[\]-]+")


def web_url(text: str) -> str:
    """`text` as an http(s) URL whose host the policy and every client will read alike."""
    url = text.strip()
    if len(url) > _MAX_LENGTH:
        raise ToolError(f"The URL is longer than {_MAX_LENGTH} characters.")
    if not _HAS_SCHEME.match(url):
        url = f"https://{url}"
    try:
        parts = urlsplit(url)
        parts.port  # noqa: B018 - Reading it checks it.
    except ValueError:
        raise ToolError("The URL has a malformed host or port.") from None
    if parts.scheme not in ("http", "https"):
        raise ToolError("Only http and https URLs can be opened.")
    if not parts.hostname or not _PLAIN_HOST.fullmatch(parts.netloc):
        raise ToolError("The URL needs a plain host name, with no user name or password.")
    return url
