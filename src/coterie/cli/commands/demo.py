"""`coterie demo`."""

import os
import sys

import click

from coterie.app.demo.home import prepare_demo
from coterie.app.demo.sample import seed
from coterie.cli.in_process import run_async
from coterie.cli.options import browser_option, listen_option, quiet_option
from coterie.cli.output import tell
from coterie.cli.serving import open_workspace
from coterie.cli.terminal.follow import run_to_end
from coterie.cli.terminal.typed import current_folder, read_text
from coterie.domain.ids import random_id
from coterie.domain.terminal import Typed


@click.command("demo")
@listen_option
@browser_option
@quiet_option
@click.argument("words", metavar="[TEXT]", nargs=-1)
def command(listen: str | None, no_browser: bool, quiet: bool, words: tuple[str, ...]) -> None:
    """Try Coterie on a scripted model, with no key.

    The engine and the tools are real: the lead sends five sub-agents through the current folder's
    files, and sums up what they read. Nothing in the folder changes. With TEXT it answers once in
    the terminal; without, it serves the web workspace, with a sample project, on port 8485.

    The demo has a home of its own, `demo/` inside yours. Set COTERIE_HOME to that folder to use
    the other commands on it.
    """
    folder = current_folder()
    settings = run_async(prepare_demo(os.environ, folder))
    tell(f"This is a demo on a scripted model. Its COTERIE_HOME is {settings.home.root}")
    if words:
        key = random_id("k")
        typed = Typed(session=key, text=read_text(words), key=key, folder=folder)
        sys.exit(run_to_end(settings.environ, typed, quiet))
    open_workspace(settings, listen, not no_browser, seed)
