"""Which coding agents can run here, and what the others lack."""

import asyncio
import os
import subprocess
from collections.abc import Mapping, Sequence

from msgspec import Struct

from coterie.coders import acp, claude, codex_config
from coterie.coders.link import ProgramError
from coterie.config.programs import CLAUDE_CODE, CODEX, Program
from coterie.domain.settings import Settings
from coterie.tools.sandbox.wrapping import sandbox_problem
from coterie.tools.shell.environment import scrubbed

_STATUS_SECONDS = 20


class Readiness(Struct, frozen=True, kw_only=True):
    route: str
    title: str
    used: bool  # The config names it.
    path: str | None = None
    problem: str | None = None  # It cannot run until this is put right.
    warning: str | None = None


async def coding_agents(settings: Settings, *, only_used: bool = False) -> list[Readiness]:
    """Asks each program whether it is signed in, which calls no model."""
    config = settings.config
    routes = [agent.model for agent in config.team.values()]
    routes += filter(None, (config.subagents.model, *config.subagents.models.values()))
    used = {*routes, *(route.partition("/")[0] for route in routes)}
    env = scrubbed(os.environ, settings.secrets)
    checks = [
        asyncio.to_thread(_examine, program, program.route in used, env)
        for program in (CLAUDE_CODE, CODEX)
        if program.route in used or not only_used
    ]
    found = list(await asyncio.gather(*checks))
    for name, agent in config.acp_agents.items():
        if (route := f"acp/{name}") in used or not only_used:
            problem = await asyncio.to_thread(acp.problem, agent)
            used_here, path = route in used, agent.command
            found.append(
                Readiness(route=route, title=name, used=used_here, path=path, problem=problem)
            )
    return found


def _examine(program: Program, used: bool, env: dict[str, str]) -> Readiness:
    problem, warning = None, None
    if not (path := program.find(os.environ)):
        problem = program.missing
    else:
        try:
            problem, warning = (_claude if program is CLAUDE_CODE else _codex)(path, env)
        except ProgramError as error:
            problem = str(error)
    return Readiness(
        route=program.route,
        title=program.title,
        used=used,
        path=path,
        problem=problem,
        warning=warning,
    )


def _claude(path: str, env: dict[str, str]) -> tuple[str | None, str | None]:
    env = env | {name: os.environ[name] for name in claude.SIGN_IN if name in os.environ}
    why = sandbox_problem()
    warning = why and f"Each of its commands will need approval. {why}"
    return _signed_out([path, "auth", "status"], env, f"{path} auth login"), warning


def _codex(path: str, env: dict[str, str]) -> tuple[str | None, str | None]:
    why = sandbox_problem()
    warning = why and f"It will use Coterie's tools, and each command will need approval. {why}"
    provider = codex_config.own_provider(codex_config.own_config())
    if not provider or provider.get("requires_openai_auth"):
        return _signed_out([path, "login", "status"], env, f"{path} login"), warning
    if (name := provider.get("env_key")) and name not in os.environ:
        return f"Its model provider needs {name}. Export that where Coterie starts.", warning
    return None, warning


def _signed_out(argv: Sequence[str], env: Mapping[str, str], remedy: str) -> str | None:
    try:
        done = subprocess.run(
            argv,
            env=env,
            cwd="/",
            input="",
            capture_output=True,
            text=True,
            timeout=_STATUS_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"It does not start: {error}. Reinstall it."
    return f"It is not signed in. Run `{remedy}`." if done.returncode else None
