"""`coterie run`."""

import os
import sys
from pathlib import Path

import click

from coterie.cli.options import agent_option, quiet_option, session_option
from coterie.cli.terminal.follow import run_to_end, someone_is_here
from coterie.cli.terminal.typed import current_folder, read_attachments, read_text
from coterie.domain.ids import derived_id, random_id
from coterie.domain.terminal import Typed


@click.command("run")
@agent_option
@session_option
@click.option("--id", "key", metavar="KEY", help="The same key rejoins the same request.")
@click.option(
    "--file",
    "-f",
    "files",
    multiple=True,
    metavar="PATH",
    type=click.Path(path_type=Path),
    help="Attach a text file, image or PDF. May be repeated.",
)
@quiet_option
@click.argument("words", metavar="TEXT", nargs=-1, required=True)
def command(
    agent: str | None,
    session: str | None,
    key: str | None,
    files: tuple[Path, ...],
    quiet: bool,
    words: tuple[str, ...],
) -> None:
    """Make one request and print its answer.

    The answer alone goes to stdout; the task's id and progress go to stderr. `-` reads stdin.
    The agent works in the current folder unless it sets a `workspace`, and NAME may be an agent
    file's. Follow-ups from background work are waited for and printed too.

    Approvals are asked for when stdin and stderr are a terminal, and denied otherwise. Ctrl-C stops
    the work. After SIGTERM or a crash, `coterie tasks wait ID` carries it on.
    """
    key = derived_id("k", key) if key else random_id("k")
    typed = Typed(
        session=session or key,
        text=read_text(words),
        key=key,
        folder=current_folder(),
        agent=agent,
        can_answer=someone_is_here(),
        files=read_attachments(files),
    )
    sys.exit(run_to_end(os.environ, typed, quiet))
