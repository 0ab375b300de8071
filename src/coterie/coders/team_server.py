"""Coterie's tools as an MCP server, for one process of one run."""

import asyncio
import base64
import contextlib
import hmac
import os
import secrets
import sys
from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass

import msgspec

from coterie.coders import bridge
from coterie.coders.link import MAX_LINE_BYTES, Json, Link, Peer
from coterie.coders.turn import Turn
from coterie.domain.models import ToolSpec
from coterie.domain.tools import Output

NAME = "coterie"
FILE_AND_SHELL_TOOLS = ("read_file", "write_file", "edit_file", "grep", "glob", "shell")
_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")


@dataclass(frozen=True)
class Launch:
    """How a program starts it."""

    command: str
    args: list[str]
    env: dict[str, str]


@contextlib.asynccontextmanager
async def team_server(turn: Turn, withheld: Collection[str]) -> AsyncIterator[Launch]:
    key = secrets.token_hex(32)

    async def admit(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer):
            try:
                shown = await reader.readexactly(len(key) + 1)
            except EOFError, ConnectionError:
                return
            if hmac.compare_digest(shown, f"{key}\n".encode()):
                peer = Peer(Link(reader, writer), turn.spawn)
                await peer.serve(_Session(turn, peer, withheld).answer)

    def connected(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        turn.spawn(admit(reader, writer))

    server = await asyncio.start_server(connected, "127.0.0.1", 0, limit=MAX_LINE_BYTES)
    with contextlib.closing(server):
        args = ["-IS", os.path.realpath(bridge.__file__), str(server.sockets[0].getsockname()[1])]
        yield Launch(os.path.realpath(sys.executable), args, {bridge.KEY_VARIABLE: key})


class _Session:
    def __init__(self, turn: Turn, peer: Peer, withheld: Collection[str]) -> None:
        self._turn, self._peer, self._withheld = turn, peer, withheld

    async def answer(self, method: str, params: Json) -> Json | None:
        match method:
            case "initialize":
                asked = params.get("protocolVersion")
                return {
                    "protocolVersion": asked if asked in _VERSIONS else _VERSIONS[-1],
                    "capabilities": {"tools": {"listChanged": True}},
                    "serverInfo": {"name": NAME, "version": "1"},
                }
            case "ping":
                return {}
            case "tools/list":
                tools = [
                    {"name": s.name, "description": s.description, "inputSchema": s.parameters}
                    for s in self._specs()
                ]
                return {"tools": tools}
            case "tools/call":
                return _result(await self._call(str(params.get("name")), params.get("arguments")))
        return None

    async def _call(self, name: str, arguments: object) -> Output:
        if name in self._withheld:
            return Output(f"There is no tool '{name}' here. Use your own.", error=True)
        before = self._specs()
        output = await self._turn.call(name, msgspec.json.encode(arguments or {}).decode())
        if self._specs() != before:
            self._peer.notify("notifications/tools/list_changed")
        return output

    def _specs(self) -> list[ToolSpec]:
        return [spec for spec in self._turn.job.toolbox.specs if spec.name not in self._withheld]


def _result(output: Output) -> Json:
    images = [
        {"type": "image", "mimeType": file.media_type, "data": base64.b64encode(file.data).decode()}
        for file in output.files
        if file.media_type.startswith("image/")
    ]
    return {"content": [{"type": "text", "text": output.text}, *images], "isError": output.error}
