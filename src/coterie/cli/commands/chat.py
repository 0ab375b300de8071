"""`coterie chat`."""

import asyncio
import os
import secrets
import sys

import click

from coterie.cli.options import agent_option, session_option
from coterie.cli.terminal.typed import current_folder
from coterie.domain.errors import Invalid
lazy from coterie.cli.terminal.chat import Chat


@click.command("chat")
@agent_option
@session_option
def command(agent: str | None, session: str | None) -> None:
    """Chat in the terminal, with live sub-agent progress and approvals.

    You can write while agents work. Tab completes chat commands, and /help lists them. Alt-Enter
    starts a new line, Ctrl-C stops the work, and Ctrl-D leaves without stopping it. Each chat is a
    new session unless you name one, which shows its last 20 messages and rejoins its unfinished
    work.

    `/attach PATH...` sends text files, images or PDFs with your next message. Alone, it takes
    them off again.
    """
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise Invalid("`coterie chat` needs a terminal. In a script, use `coterie run --session`.")
    asyncio.run(Chat(os.environ, session or secrets.token_hex(4), current_folder(), agent).run())
