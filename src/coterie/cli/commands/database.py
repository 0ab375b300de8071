"""`coterie database`."""

import os

import click

from coterie.actions.core import Core
from coterie.actions.retention import prune
from coterie.app.application import load_settings
from coterie.app.upkeep.moving import move_to_postgres
from coterie.cli.in_process import run_async, with_core
from coterie.cli.options import Group
from coterie.cli.output import tell
from coterie.config.secrets import VARIABLE
from coterie.domain.errors import Invalid


@click.group("database", cls=Group)
def command() -> None:
    """Move the database to PostgreSQL, or delete its old records."""


@command.command("move")
@click.option(
    "--url-env",
    default="DATABASE_URL",
    metavar="NAME",
    help="The variable that holds the URL of an empty database.",
)
def move(url_env: str) -> None:
    """Copy a stopped SQLite home to PostgreSQL, verify every row, and switch the config to it."""
    if not VARIABLE.fullmatch(url_env):
        raise Invalid("--url-env takes a variable's name, not the URL. Put the URL in .env.")
    settings = load_settings(os.environ)
    if not settings.secrets.get(url_env):
        raise Invalid(f"{url_env} is not set. Put an empty database's URL in {settings.home.env}.")
    rows = run_async(move_to_postgres(settings, url_env))
    tell(f"Copied and verified {rows:,} rows. database.url_env is now {url_env}.")
    tell(f"{settings.home.database} is kept, and no longer used.")
    if url_env in os.environ:
        tell(f"Coterie needs {url_env} wherever it starts: in its environment, or in .env.")


@command.command("prune")
@with_core
async def prune_now(core: Core) -> None:
    """Delete now what is older than `database.retention_days`. A server does this by itself."""
    if (days := core.config.database.retention_days) is None:
        raise Invalid("Nothing is deleted unless database.retention_days is set. Set it first.")
    deleted = await prune(core, days)
    counts = ", ".join(f"{kind}: {count:,}" for kind, count in deleted.items())
    tell(f"Deleted {counts}.")
