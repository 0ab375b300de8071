"""What `coterie doctor` checks. A check is a function, listed in `CHECKS`."""

import asyncio
import importlib.util
import shutil
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Literal

import apsw
from msgspec import Struct

from coterie.actions.core import Core
from coterie.app.application import open_core
from coterie.app.upkeep.read_ahead import read_ahead
from coterie.coders.readiness import coding_agents
from coterie.config.live import LiveSettings
from coterie.config.routes import is_coding_agent
from coterie.config.serving import server_url
from coterie.domain.errors import CoterieError, Invalid, Unavailable
from coterie.domain.tasks import Interrupt
from coterie.models.endpoints import find_endpoint
from coterie.models.probe import probe
from coterie.queries.channels import health
from coterie.store.database import Reader
from coterie.tools.browser.programs import find_chromium
from coterie.tools.sandbox.wrapping import sandbox_problem
lazy from coterie.protocols.a2a.peers import locate
lazy from coterie.protocols.a2a.remote import connect

Verdict = Literal["ok", "warning", "problem"]
Findings = AsyncIterator[tuple[Verdict, str]]
Check = Callable[[LiveSettings], Findings]


class Finding(Struct, frozen=True):
    check: str
    verdict: Verdict
    text: str


async def config(settings: LiveSettings) -> Findings:
    if team := settings.config.team:
        yield "ok", f"{settings.home.config} has {', '.join(team)}."
    else:
        yield "problem", "There are no agents yet. Run `coterie` to set some up."
    for warning in settings.warnings:
        yield "warning", warning


async def keys(settings: LiveSettings) -> Findings:
    problems = key_problems(settings)
    for provider in _providers(settings):
        if provider in problems:
            yield "problem", f"{provider}: {problems[provider]}"
        elif (endpoint := find_endpoint(provider, settings)) and endpoint.key:
            yield "ok", f"{provider}: {endpoint.key_env} is set."
        else:
            yield "ok", f"{provider} needs no key."
    for name, peer in settings.config.a2a.peers.items():
        if peer.token_env and not settings.secrets.get(peer.token_env):
            yield "problem", f"Peer {name}: {peer.token_env} is not set. Put its token in .env."


async def models(settings: LiveSettings) -> Findings:
    """It costs a few tokens for each model, so it is not in `CHECKS`."""
    for model in _models(settings):
        try:
            await probe(settings, model)
            yield "ok", f"{model} answered."
        except Interrupt:
            yield "warning", f"{model} is reachable, but its quota is used up for now."
        except CoterieError as error:
            yield "problem", str(error)


async def peers(settings: LiveSettings) -> Findings:
    """It starts no work at a peer. It uses the network, so it is not in `CHECKS`."""
    if not (names := settings.config.a2a.peers):
        return

    async def try_peer(core: Core, name: str) -> tuple[Verdict, str]:
        try:
            async with connect(core, locate(core.config, name)) as remote:
                await remote.check_token()
        except CoterieError as error:
            return "problem", str(error)
        return "ok", f"{name} answered, as {remote.card.name[:100]}."

    async with open_core(settings) as core:
        found = await asyncio.gather(*(try_peer(core, name) for name in names))
    for finding in found:
        yield finding


async def coders(settings: LiveSettings) -> Findings:
    for found in await coding_agents(settings, only_used=True):
        if found.problem:
            yield "problem", f"{found.route}: {found.problem}"
        elif found.warning:
            yield "warning", f"{found.route}: {found.warning}"
        else:
            yield "ok", f"{found.route} runs {found.path}."


async def sandbox(settings: LiveSettings) -> Findings:
    if problem := await asyncio.to_thread(sandbox_problem):
        yield "warning", f"Every shell command will need approval. {problem}"
    else:
        yield "ok", "Shell commands run in a sandbox."


async def git(settings: LiveSettings) -> Findings:
    if program := shutil.which("git"):
        yield "ok", program
    else:
        yield "warning", "It is not on PATH, so sub-agents cannot use worktrees. Install git."


async def chromium(settings: LiveSettings) -> Findings:
    try:
        program = find_chromium(settings.config.browser.executable)
        if not importlib.util.find_spec("playwright"):
            raise Invalid("Playwright is missing. Install Coterie with its `browser` extra.")
        yield "ok", program
    except CoterieError as error:
        if any("browser" in agent.toolsets for agent in settings.config.team.values()):
            yield "problem", str(error)
        else:
            yield "ok", "Not installed, and no agent has the browser toolset that needs it."


async def database(settings: LiveSettings) -> Findings:
    def look(db: Reader) -> tuple[str, str, int]:
        state = db.value("PRAGMA quick_check(1)") if db.dialect == "sqlite" else "ok"
        return db.dialect, state, db.value("SELECT count(*) FROM tasks WHERE settled_at IS NULL")

    await asyncio.to_thread(read_ahead, settings)
    try:
        async with open_core(settings) as core:
            dialect, state, unfinished = await core.db.scan(look)
    except Unavailable as error:
        if not isinstance(error.__cause__, apsw.CorruptError | apsw.NotADBError):
            raise
        state = str(error.__cause__)
    if state == "ok":
        yield "ok", f"{dialect}; unfinished tasks: {unfinished:,}."
    else:
        found = state.splitlines()[-1]
        yield "problem", f"{settings.home.database} is damaged ({found}). Restore a backup."


async def server(settings: LiveSettings) -> Findings:
    if url := server_url(settings.home):
        yield "ok", f"Running at {url}."
    elif settings.config.channels:
        yield "warning", "None is running here, so no chat is answered. Run `coterie serve`."
    else:
        yield "ok", "None is running. `run` and `chat` work without one."


async def channels(settings: LiveSettings) -> Findings:
    async with open_core(settings) as core:
        found = await core.db.read(lambda db: health(db, core.config))
    for channel in found:
        if channel.state == "failing":
            yield "problem", f"{channel.name}: {channel.detail}"
        elif channel.troubles:
            yield "warning", f"{channel.name} had trouble sending. See `coterie channels`."
        elif channel.state != "stopped":
            yield "ok", f"{channel.name} is {channel.state}."


CHECKS: Sequence[Check] = (
    config,
    keys,
    coders,
    sandbox,
    git,
    chromium,
    database,
    server,
    channels,
)
ONLINE_CHECKS: Sequence[Check] = (models, peers)


async def examine(settings: LiveSettings, checks: Sequence[Check]) -> AsyncIterator[Finding]:
    for check in checks:
        try:
            async for verdict, text in check(settings):
                yield Finding(check.__name__, verdict, settings.secrets.redact(text))
        except CoterieError as error:
            yield Finding(check.__name__, "problem", settings.secrets.redact(str(error)))


def key_problems(settings: LiveSettings) -> dict[str, str]:
    """By provider, why it cannot be called with what this process's environment holds."""
    problems = {}
    for provider in _providers(settings):
        try:
            if endpoint := find_endpoint(provider, settings):
                endpoint.check_key()
        except Invalid as error:
            problems[provider] = str(error)
    return problems


def _models(settings: LiveSettings) -> list[str]:
    subagents = settings.config.subagents
    routes = [subagents.model, *subagents.models.values()]
    for agent in settings.config.team.values():
        routes += [*agent.chain, agent.reviewer_model]
    return [route for route in dict.fromkeys(routes) if route and not is_coding_agent(route)]


def _providers(settings: LiveSettings) -> list[str]:
    return list(dict.fromkeys(route.partition("/")[0] for route in _models(settings)))
