"""Claude Code, Codex and ACP agents as members of a team."""

from coterie.domain.clock import Clock
from coterie.domain.execution import Executor, Job
from coterie.domain.tasks import Outcome, Wait
from coterie.system.lazy import preload

_MODULES = {"claude-code": "claude", "codex": "codex", "acp": "acp"}


class _OnFirstUse:
    def __init__(self, module: str, clock: Clock) -> None:
        self._module, self._clock = f"{__name__}.{module}", clock

    async def run(self, job: Job) -> Outcome | Wait:
        module = await preload(self._module)
        executor: Executor = module.executor(self._clock)
        return await executor.run(job)


def coding_executors(clock: Clock) -> dict[str, Executor]:
    return {route: _OnFirstUse(module, clock) for route, module in _MODULES.items()}
