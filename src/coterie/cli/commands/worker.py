"""`coterie worker`."""

import os

import click

from coterie.app.application import load_settings
from coterie.app.server import work
from coterie.cli.logs import start_logging
from coterie.cli.output import tell


@click.command("worker")
def command() -> None:
    """Run tasks only, with no HTTP server or chat connectors."""
    settings = load_settings(os.environ)
    start_logging(settings)
    work(settings, on_ready=lambda application: tell(f"Worker {application.worker.id} is ready."))
