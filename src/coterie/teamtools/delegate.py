"""`delegate`: hand a self-contained task to a sub-agent."""

from collections.abc import Sequence
from dataclasses import replace as replace_field
from typing import Annotated, Any

from msgspec import Meta
from msgspec.structs import replace

from coterie.actions.assignments import (
    as_subagent,
    assign,
    may_ask,
    peer_named,
    peers_of,
    spec_for_copy,
)
from coterie.actions.core import Core
from coterie.config.agent_files import Roster
from coterie.config.agent_files.roster import summary
from coterie.config.routes import is_coding_agent, route_problem
from coterie.domain.names import no_such_agent
from coterie.domain.settings import Config, Permission
from coterie.domain.tasks import Request, Spec, is_peer
from coterie.domain.tools import Call, Risk, Seat, Tool, ToolError, Toolset
from coterie.tools.allowlist import permits
from coterie.tools.define import tool
from coterie.tools.schemas import validator_for

_EDITING_TOOLS = ("write_file", "edit_file", "shell")


class DelegateTools(Toolset):
    def __init__(self, core: Core) -> None:
        self._core = core
        self._delegate = DelegateTools.delegate.bind(self)
        self._find_agents = DelegateTools.find_agents.bind(self)
        self._offered: dict[str, tuple[Config, Roster, Sequence[Tool]]] = {}  # By agent.

    async def tools(self, seat: Seat) -> Sequence[Tool]:
        if not seat.leads:
            return ()
        roster = await self._core.agent_files.roster(seat.workspace)
        config, known = self._core.config, self._offered.get(seat.agent.name)
        if known is None or known[0] is not config or known[1] is not roster:
            known = self._offered[seat.agent.name] = (config, roster, self._describe(seat, roster))
        return known[2]

    def _describe(self, seat: Seat, roster: Roster) -> Sequence[Tool]:
        # In the tool rather than the frozen system prompt, so that a new agent file shows at once.
        teammates = "".join(
            f"\n- {name}: {about}".rstrip(": ")
            for name, about in self._members(seat).items()
            if name != seat.agent.name
        )
        spec = self._delegate.spec
        described = f"{spec.description} Agents:{teammates}\n{roster.listing()}"
        delegate = replace_field(self._delegate, spec=replace(spec, description=described))
        return (delegate, self._find_agents) if roster.unlisted else (delegate,)

    @tool(Risk.NONE, pure=True)
    async def delegate(
        self,
        call: Call,
        task: str,
        agent: Annotated[str, Meta(description="Default: a copy of you")] | None = None,
        model: Annotated[str, Meta(description="provider/model")] | None = None,
        toolsets: list[str] | None = None,
        output_schema: dict[str, Any] | None = None,
        worktree: Annotated[bool, Meta(description="Work on its own git branch")] | None = None,
        base: Annotated[str, Meta(description="Branch its worktree starts from")] | None = None,
        background: Annotated[bool, Meta(description="Report later")] | None = None,
    ) -> Request:
        """Give a self-contained task to a sub-agent, which sees nothing else. Several calls in
        one reply run in parallel."""
        seat, config = call.seat, self._core.config
        if not task.strip():
            raise ToolError("`task` is empty. Say all that the sub-agent needs to know.")
        if model and (problem := route_problem(model, config, self._core.settings.known)):
            raise ToolError(f"{problem} Or leave `model` out.")
        if wider := [name for name in toolsets or () if name not in seat.toolsets]:
            raise ToolError(
                f"`toolsets` must be a subset of yours ({', '.join(seat.toolsets)}), "
                f"and '{wider[0]}' is not one of them."
            )
        if output_schema is not None:
            validator_for(output_schema)
        name, spec = self._choose(seat, agent, await self._core.agent_files.roster(seat.workspace))
        worktree = worktree or bool(base)
        if is_peer(name) and (model or toolsets or worktree):
            raise ToolError(f"{agent} is remote. Leave out `model`, `toolsets` and `worktree`.")
        granted = spec.grant.toolsets if toolsets is None else tuple(toolsets)
        spec = replace(
            spec,
            grant=replace(spec.grant, subagent=not is_peer(name), toolsets=granted),
            models=(model, *spec.models) if model else spec.models,
            output_schema=output_schema,
            worktree=bool(worktree) or spec.worktree,
            base=base or None,
        )
        if model and is_coding_agent(model) and "core" not in seat.toolsets:
            raise ToolError(f"{model} edits files and runs commands, and you may not. Use another.")
        self._refuse_useless_editor(seat, name, spec)
        if background is None:
            background = bool(spec.subagent and spec.subagent.background)
        return Request(
            to=name,
            brief=task,
            kind="delegate",
            spec=spec,
            background=background,
            pool=f"subagents/{seat.task.session_id}",
            pool_size=config.subagents.max_parallel,
        )

    @tool(Risk.NONE, pure=True)
    async def find_agents(self, call: Call, query: str) -> str:
        """Search the agents that `delegate` does not list."""
        roster = await self._core.agent_files.roster(call.seat.workspace)
        return "\n".join(map(summary, roster.search(query))) or "None matches. Try other words."

    def _members(self, seat: Seat) -> dict[str, str]:
        config = self._core.config
        agent = config.agents.get(seat.agent.name, seat.agent)
        team = {n: a.description[:200] for n, a in config.team.items() if may_ask(agent, n)}
        return team | peers_of(config, agent)

    def _choose(self, seat: Seat, name: str | None, roster: Roster) -> tuple[str, Spec]:
        config = self._core.config
        if not name or name == seat.task.assignee:
            return seat.task.assignee, spec_for_copy(seat)
        if name in config.team or peer_named(config, name):
            return assign(self._core, seat, name)
        if subagent := roster.get(name):
            return subagent.name, as_subagent(spec_for_copy(seat), subagent, config, roster)
        names = [*self._members(seat), *(known.name for known in roster)]
        raise ToolError(no_such_agent(name, names))

    def _refuse_useless_editor(self, seat: Seat, name: str, spec: Spec) -> None:
        """Under `ask`, each edit of a sub-agent would be denied, after its tokens were spent."""
        config = self._core.config
        agent = config.agents[spec.agent]
        child = replace_field(seat, task=replace(seat.task, assignee=name, spec=spec), agent=agent)
        can_edit = "core" in child.toolsets and any(
            permits(spec.subagent, editing) for editing in _EDITING_TOOLS
        )
        can_ask = config.subagents.approvals == "ask" and spec.grant.approver
        stuck = can_edit and agent.approvals == "human" and not can_ask
        if stuck and child.permission is Permission.ASK:
            raise ToolError(
                f"'{name}' can edit, and under permission `ask` nobody could approve its "
                "edits. Use `explore` and edit yourself, or have the owner set "
                "`subagents.approvals: ask` or a reviewer."
            )
