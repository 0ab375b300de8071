"""`coterie backup`."""

import os
from pathlib import Path

import click

from coterie.app.application import load_settings
from coterie.app.upkeep.backup import back_up
from coterie.app.upkeep.read_ahead import read_ahead
from coterie.cli.in_process import run_async
from coterie.cli.output import show, tell
from coterie.domain.errors import CoterieError, Invalid


@click.command("backup")
@click.argument("path", required=False, type=click.Path())
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
def command(path: str | None, force: bool) -> None:
    """Save the database and the home's files in one file, and print its path.

    It is safe while Coterie runs. PATH is a file or a folder; the default is `backups` in the
    home. The file holds `.env`, so keep it as you would the keys.
    """
    if path and path.endswith("/") and not os.path.isdir(path):
        raise Invalid(f"There is no folder {path}. Create it first.")
    settings = load_settings(os.environ)
    read_ahead(settings)
    file, unread = run_async(back_up(settings, Path(path) if path else None, force=force))
    show(str(file))
    for name in unread:
        tell(f"Not readable: {name}")
    if unread:
        raise CoterieError("The backup lacks those. Change their permissions, then back up again.")
