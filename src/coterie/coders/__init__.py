"""Claude Code, Codex and ACP agents as members of a team."""

from coterie.domain.clock import Clock
from coterie.domain.execution import Executor, Job
from coterie.domain.tasks import Outcome, Wait
from coterie.system.lazy import preload
lazy from coterie.coders.executor import carry_on

_MODULES = {"claude-code": "claude", "codex": "codex", "acp": "acp"}  # Each has a `converse`.


class _CodingAgent:
    def __init__(self, module: str, clock: Clock) -> None:
        self._module, self._clock = f"{__name__}.{module}", clock

    async def run(self, job: Job) -> Outcome | Wait:
        program = await preload(self._module)
        await preload(f"{__name__}.executor")
        return await carry_on(job, program.converse, self._clock)


def coding_executors(clock: Clock) -> dict[str, Executor]:
    return {route: _CodingAgent(module, clock) for route, module in _MODULES.items()}
