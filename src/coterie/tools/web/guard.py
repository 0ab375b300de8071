"""The address guard: what an agent names may reach the public internet only.

Checking a name and then letting a client resolve it again would let the answer change in between,
so callers connect to the addresses that the guard hands back.
"""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Iterable, Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

from coterie.domain.tools import ToolError

Lookup = Callable[[str, int], Awaitable[Sequence[str]]]
Address = IPv4Address | IPv6Address

_CONNECT_SECONDS = 10
_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# `is_global` passes some or all of each. The last is Azure's host agent.
_ALSO_PRIVATE = tuple(map(ip_network, ("192.0.0.0/24", "192.88.99.0/24", "168.63.129.16/32")))


class Refused(ToolError):
    """The address is not public, and `network.allow_private` does not name it."""


def is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address):
        if address in _NAT64:
            return is_public(IPv4Address(address.packed[-4:]))
        if inner := address.ipv4_mapped or address.sixtofour:
            return is_public(inner)
        if address not in _GLOBAL_UNICAST:
            return False
    return (
        address.is_global
        and not address.is_multicast
        and not any(address in network for network in _ALSO_PRIVATE)
    )


async def system_lookup(host: str, port: int) -> Sequence[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


class AddressGuard:
    """An entry of `allow_private` is a host, an address or a CIDR range, or HOST:PORT."""

    def __init__(self, allow_private: Iterable[str] = (), lookup: Lookup = system_lookup):
        self._allowed = tuple(allow_private)
        self._lookup = lookup

    def allows(self, host: str, port: int, address: str) -> bool:
        """Whether `address`, which `host` resolved to, may be reached on `port`."""
        parsed = ip_address(address)
        if isinstance(parsed, IPv6Address):
            parsed = parsed.ipv4_mapped or parsed
        return is_public(parsed) or any(
            _covers(entry, _folded(host), port, parsed) for entry in self._allowed
        )

    async def resolve(self, host: str, port: int) -> list[str]:
        """The addresses of `host` that may be reached. Raises Refused, or OSError if unknown."""
        host = host.strip("[]")
        try:
            found: Sequence[str] = [str(ip_address(host))]
        except ValueError:
            try:
                found = await self._lookup(host, port)
            except ValueError as error:
                raise OSError(f"{host!r} is not a host name") from error
        if allowed := [address for address in found if self.allows(host, port, address)]:
            return allowed
        entry = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        raise Refused(
            f"Refused: {host} is a private address. "
            f'To allow it, the owner adds "{entry}" to network.allow_private.'
        )

    async def connect(
        self, host: str, port: int
    ) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        """A TCP connection to a checked address of `host`. Raises Refused or OSError."""
        *first, last = await self.resolve(host, port)
        for address in first:
            try:
                return await _open(address, port)
            except OSError:
                continue
        return await _open(last, port)


async def _open(address: str, port: int) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    async with asyncio.timeout(_CONNECT_SECONDS):
        return await asyncio.open_connection(address, port)


def _covers(entry: str, host: str, port: int, address: Address) -> bool:
    try:
        return address in ip_network(entry, strict=False)
    except ValueError:
        pass
    try:
        named = urlsplit(f"//{entry}")
        if not named.hostname or named.path or named.port not in (None, port):
            return False
    except ValueError:
        return False
    try:
        return ip_address(named.hostname) == address
    except ValueError:
        return _folded(named.hostname) == host


def _folded(host: str) -> str:
    return host.strip("[]").removesuffix(".").lower()
