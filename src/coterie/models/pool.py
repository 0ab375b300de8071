"""Builds each provider once, in a thread, because its imports take long."""

import asyncio
from difflib import get_close_matches
lazy from importlib.metadata import entry_points

from coterie.domain.clock import Clock
from coterie.domain.errors import Invalid
from coterie.domain.settings import Settings
from coterie.models.endpoints import Endpoint
from coterie.models.presets import ENTRY_POINTS, PRESETS
from coterie.models.provider import Provider
from coterie.models.sdks import defer_sdk
lazy from coterie.models.remote import Remote


class Pool:
    """An edited endpoint gets a new provider; calls in flight finish on the old one."""

    def __init__(self, settings: Settings, clock: Clock) -> None:
        self._settings, self._clock = settings, clock
        self._built: dict[Endpoint | str, Provider] = {}
        self._building = asyncio.Lock()

    async def get(self, name: str, endpoint: Endpoint | None) -> Provider:
        key = endpoint or name
        if key not in self._built:
            async with self._building:
                if key not in self._built:
                    self._built[key] = await asyncio.to_thread(self._build, name, endpoint)
        return self._built[key]

    async def close(self) -> None:
        built, self._built = self._built, {}
        for provider in built.values():
            if close := getattr(provider, "close", None):
                await close()

    def _build(self, name: str, endpoint: Endpoint | None) -> Provider:
        if endpoint:
            endpoint.check_key()
            defer_sdk("anthropic" if endpoint.wire == "anthropic" else "openai")
            return Remote(endpoint, self._clock)
        for plugin in entry_points(group=ENTRY_POINTS, name=name):
            try:
                provider: Provider = plugin.load()(self._settings)
            except Exception as error:
                cause = self._settings.secrets.redact(repr(error))
                raise Invalid(f"{plugin.value} did not load: {cause}. Reinstall it.") from error
            return provider
        nearest = get_close_matches(name, [*PRESETS, *self._settings.config.providers], n=1)
        hint = f"Did you mean {nearest[0]}? " if nearest and nearest[0] != name else ""
        raise Invalid(f"unknown provider. {hint}Give it a base_url under providers in config.yaml.")
