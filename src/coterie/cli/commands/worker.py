"""`coterie worker`."""

import os

import click

from coterie.app.application import load_settings
from coterie.app.server import work
from coterie.cli.logs import announce, start_logging
from coterie.cli.options import metrics_listen_option


@click.command("worker")
@metrics_listen_option
def command(metrics_listen: str | None) -> None:
    """Run tasks only, with no HTTP server or chat connectors."""
    settings = load_settings(os.environ)
    start_logging(settings)
    work(
        settings,
        metrics_listen=metrics_listen,
        on_ready=lambda application: announce(
            settings, f"Worker {application.worker.id} is ready."
        ),
    )
