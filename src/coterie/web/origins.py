"""Host and Origin checks, which keep other sites' pages away from this server."""

import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit

from coterie.domain.settings import HttpSettings


@lru_cache(maxsize=64)
def is_our_host(host: str, http: HttpSettings) -> bool:
    """DNS rebinding needs a name, so an address passes, and a name only if it is configured."""
    name = _host_name(f"//{host}")
    try:
        ipaddress.ip_address(name)
    except ValueError:
        ours = ("localhost", _host_name(f"//{http.listen}"), _host_name(http.public_url or ""))
        return bool(name) and name in ours
    return True


def is_our_origin(origin: str, host: str, http: HttpSettings) -> bool:
    """The port counts: a page on another port of this machine is another site."""
    public = urlsplit(http.public_url or f"http://{host}")
    ours = (f"http://{host}", f"https://{host}", f"{public.scheme}://{public.netloc}")
    return origin.lower() in map(str.lower, ours)


def _host_name(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""
