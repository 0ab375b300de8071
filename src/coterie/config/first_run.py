"""From no config to a small team, on whatever model is at hand."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
lazy import http.client
lazy import urllib.request

import msgspec

from coterie.config import splice
from coterie.config.edit import Change, FirstTeam, Secret, edit
from coterie.config.live import LiveSettings
from coterie.config.programs import PROGRAMS
from coterie.domain.errors import Conflict, Invalid
from coterie.domain.settings import Secrets

OLLAMA_TIMEOUT = 2.0

_TEAM = """\
# Coterie's settings. Edits apply while it runs; `coterie doctor` checks them.
# Keys go in .env beside this file, and an agent's persona in agents/NAME/SOUL.md.
agents:
  lead:                      # the first agent answers unless you choose another
    model: {route}
    description: Plans the work, does or delegates it, and sums up.
    permission: workspace    # read-only | ask | workspace | full
  researcher:
    model: {route}
    description: Finds things out in files and on the web, and cites its sources.
    permission: read-only
    toolsets: [core, memory]
  reviewer:
    model: {route}
    description: Checks a change or a plan for faults, and names the file and line.
    permission: read-only
    toolsets: [core, memory]

# limits: {{usd: 20}}          # the most that one request may spend, sub-agents included
"""


@dataclass(frozen=True)
class Candidate:
    provider: str
    key_env: str
    model: str

    @property
    def route(self) -> str:
        return f"{self.provider}/{self.model}"


@dataclass(frozen=True)
class Found:
    route: str
    source: str  # Completes "Found ...".


@dataclass(frozen=True)
class Ollama:
    running: bool
    found: Found | None = None


class NoModel(Invalid):
    """Nothing to run on was found. `suggestions` need the owner's consent."""

    def __init__(self, message: str, suggestions: Sequence[Found]) -> None:
        super().__init__(message)
        self.suggestions = suggestions


class _Installed(msgspec.Struct):
    name: str
    remote_host: str = ""


class _Tags(msgspec.Struct):
    models: list[_Installed] | None = None


class _Details(msgspec.Struct):
    capabilities: list[str] | None = None


async def set_up(
    settings: LiveSettings, candidates: Sequence[Candidate], ollama_address: str
) -> Found:
    """Write a first team on the first key that is set, else on Ollama; else raise `NoModel`."""
    found = find_key(candidates, settings.secrets)
    if found is None:
        ollama = await find_ollama(ollama_address)
        if (found := ollama.found) is None:
            programs = find_coding_agents(settings.environ)
            raise NoModel(_advice(settings, candidates, ollama, programs), programs)
    try:
        await write_team(settings, found.route)
    except Conflict:  # Another command that started with this one has just written it.
        await settings.refresh()
    return found


def find_key(candidates: Iterable[Candidate], secrets: Secrets) -> Found | None:
    return next((Found(c.route, c.key_env) for c in candidates if secrets.get(c.key_env)), None)


async def find_ollama(address: str) -> Ollama:
    """Its first local model that takes tools; Ollama lists the newest first.

    `address` is a URL, with or without /v1.
    """
    base = address.rstrip("/").removesuffix("/v1")
    tags = await asyncio.to_thread(_ask, f"{base}/api/tags", None, _Tags)
    if tags is None:
        return Ollama(running=False)
    # A cloud model is listed too, but would send the owner's files elsewhere.
    for name in (model.name for model in tags.models or () if not model.remote_host):
        details = await asyncio.to_thread(_ask, f"{base}/api/show", {"model": name}, _Details)
        if details and "tools" in (details.capabilities or ()):
            return Ollama(running=True, found=Found(f"ollama/{name}", f"Ollama at {base}"))
    return Ollama(running=True)


def find_coding_agents(environ: Mapping[str, str]) -> list[Found]:
    """Only those that the user installed: a bundled one has seldom been signed in to."""
    return [
        Found(program.route, path) for program in PROGRAMS if (path := program.installed(environ))
    ]


async def write_team(settings: LiveSettings, route: str, key: Secret | None = None) -> None:
    """Write the team, and `key` with it. A config that has no agents yet keeps its settings."""
    changes: list[Change] = [key] if key else []
    await edit(settings, *changes, FirstTeam(_TEAM.format(route=splice.render(route))))


def _ask[T](url: str, body: dict[str, str] | None, answer: type[T]) -> T | None:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        data = msgspec.json.encode(body) if body else None
        request = urllib.request.Request(url, data, {"Content-Type": "application/json"})
        with opener.open(request, timeout=OLLAMA_TIMEOUT) as response:
            return msgspec.json.decode(response.read(), type=answer)
    except OSError, ValueError, http.client.HTTPException, msgspec.DecodeError:
        return None


def _advice(
    settings: LiveSettings,
    candidates: Sequence[Candidate],
    ollama: Ollama,
    programs: Sequence[Found],
) -> str:
    steps = []
    if candidates:
        steps.append(
            f"Set a key, such as `export {candidates[0].key_env}=...`, or add that line to "
            f"{settings.home.env}. Any of these works: {', '.join(c.key_env for c in candidates)}."
        )
    pull = "run `ollama pull qwen3`"
    steps.append(
        f"Ollama is running, but has no local model that takes tools: {pull}."
        if ollama.running
        else f"To stay on this machine, install and start Ollama, then {pull}."
    )
    steps += [
        f"To use your signed-in {found.source}, put `agents: {{lead: {{model: {found.route}}}}}` "
        f"in {settings.home.config}."
        for found in programs
    ]
    return "\n".join(
        [
            "Coterie needs a model, and found none. Do one of these, then run this again:",
            *(f"  - {step}" for step in steps),
            "Or run `coterie demo` now: a sample team on a scripted model, with no key.",
        ]
    )
