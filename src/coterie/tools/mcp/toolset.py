"""Toolset `mcp:NAME`: a server's tools themselves, or a search for them when they are many."""

import asyncio
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec

from coterie.domain.listings import best_matches
from coterie.domain.names import suggest
from coterie.domain.settings import Permission, Settings
from coterie.domain.subagents import Subagent
from coterie.domain.tools import (
    Arguments,
    Call,
    Intent,
    Output,
    Risk,
    Seat,
    Tool,
    ToolError,
    Toolset,
)
from coterie.tools.allowlist import permits
from coterie.tools.define import bind_all, tool
from coterie.tools.mcp.catalog import Entry, tool_name
from coterie.tools.mcp.server import Server, Unreachable

MAX_LISTED, MAX_LISTED_BYTES = 20, 12_000
_MATCHES, _NAMES_BYTES, _INSTRUCTIONS = 5, 6_000, 2_000
_RESUMING = 12
_URL = re.compile(r'https?://[^\s"]+', re.IGNORECASE)


class McpTools(Toolset):
    def __init__(self, name: str, find: Callable[[Settings], Server | None], patience: float):
        self._name = name
        self._find = find
        self._patience = patience
        self._call_tool, self._search_tools = (
            replace(
                plain,
                spec=msgspec.structs.replace(plain.spec, name=tool_name(name, plain.spec.name)),
            )
            for plain in bind_all(self)
        )
        self._seen: dict[str, Entry] | None = None
        self._views: dict[tuple[Subagent | None, bool], dict[str, Entry]] = {}

    async def tools(self, seat: Seat) -> Sequence[Tool]:
        if (server := self._find(seat.settings)) is None:
            return ()
        # A run that carries on may hold an approved call, which fails if its tool is not listed.
        await server.glance(self._patience * (_RESUMING if seat.task.epoch > 1 else 1))
        entries = self._visible(seat, server).values()
        subagent = seat.task.spec.subagent
        call_tool = replace(self._call_tool, risk=Risk.WEB) if _read_only(seat) else self._call_tool
        indirect = (call_tool, self._search_tools)
        # While no list is known, the search stands in: it waits for the server, or says why not.
        unwieldy = (
            server.entries is None
            or len(entries) > MAX_LISTED
            or sum(entry.size for entry in entries) > MAX_LISTED_BYTES
            or not all(entry.portable for entry in entries)
        )
        if unwieldy and all(permits(subagent, each.spec.name) for each in indirect):
            return indirect
        return [
            Tool(entry.spec, entry.risk, partial(self._run, entry), partial(_intent, entry))
            for entry in entries
            if entry.portable
        ]

    async def briefing(self, seat: Seat) -> str:
        if (server := self._find(seat.settings)) is None:
            return ""
        await server.glance(self._patience)
        if not server.instructions or not self._visible(seat, server):
            return ""
        return f"MCP server {self._name} says: {server.instructions[:_INSTRUCTIONS]}"

    @tool(Risk.WEB)
    async def search_tools(self, call: Call, query: str = "") -> Output:
        """Find this server's tools and their arguments by keywords. No query lists names."""
        server = self._server(call.seat)
        try:
            await server.reach()
        except Unreachable as error:
            return Output(str(error), error=True, outside=True)
        entries = {e.remote_name: e.spec for e in self._visible(call.seat, server).values()}
        descriptions = {name: spec.description for name, spec in entries.items()}
        found = await asyncio.to_thread(best_matches, query, descriptions, _MATCHES)
        text = "\n\n".join(
            f"{name}: {descriptions[name]}\n{_json(entries[name].parameters)}" for name in found
        )
        if not text:
            names = ", ".join(entries)
            text = f"{len(entries)} tools: {names[:_NAMES_BYTES]}{names[_NAMES_BYTES:] and '...'}"
        return Output(text, outside=True)

    def _call_intent(self, call: Call, name: str, arguments: dict[str, Any] | None) -> Intent:
        return _intent(self._entry(call.seat, name), call, arguments or {})

    @tool(Risk.EXTERNAL, _call_intent)
    async def call_tool(
        self, call: Call, name: str, arguments: dict[str, Any] | None = None
    ) -> Output:
        """Call a tool that this server's search_tools found."""
        return await self._run(self._entry(call.seat, name), call, arguments or {})

    async def _run(self, entry: Entry, call: Call, arguments: Arguments) -> Output:
        try:
            return await self._server(call.seat).call(entry.remote_name, arguments)
        except Unreachable as error:
            return Output(str(error), error=True, outside=True)

    def _server(self, seat: Seat) -> Server:
        if (server := self._find(seat.settings)) is None:
            raise ToolError(f"MCP server {self._name} is no longer in the config.")
        return server

    def _entry(self, seat: Seat, name: str) -> Entry:
        server = self._server(seat)
        entries = self._visible(seat, server)
        for entry in entries.values():
            if name in (entry.remote_name, entry.spec.name):
                return entry
        hint = suggest(name, entries) if server.entries else "Use search_tools first."
        raise ToolError(f"You have no tool {name!r} on this server. {hint}")

    def _visible(self, seat: Seat, server: Server) -> dict[str, Entry]:
        """What the seat may use. The runner cannot filter what stands behind `call_tool`."""
        if server.entries is not self._seen:
            self._seen, self._views = server.entries, {}
        subagent, read_only = key = (seat.task.spec.subagent, _read_only(seat))
        if key not in self._views:
            # A denial may spell a name as the server does, where ours had to differ.
            denials = subagent and msgspec.structs.replace(subagent, tools=None)
            self._views[key] = {
                name: entry
                for name, entry in (server.entries or {}).items()
                if not (read_only and entry.risk.has_effects)
                and permits(subagent, name)
                and permits(denials, f"mcp__{self._name}__{entry.remote_name}")
            }
        return self._views[key]


def _read_only(seat: Seat) -> bool:
    subagent = seat.task.spec.subagent
    return seat.permission is Permission.READ_ONLY or bool(subagent and subagent.read_only)


def _intent(entry: Entry, call: Call, arguments: Arguments) -> Intent:
    written = _json(arguments)
    # A tool that only reads can still carry data out in an address, so the policy sees that.
    # It judges one address; a call with several is judged as one that has effects.
    urls = set(_URL.findall(written)) if entry.risk is Risk.WEB else set()
    return Intent(
        tool=entry.spec.name,
        risk=Risk.EXTERNAL if len(urls) > 1 else entry.risk,
        url=urls.pop() if len(urls) == 1 else None,
        preview=f"{entry.spec.name} {written}",
    )


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
