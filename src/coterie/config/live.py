"""The last good settings, kept in step with the files."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from coterie.config.disk import Stamp, read_text, stamp
from coterie.config.known import Known
from coterie.config.load import Loaded, load
from coterie.config.mistakes import ConfigError, Mistake
from coterie.domain.clock import Clock, SystemClock
from coterie.domain.home import Home
from coterie.domain.settings import Config, Secrets

POLL_SECONDS = 0.5
SETTLE_SECONDS = 0.05

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Reading:
    outcome: Loaded | ConfigError
    stamps: dict[Path, Stamp]


class LiveSettings:
    """Implements `domain.settings.Settings`. The constructor raises `ConfigError`."""

    def __init__(
        self, home: Home, environ: Mapping[str, str], known: Known, clock: Clock | None = None
    ) -> None:
        self.home = home
        self.environ = environ
        self.known = known
        self.problem: str | None = None  # Why the files on disk are not in force.
        self._clock = clock or SystemClock()
        self._callbacks: list[Callable[[], object]] = []
        self._refreshing = asyncio.Lock()
        reading = self._read(had_agents=False)
        if isinstance(reading.outcome, ConfigError):
            raise reading.outcome
        self._loaded = reading.outcome
        self._stamps = reading.stamps

    @property
    def config(self) -> Config:
        return self._loaded.config

    @property
    def secrets(self) -> Secrets:
        return self._loaded.secrets

    @property
    def warnings(self) -> tuple[str, ...]:
        """Settings that are valid but have no effect yet."""
        return self._loaded.warnings

    def on_change(self, callback: Callable[[], object]) -> None:
        """Call `callback()` whenever new settings have come into force."""
        self._callbacks.append(callback)

    async def refresh(self) -> bool:
        """Read the files again, off the event loop. True if the settings changed."""
        async with self._refreshing:
            return self._apply(await asyncio.to_thread(self._read, bool(self.config.agents)))

    async def watch(self) -> None:
        """Apply edits until cancelled.

        It polls a few files. A watch on their folder would wake for every write to the database
        beside them, and would miss edits behind a symlink or on a network mount.
        """
        while True:
            await self._clock.sleep(POLL_SECONDS)
            if (seen := self._look()) != self._stamps:
                # An editor may empty the file first: wait until it has stopped changing.
                await self._clock.sleep(SETTLE_SECONDS)
                if self._look() == seen:
                    await self.refresh()

    def _look(self) -> dict[Path, Stamp]:
        return {path: stamp(path) for path in self._stamps}

    def _read(self, had_agents: bool) -> _Reading:
        stamps = {self.home.token: stamp(self.home.token)}

        def read(path: Path) -> str | None:
            stamps[path] = stamp(path)  # Before the read, so that a later write is noticed.
            text = read_text(path)
            if had_agents and path == self.home.config and not text:
                raise ConfigError([Mistake(path, None, "Missing or empty. Put it back.")])
            return text

        try:
            return _Reading(load(self.home, self.environ, self.known, read), stamps)
        except ConfigError as error:
            return _Reading(error, stamps)

    def _apply(self, reading: _Reading) -> bool:
        self._stamps = reading.stamps
        old, new = self._loaded, reading.outcome
        if isinstance(new, ConfigError):
            if self.problem != str(new):
                log.warning("Keeping the last good config:\n%s", new)
            self.problem = str(new)
            return False
        self.problem = None
        # Compared as JSON because order counts: the first agent is the default.
        same_config = msgspec.json.encode(new.config) == msgspec.json.encode(old.config)
        if same_config and new.secrets == old.secrets:
            self._loaded = replace(old, warnings=new.warnings)
            return False
        self._loaded = new
        for callback in self._callbacks:
            try:
                callback()
            except Exception:
                log.exception("A change of config could not be applied everywhere")
        return True
