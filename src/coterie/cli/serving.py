"""Serving from the command line."""

import os
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable
from subprocess import DEVNULL

from coterie.actions.core import Core
from coterie.app.application import Application, load_settings
from coterie.app.first_run import set_up_team
from coterie.app.server import serve
from coterie.cli.in_process import run_async
from coterie.cli.logs import start_logging
from coterie.cli.output import tell
from coterie.config.first_run import NoModel
from coterie.config.home import owner_token
from coterie.config.live import LiveSettings
from coterie.config.login import LINK_SECONDS, login_link
from coterie.config.serving import server_url


def start(listen: str | None, browser: bool) -> None:
    """Bare `coterie`."""
    settings = load_settings(os.environ)
    if not settings.config.agents:
        try:
            tell(run_async(set_up_team(settings)))
        except NoModel as advice:
            tell(f"{advice}\nOr open the link below, and paste a key there.\n")
    open_workspace(settings, listen, browser)


def open_workspace(
    settings: LiveSettings,
    listen: str | None,
    browser: bool,
    fill: Callable[[Core], Awaitable[str]] | None = None,
) -> None:
    """Serve, unless a server is running already, and let the owner in.

    `fill` prepares the workspace of a new server, and returns the page to open.
    """
    start_page = "/" if settings.config.agents else "/setup"

    def let_in(url: str, page: str) -> None:
        token = owner_token(settings.home, settings.environ)
        link = login_link(url, token, time.time(), page)
        tell(f"Sign in with this link. It works once, within {LINK_SECONDS // 60} minutes:\n{link}")
        if browser and _has_display():
            # In a process of its own: some browsers do not return until their window closes.
            opener = [sys.executable, "-I", "-m", "webbrowser", link]
            subprocess.Popen(opener, stdin=DEVNULL, stdout=DEVNULL, start_new_session=True)

    async def on_ready(application: Application, url: str) -> None:
        tell(f"Coterie is serving at {url}. Ctrl-C stops it.")
        let_in(url, await fill(application.core) if fill else start_page)

    if url := server_url(settings.home):
        tell(f"Coterie is already serving at {url}.")
        let_in(url, start_page)
    else:
        start_logging(settings)
        serve(settings, listen=listen, on_ready=on_ready)


def _has_display() -> bool:
    """Without one, `webbrowser` would start a text browser over this terminal."""
    return sys.platform == "darwin" or any(
        map(os.getenv, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))
    )
