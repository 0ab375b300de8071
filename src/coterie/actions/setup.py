"""Choosing the first model in a browser. Nothing is written until it has answered."""

import contextlib
from dataclasses import dataclass

from coterie.config.edit import Secret
from coterie.config.first_run import write_team
from coterie.config.live import LiveSettings
from coterie.config.routes import is_coding_agent
from coterie.domain.errors import Conflict, Invalid
from coterie.domain.names import suggest
from coterie.domain.settings import Config, Secrets
from coterie.domain.tasks import Interrupt
from coterie.models.endpoints import find_endpoint
from coterie.models.presets import PRESETS
from coterie.models.probe import probe

KEYED = tuple(name for name, preset in PRESETS.items() if preset.key_env and preset.model)


async def start_with_key(settings: LiveSettings, provider: str, model: str, key: str) -> None:
    endpoint = find_endpoint(provider, settings) if provider in KEYED else None
    if endpoint is None or endpoint.key_env is None:
        raise Invalid(f"There is no provider '{provider}'. {suggest(provider, KEYED)}")
    if not key.strip():
        raise Invalid("The key is empty. Paste it as the provider shows it.")
    model = model.strip().removeprefix(f"{provider}/") or PRESETS[provider].model or ""
    await start_on(settings, f"{provider}/{model}", Secret(endpoint.key_env, key.strip()))


async def start_on(settings: LiveSettings, route: str, key: Secret | None = None) -> None:
    if settings.config.agents:
        raise Conflict("There is a team already. Change its models in Settings.")
    if not is_coding_agent(route):
        secrets = _WithKey(settings.secrets, key) if key else settings.secrets
        with contextlib.suppress(Interrupt):  # A quota that is used up still proves the key.
            await probe(_Trial(settings.config, secrets), route)
    await write_team(settings, route, key)


@dataclass(frozen=True)
class _Trial:
    config: Config
    secrets: Secrets


@dataclass(frozen=True)
class _WithKey:
    others: Secrets
    key: Secret

    def get(self, name: str) -> str | None:
        return self.key.value if name == self.key.name else self.others.get(name)

    def names(self) -> frozenset[str]:
        return self.others.names() | {self.key.name}

    def redact(self, text: str) -> str:
        """The router itself takes the key that it used out of an error."""
        return self.others.redact(text)
