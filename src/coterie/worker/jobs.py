"""Turns a claimed task and the current config into what an executor needs."""

import contextlib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from msgspec.structs import replace

from coterie.actions.approvals import StoredApprovers
from coterie.actions.core import Core
from coterie.config.routes import is_coding_agent
from coterie.domain.errors import CoterieError, Invalid, NotFound
from coterie.domain.execution import Executor, Job, Journal
from coterie.domain.models import Models
from coterie.domain.names import suggest
from coterie.domain.tasks import Outcome, Task
from coterie.domain.tools import Seat, Toolset
from coterie.tools import worktrees
from coterie.tools.excerpts import result_bytes
from coterie.tools.instructions import workspace_instructions
from coterie.tools.places import real
from coterie.tools.runner import CallRunner, Invoke
from coterie.worker.acceptance import CheckCommand
from coterie.worker.persona import persona

_CODING_AGENT_WINDOW = 200_000


@dataclass(frozen=True)
class Jobs:
    """`executors` has keys for a task's kind (`compact`), an assignee's prefix (`reviewer`) or a
    model's provider (`codex`); the key `model` serves all other tasks."""

    core: Core
    models: Models
    executors: Mapping[str, Executor]
    toolsets: Callable[[Seat], Sequence[Toolset]]
    check_command: CheckCommand
    invoke: Invoke

    async def prepare(self, task: Task, journal: Journal) -> tuple[Job, Executor]:
        core, spec = self.core, task.spec
        agent = core.config.agents.get(spec.agent)
        if agent is None:
            raise NotFound(
                f"The agent '{spec.agent}' is no longer in the config. "
                f"{suggest(spec.agent, core.config.agents)} Put it back, then retry {task.id}."
            )
        if agent.archived and not journal.progress.briefed:
            raise Invalid(f"'{agent.name}' is archived. Restore it, then retry {task.id}.")
        task = replace(task, brief=core.settings.secrets.redact(task.brief))
        seat = Seat(task, agent, await self._workspace(task), core.home, core.settings)
        chain = _chain((*spec.models, *agent.chain))
        window = _CODING_AGENT_WINDOW
        if not is_coding_agent(chain[0]):
            await self.models.warm(chain[:1])
            window = self.models.describe(chain[0]).window
        toolsets = self.toolsets(seat)
        tools = [tool for toolset in toolsets for tool in await toolset.tools(seat)]
        if not journal.progress.briefed:
            for toolset in toolsets:
                journal.record(*await toolset.news(seat, journal.transcript))

        async def briefing() -> str:
            parts = [await toolset.briefing(seat) for toolset in toolsets]
            return "\n\n".join(filter(None, (*parts, workspace_instructions(seat.workspace))))

        limit, role = result_bytes(window), spec.subagent
        job = Job(
            seat=seat,
            journal=journal,
            toolbox=CallRunner(seat, tools, journal, StoredApprovers(core.db), limit, self.invoke),
            chain=chain,
            window=window,
            result_bytes=limit,
            max_turns=min((role and role.max_turns) or agent.max_turns, agent.max_turns),
            effort=(role and role.effort) or agent.effort,
            persona=persona(seat),
            briefing=briefing,
        )
        return job, self._executor(task, chain[0])

    async def wrap_up(self, task: Task, outcome: Outcome) -> Outcome:
        """Commit what a task left in its worktree, however it ended, and say where that is."""
        if not task.spec.worktree:
            return outcome
        report = ""
        try:
            with contextlib.suppress(NotFound):
                report = await worktrees.finish(self.core.home.worktrees / task.id)
        except CoterieError as error:
            report = str(error)
        return replace(outcome, text=f"{outcome.text}\n\n{report}".strip())

    def _executor(self, task: Task, model: str) -> Executor:
        member, colon, _ = task.assignee.partition(":")
        keys = (
            task.kind,
            member if colon else "",
            model.partition("/")[0] if is_coding_agent(model) else "",
        )
        return self.executors[next((key for key in keys if key in self.executors), "model")]

    async def _workspace(self, task: Task) -> Path:
        home = self.core.home
        folder = task.spec.grant.workspace or str(home.workspace(task.spec.agent))
        if not os.path.isdir(folder):
            own = home.workspace(task.spec.agent)
            # Another machine that opened the task may have its home elsewhere.
            if not Path(folder).match(str(own.relative_to(home.root))):
                raise Invalid(f"The workspace {folder} is not a folder. Create it, then retry.")
            own.mkdir(parents=True, exist_ok=True)
            folder = str(own)
        if task.spec.worktree:
            place = home.worktrees / task.id
            return (await worktrees.prepare(Path(folder), place, task.id, task.spec.base)).workspace
        status = os.stat(folder)
        return _resolved(folder, status.st_dev, status.st_ino, int(self.core.clock.now()))


@lru_cache(256)
def _resolved(folder: str, device: int, inode: int, second: int) -> Path:
    """Kept for a second at most, since a folder's own status does not show that a parent moved."""
    return real(folder)


def _chain(models: Sequence[str]) -> tuple[str, ...]:
    """A session cannot move between Coterie's own loop and another program."""
    if is_coding_agent(models[0]):
        return (models[0],)
    return tuple(dict.fromkeys(model for model in models if not is_coding_agent(model)))
