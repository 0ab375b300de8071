"""`coterie restore`."""

import os
from pathlib import Path

import click

from coterie.app.upkeep.restore import restore
from coterie.cli.in_process import run_async
from coterie.cli.output import tell
from coterie.domain.local_time import moment


@click.command("restore")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--force", is_flag=True, help="Move what the home holds now into a folder in it.")
@click.option("--sqlite", "as_sqlite", is_flag=True, help="Use SQLite, whatever the backup used.")
def command(file: Path, force: bool, as_sqlite: bool) -> None:
    """Bring a backup back into the home, which must be stopped.

    A backup from PostgreSQL goes into the database that its `database.url_env` names, which must
    be empty. Set that variable in the environment to choose another.
    """
    done = run_async(restore(os.environ, file, force=force, as_sqlite=as_sqlite))
    tell(f"Restored {done.home.root} as it was at {moment(done.manifest.made_at)}.")
    if done.replaced:
        tell(f"What it held before is in {done.replaced}.")
    if done.worktrees:
        tell(f"Worktrees that git no longer knows are in {done.worktrees}, as plain files.")
    if done.unfinished:
        tell(
            f"Unfinished tasks: {done.unfinished:,}. They carry on at the next start, and may "
            "repeat what they did after the backup. `coterie tasks stop ID` prevents that."
        )
