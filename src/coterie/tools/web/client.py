"""An HTTP client that connects only where the address guard allows, on every redirect too."""

import socket

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from aiohttp.helpers import is_ip_address

from coterie.tools.web.guard import AddressGuard


def guarded_session(guard: AddressGuard) -> aiohttp.ClientSession:
    """Its requests raise `Refused`. It ignores proxy variables, which would bypass the guard."""

    async def check_literal(
        request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        # aiohttp does not ask the resolver about a host that is already an address.
        if (host := request.url.raw_host) and is_ip_address(host):
            await guard.resolve(host, request.url.port or 0)
        return await send(request)

    connector = aiohttp.TCPConnector(resolver=_Resolver(guard), use_dns_cache=False)
    return aiohttp.ClientSession(
        connector=connector, middlewares=(check_literal,), trust_env=False, max_field_size=65_536
    )


class _Resolver(AbstractResolver):
    def __init__(self, guard: AddressGuard):
        self._guard = guard

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=0,
                flags=socket.AI_NUMERICHOST,
            )
            for address in await self._guard.resolve(host, port)
        ]

    async def close(self) -> None:
        return None
