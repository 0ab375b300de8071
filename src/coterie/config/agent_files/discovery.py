"""Which agent files a workspace sees."""

import asyncio
import operator
import os
from dataclasses import dataclass, replace
from pathlib import Path

from coterie.config.agent_files.definitions import parse_toml
from coterie.config.agent_files.folder import Finding, Scan, scan
from coterie.config.agent_files.roster import Roster
from coterie.config.disk import read_text
from coterie.config.mistakes import ConfigError, Mistake
from coterie.domain.clock import Clock
from coterie.domain.errors import Invalid
from coterie.domain.subagents import AGENT_FOLDERS

HUM_CONFIG = ".hum/config.toml"
MAX_CACHED = 128
MAX_TRIPWIRES = 8  # Linux gives a user 128 by default, and editors and build tools need them too.


@dataclass(frozen=True)
class _Built:
    sources: list[dict[str, Finding]]
    roster: Roster


class AgentFiles:
    """One for the process: it caches by folder, so workspaces share what they have in common."""

    def __init__(self, user_home: Path, clock: Clock) -> None:
        self._user_home = str(user_home)
        self._clock = clock
        self._scans: dict[str, Scan] = {}
        self._built: dict[tuple[object, ...], _Built] = {}
        self._scanning = asyncio.Lock()
        self._routine: asyncio.Task[Scan] | None = None  # A rescan that no request waits for.

    async def roster(self, workspace: Path) -> Roster:
        """The sub-agents as the files stand now: the same object until one of them changes."""
        levels = dict.fromkeys([*_up_to_repository(os.path.abspath(workspace)), self._user_home])
        roots = [root for level in levels for f in AGENT_FOLDERS if _exists(root := f"{level}/{f}")]
        sources = [(await self._current(root)).findings for root in roots]
        hum_file = next((p for level in levels if _exists(p := f"{level}/{HUM_CONFIG}")), None)
        hum = _hum_model(Path(hum_file)) if hum_file else None
        key = (hum, *roots)
        built = self._built.get(key)
        if built is None or not all(map(operator.is_, built.sources, sources, strict=True)):
            folders = [list(source.values()) for source in sources]
            if isinstance(hum, Mistake):
                roster = Roster(folders, problems=[str(hum)])
            else:
                roster = Roster(folders, hum_model=hum)
            built = _keep(self._built, key, _Built(sources, roster))
        return built.roster

    async def _current(self, root: str) -> Scan:
        known = self._scans.get(root)
        if known is None or not known.is_current():
            return await self._rescan(root, known)
        if known.is_due(self._clock.now()) and (self._routine is None or self._routine.done()):
            self._routine = asyncio.create_task(self._rescan(root, known))
        return known

    async def _rescan(self, root: str, outdated: Scan | None) -> Scan:
        async with self._scanning:
            known = self._scans.get(root)
            if known and known is not outdated and known.is_current():
                return known  # Another run scanned while this one waited.
            fresh = await asyncio.to_thread(scan, root, self._clock.now(), known)
            _keep(self._scans, root, fresh)
            wired = [(each, each.tripwire) for each in self._scans.values() if each.tripwire]
            for oldest, tripwire in wired[:-MAX_TRIPWIRES]:
                self._scans[oldest.root] = replace(oldest, tripwire=None)
                await asyncio.to_thread(tripwire.close)
            return fresh


def _exists(path: str) -> bool:
    return os.access(path, os.F_OK)  # Several times faster than a failing stat.


def _up_to_repository(workspace: str) -> list[str]:
    """Outside a repository, the workspace alone: what is above it may be anyone's."""
    levels = [workspace]
    while not _exists(f"{levels[-1]}/.git"):
        if not (parent := levels[-1].rpartition("/")[0]):
            return [workspace]
        levels.append(parent)
    return levels


def _hum_model(path: Path) -> str | Mistake | None:
    try:
        section = parse_toml(read_text(path) or "").get("model")
    except ConfigError as error:
        return error.mistakes[0]
    except Invalid as error:
        return Mistake(path, None, str(error))
    model = section.get("agents", "") if isinstance(section, dict) else ""
    if not isinstance(model, str):
        return Mistake(path, None, "[model] agents must be a model's id, in quotes.")
    return model.strip() or None


def _keep[K, V](cache: dict[K, V], key: K, value: V) -> V:
    cache.pop(key, None)
    cache[key] = value
    if len(cache) > MAX_CACHED:
        del cache[next(iter(cache))]
    return value
