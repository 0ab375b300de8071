"""The first run, on the providers that Coterie has presets for."""

from coterie.config.first_run import Candidate, set_up
from coterie.config.live import LiveSettings
from coterie.models.endpoints import find_endpoint
from coterie.models.presets import PRESETS


async def set_up_team(settings: LiveSettings) -> str:
    """Write a first team and return what was done, or raise `NoModel`."""
    candidates = [
        Candidate(name, preset.key_env, preset.model)
        for name, preset in PRESETS.items()
        if preset.key_env and preset.model
    ]
    ollama = find_endpoint("ollama", settings) or PRESETS["ollama"]
    found = await set_up(settings, candidates, ollama.base_url)
    return f"Found {found.source}, and wrote a team on {found.route} to {settings.home.config}."
