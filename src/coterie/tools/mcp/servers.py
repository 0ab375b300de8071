"""Every MCP server of this process, shared by all agents."""

import asyncio

from coterie.domain.clock import Clock, SystemClock
from coterie.domain.settings import Settings
from coterie.domain.tools import Toolset
from coterie.tools.mcp.catalog import Launch
from coterie.tools.mcp.server import Server
from coterie.tools.mcp.toolset import McpTools


class McpServers:
    """`patience` is how long, once, runs wait for a server's first list of tools."""

    def __init__(self, clock: Clock | None = None, *, patience: float = 5):
        self._clock = clock or SystemClock()
        self._patience = patience
        self._servers: dict[str, Server] = {}
        self._toolsets: dict[str, McpTools] = {}
        self._retiring: dict[Server, asyncio.Task[None]] = {}

    def toolset(self, name: str) -> Toolset:
        """The toolset `mcp:NAME`. Its server starts when an agent first needs it."""
        if name not in self._toolsets:
            self._toolsets[name] = McpTools(
                name, lambda settings: self._server(name, settings), self._patience
            )
        return self._toolsets[name]

    def apply(self, settings: Settings) -> None:
        """Stop the servers whose entry was edited or removed, once their calls have ended."""
        for name, server in list(self._servers.items()):
            if server.launch != _launch(name, settings):
                del self._servers[name]
                self._retiring[server] = asyncio.create_task(self._retire(server))

    async def close(self) -> None:
        servers = [*self._servers.values(), *self._retiring]
        self._servers.clear()
        await asyncio.gather(*(server.close() for server in servers))
        await asyncio.gather(*self._retiring.values())

    def _server(self, name: str, settings: Settings) -> Server | None:
        self.apply(settings)
        if name not in self._servers and (launch := _launch(name, settings)):
            self._servers[name] = Server(name, launch, self._clock, settings.secrets.redact)
        return self._servers.get(name)

    async def _retire(self, server: Server) -> None:
        await server.finish_calls()
        await server.close()
        del self._retiring[server]


def _launch(name: str, settings: Settings) -> Launch | None:
    if (entry := settings.config.mcp_servers.get(name)) is None:
        return None
    names = filter(None, (*entry.pass_env, entry.token_env))
    return Launch(entry, {key: value for key in names if (value := settings.secrets.get(key))})
