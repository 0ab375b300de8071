"""Toolset `a2a`: find out about remote agents, and talk to them."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta

from coterie.actions.assignments import peer_named, peers_of, spec_for_peer
from coterie.actions.core import Core
from coterie.domain.ids import derived_id
from coterie.domain.names import suggest
from coterie.domain.tasks import PEER, Request
from coterie.domain.tools import Call, Intent, Output, Risk, Seat, Tool, ToolError, Toolset
from coterie.protocols.a2a.errands import Unreachable
from coterie.protocols.a2a.peers import locate
from coterie.system.lazy import preload
from coterie.tools.define import tool
from coterie.tools.web.errors import RemoteError
from coterie.tools.web.urls import web_url
lazy from coterie.protocols.a2a.remote import connect

Agent = Annotated[str, Meta(description="A peer's name, or an agent's URL")]

_SKILLS_SHOWN = 50


class A2ATools(Toolset):
    def __init__(self, core: Core) -> None:
        self._core = core
        self._discover = A2ATools.a2a_discover.bind(self)
        self._send = A2ATools.a2a_send.bind(self)

    async def tools(self, seat: Seat) -> Sequence[Tool]:
        return (self._discover, self._send) if seat.leads else (self._discover,)

    def _discover_intent(self, call: Call, agent: str | None) -> Intent:
        peer = locate(self._core.config, self._member(call.seat, agent)) if agent else None
        if peer is None or peer.configured:  # The model chose no part of what goes out.
            return Intent(tool="a2a_discover", risk=Risk.NONE)
        return Intent(tool="a2a_discover", risk=Risk.WEB, url=peer.url)

    @tool(Risk.WEB, _discover_intent)
    async def a2a_discover(self, call: Call, agent: Agent | None = None) -> Output:
        """Read what a remote A2A agent can do. Without `agent`, list the peers."""
        config = self._core.config
        if not agent:
            peers = peers_of(config, call.seat.agent).items()
            listed = "\n".join(f"- {name}: {about}" for name, about in peers)
            return Output(listed or "No peers are configured. Give an agent's URL.")
        await preload("coterie.protocols.a2a.remote")
        try:
            peer = locate(config, self._member(call.seat, agent))
            async with connect(self._core, peer) as remote:
                card = remote.card
        except (RemoteError, Unreachable) as error:
            return Output(str(error), error=True, outside=True)
        skills = [f"- {s.name[:100]}: {s.description[:500]}" for s in card.skills[:_SKILLS_SHOWN]]
        about = f"{card.name[:100]}: {card.description[:2000]}"
        return Output("\n".join([about, *skills]), outside=True)

    @tool(Risk.NONE, pure=True)
    async def a2a_send(self, call: Call, agent: Agent, message: str) -> Request:
        """Message a remote A2A agent and wait for its answer. It remembers your earlier ones."""
        if not message.strip():
            raise ToolError("`message` is empty. Write what you want of the agent.")
        seat, member = call.seat, self._member(call.seat, agent)
        return Request(
            to=member,
            brief=message,
            kind="delegate",
            spec=spec_for_peer(seat, member),
            session=derived_id("s", f"{seat.task.session_id}/{member}"),
        )

    def _member(self, seat: Seat, agent: str) -> str:
        config = self._core.config
        if member := peer_named(config, agent):
            return member
        if "://" not in agent:
            hint = suggest(agent[:100], peers_of(config, seat.agent))
            raise ToolError(f"There is no peer '{agent[:100]}'. {hint} Or give a whole URL.")
        return PEER + web_url(agent)
