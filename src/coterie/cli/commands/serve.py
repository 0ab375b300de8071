"""`coterie serve`."""

import os

import click

from coterie.app.application import Application, load_settings
from coterie.app.server import serve
from coterie.cli.logs import announce, start_logging
from coterie.cli.options import listen_option


@click.command("serve")
@listen_option
def command(listen: str | None) -> None:
    """Run the server, with its workers and chat connectors.

    SIGTERM or Ctrl-C hands running work back, and the next start carries it on. It prints no
    sign-in link, so that none lands in a log: run `coterie` beside it for one.
    """
    settings = load_settings(os.environ)

    def on_ready(_: Application, url: str) -> None:
        how = "To sign in, run `coterie` in another terminal."
        announce(settings, f"Coterie is serving at {url}. {how}")
        if not settings.config.agents:
            announce(settings, "There are no agents yet. `coterie` sets some up.")

    start_logging(settings)
    serve(settings, listen=listen, on_ready=on_ready)
