"""The demo's own home, so that it leaves the owner's config and records alone."""

import contextlib
from collections.abc import Mapping

from coterie.actions.assignments import teammate
from coterie.app.application import load_settings
from coterie.config.edit import Set, edit
from coterie.config.first_run import write_team
from coterie.config.home import create_home, find_home
from coterie.config.live import LiveSettings
from coterie.domain.errors import Conflict

_FOLDER = "demo"


async def prepare_demo(environ: Mapping[str, str], workspace: str) -> LiveSettings:
    """Settings whose lead reads `workspace`. Their `environ` leads to the demo's home."""
    create_home(home := find_home(environ))
    settings = load_settings({**environ, "COTERIE_HOME": str(home.root / _FOLDER)})
    if not settings.config.agents:
        with contextlib.suppress(Conflict):  # Another demo has just written it.
            await write_team(settings, "demo/scripted")
        await edit(settings, Set(("http", "listen"), "127.0.0.1:8485"))
    lead = teammate(settings.config, None)
    if lead.workspace != workspace:
        await edit(settings, Set(("agents", lead.name, "workspace"), workspace))
    return settings
