"""`team` and `handoff`: working with teammates in a project thread."""

from collections.abc import Sequence
from dataclasses import replace as replace_field
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from coterie.actions.addressing import names_of, why_unreachable
from coterie.actions.assignments import assign, may_ask, peer_named, peers_of, spec_for_teammate
from coterie.actions.core import Core
from coterie.actions.project_work import in_role, project_request
from coterie.actions.roles import HANDOFF
from coterie.domain.projects import Role, role_of
from coterie.domain.settings import AgentSettings
from coterie.domain.tasks import PEER, Request, Task
from coterie.domain.tools import Call, Risk, Seat, Tool, ToolError, Toolset
from coterie.queries.projects import active_tasks
from coterie.store.database import Reader
from coterie.threads.mentions import Mention, is_role_name
from coterie.threads.projects import channel_of, fold, get_project
from coterie.threads.roles import roles_in
from coterie.threads.threads import get_thread
from coterie.tools.define import bind_all, tool


class HandoffTools(Toolset):
    def __init__(self, core: Core) -> None:
        self._core = core
        self._tools = bind_all(self)

    async def tools(self, seat: Seat) -> Sequence[Tool]:
        return self._tools if await self._in_project_thread(seat) else ()

    async def briefing(self, seat: Seat) -> str:
        if not await self._in_project_thread(seat):
            return ""
        return (
            "You are in a thread that people and agents share, and your answer is posted there. "
            "Writing @name calls nobody: use `handoff`."
        )

    @tool(Risk.NONE, pure=True)
    async def team(self, call: Call) -> str:
        """List your teammates and their roles in this thread."""
        seat, thread_id = call.seat, call.seat.task.thread_id or ""
        roles, tasks = await self._core.db.read(
            lambda db: (roles_in(db, thread_id), active_tasks(db, thread_id))
        )
        states = {Role(task.assignee, task.role): task.status for task in tasks[::-1] if task.role}
        lines = []
        for agent in self._core.config.team.values():
            if may_ask(seat.agent, agent.name):
                held = [f"{r} {states.get(r, 'idle')}" for r in roles if r.agent == agent.name]
                here = f" Here: {', '.join(held[:20])}." if held else ""
                lines.append(f"- {self._describe(seat, agent)}{here}")
        peers = peers_of(self._core.config, seat.agent)
        return "\n".join([*lines, *(f"- {name} {about}" for name, about in peers.items())])

    @tool(Risk.NONE, pure=True)
    async def handoff(
        self,
        call: Call,
        agent: str,
        task: str,
        role: Annotated[str, Meta(description="A separate session, such as review")] | None = None,
    ) -> Request:
        """Hand work to a teammate, who sees this thread, and wait for the answer. Several calls
        in one reply run in parallel."""
        if not task.strip():
            raise ToolError("`task` is empty. Say what your teammate should do.")
        seat = call.seat
        wanted = self._choose(agent, role)
        assignee, spec = assign(self._core, seat, wanted.agent)

        def request(db: Reader) -> Request:
            thread = get_thread(db, seat.task.thread_id or "")
            project = get_project(db, thread.project_id or "")
            made = project_request(project, assignee, task, HANDOFF, spec)
            made = in_role(made, thread, wanted)
            if made.session == seat.task.session_id:
                raise ToolError(f"You are {wanted}. Do it yourself, or name another `role`.")
            if _waits_on(db, made.session, seat.task):
                raise ToolError(
                    f"That would be a cycle: {wanted} is waiting on you. "
                    "Finish, and put what you need from it in your answer."
                )
            return made

        return await self._core.db.read(request)

    async def _in_project_thread(self, seat: Seat) -> bool:
        thread_id = seat.task.thread_id
        if not (seat.leads and seat.task.project_id and thread_id):
            return False
        return await self._core.db.read(lambda db: channel_of(db, thread_id)) is not None

    def _describe(self, seat: Seat, agent: AgentSettings) -> str:
        spec = spec_for_teammate(self._core, seat, agent)
        theirs = replace_field(seat, task=replace(seat.task, spec=spec), agent=agent)
        notes = (
            agent.display_name,
            "you" if agent.name == seat.agent.name else "",
            f"permission {theirs.permission}",
        )
        return f"{agent.name} ({', '.join(filter(None, notes))}). {agent.description[:200]}".strip()

    def _choose(self, written: str, role: str | None) -> Role:
        """Models also write a teammate as people do: `@name:role`."""
        config = self._core.config
        written = written.strip().removeprefix("@").removeprefix(PEER)
        name, _, suffix = fold(written[:200]).partition(":")
        mention, peer = Mention(name, names_of(config).get(name, ())), peer_named(config, name)
        if not peer and (problem := why_unreachable(config, mention)):
            raise ToolError(problem)
        role = "-".join(fold(role or suffix).split())
        if role and not is_role_name(role):
            raise ToolError("`role` is a short name of letters, digits and '-', such as review.")
        return role_of(peer or mention.agents[0], role)


def _waits_on(db: Reader, session_id: str | None, task: Task) -> bool:
    """By parent links: an asker that has yet to end its run has no row in `waits`."""
    return bool(
        db.row(
            "WITH RECURSIVE askers (id) AS (SELECT CAST(? AS TEXT) UNION ALL"
            " SELECT parent_id FROM tasks JOIN askers ON tasks.id = askers.id WHERE awaited = 1)"
            " SELECT 1 FROM askers JOIN tasks ON tasks.id = askers.id"
            " WHERE session_id = ? AND settled_at IS NULL",
            *(task.id, session_id),
        )
    )
