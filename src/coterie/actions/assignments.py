"""Who a task goes to, where it works and under what grant. Asking never widens authority."""

from pathlib import Path

from msgspec.structs import replace

from coterie.actions.core import Core
from coterie.config.agent_files import Roster, choose_model
from coterie.domain.errors import Forbidden, Invalid, NotFound
from coterie.domain.names import no_such_agent, suggest
from coterie.domain.settings import AgentSettings, Config, Permission, lowest
from coterie.domain.subagents import Subagent
from coterie.domain.tasks import PEER, Grant, Spec
from coterie.domain.tools import Seat


def teammate(config: Config, name: str | None) -> AgentSettings:
    """The agent of that name, or the default one."""
    team = config.team
    if not team:
        raise Invalid("There are no agents yet. Run `coterie` to set one up, or `coterie demo`.")
    if name is None:
        return next(iter(team.values()))
    if agent := team.get(name) or {n.casefold(): a for n, a in team.items()}.get(name.casefold()):
        return agent
    if name in config.agents:
        raise NotFound(f"The agent '{name}' is archived. Restore it to give it work.")
    raise NotFound(no_such_agent(name, team))


def peer_named(config: Config, name: str) -> str | None:
    """The member, if `name` is a configured peer's, written with or without its prefix."""
    wanted = name.casefold().removeprefix(PEER)
    return next((PEER + peer for peer in config.a2a.peers if peer.casefold() == wanted), None)


def peers_of(config: Config, caller: AgentSettings) -> dict[str, str]:
    """The name and description of each peer that the caller may ask."""
    return {
        name: f"(remote) {peer.description[:200]}".strip()
        for name, peer in config.a2a.peers.items()
        if may_ask(caller, name)
    }


def workspace_of(core: Core, agent: AgentSettings, origin: str | None) -> str:
    return agent.workspace or origin or str(core.home.workspace(agent.name))


async def spec_for_request(
    core: Core, name: str | None, origin: str | None, approver: str | None
) -> tuple[str, Spec]:
    """The assignee and spec of a new request. With an `origin`, `name` may be an agent file's."""
    peer = peer_named(core.config, name or "")
    try:
        agent = teammate(core.config, None if peer else name)
    except NotFound:
        if name is None or origin is None or name in core.config.agents:
            raise
        roster = await core.agent_files.roster(Path(origin))
        if (subagent := roster.get(name)) is None:
            names = [*core.config.team, *(known.name for known in roster)]
            raise NotFound(no_such_agent(name, names)) from None
        grant = Grant(workspace=origin, origin=origin, approver=approver)
        default = Spec(agent=teammate(core.config, None).name, grant=grant)
        return subagent.name, as_subagent(default, subagent, core.config, roster)
    grant = Grant(workspace=workspace_of(core, agent, origin), origin=origin, approver=approver)
    return peer or agent.name, Spec(agent=agent.name, grant=grant)


def may_ask(caller: AgentSettings, name: str) -> bool:
    return caller.delegates_to is None or name in caller.delegates_to or name == caller.name


def _refuse_unless_may_ask(caller: AgentSettings, name: str) -> None:
    if not may_ask(caller, name):
        allowed = suggest(name, caller.delegates_to or ())
        raise Forbidden(f"'{name}' is not in your delegates_to. {allowed}")


def assign(core: Core, seat: Seat, name: str) -> tuple[str, Spec]:
    """The assignee and spec of work that an agent gives to a teammate or to a peer."""
    if peer := peer_named(core.config, name):
        return peer, spec_for_peer(seat, peer)
    agent = teammate(core.config, name)
    return agent.name, spec_for_teammate(core, seat, agent)


def spec_for_peer(seat: Seat, member: str) -> Spec:
    """Nothing here can cap a peer, so the caller's own grant decides what may be sent to it."""
    _refuse_unless_may_ask(seat.agent, member.removeprefix(PEER))
    grant = seat.task.spec.grant
    under = tuple(dict.fromkeys((*grant.under, seat.agent.name)))
    return Spec(agent=seat.agent.name, grant=replace(grant, under=under))


def spec_for_teammate(core: Core, seat: Seat, agent: AgentSettings) -> Spec:
    """It keeps its own tools and workspace, and its own permission only if the caller names it."""
    caller, grant = seat.agent, seat.task.spec.grant
    _refuse_unless_may_ask(caller, agent.name)
    trusted = agent.name in (caller.delegates_to or ())
    # What caps the caller caps its teammate too, or one trusted name would lift every cap above.
    under = grant.under if trusted else tuple(dict.fromkeys((*grant.under, caller.name)))
    in_project = seat.task.project_id is not None
    workspace = grant.workspace if in_project else workspace_of(core, agent, grant.origin)
    toolsets = grant.toolsets if agent.name == caller.name else None
    return Spec(
        agent=agent.name, grant=replace(grant, workspace=workspace, under=under, toolsets=toolsets)
    )


def spec_for_copy(seat: Seat) -> Spec:
    spec = seat.task.spec
    grant = replace(spec.grant, workspace=str(seat.workspace))
    return Spec(agent=spec.agent, grant=grant, subagent=spec.subagent, models=spec.models)


def as_subagent(caller: Spec, subagent: Subagent, config: Config, roster: Roster) -> Spec:
    route = choose_model(subagent, config, roster.hum_model).route
    ceiling = caller.grant.ceiling
    if subagent.read_only:
        ceiling = lowest(ceiling, Permission.READ_ONLY)
    return replace(
        caller,
        subagent=subagent,
        grant=replace(caller.grant, ceiling=ceiling),
        models=(route,) if route else caller.models,
        worktree=subagent.worktree,
    )
