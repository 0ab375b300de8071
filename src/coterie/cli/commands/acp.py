"""`coterie acp`."""

import asyncio
import contextlib
import os
import signal
import sys

import click

from coterie.cli.options import agent_option
from coterie.cli.terminal.connection import Connection
from coterie.domain.errors import Invalid
lazy from coterie.protocols.acp.agent import serve_editor


@click.command("acp")
@agent_option
def command(agent: str | None) -> None:
    """Serve an agent to an editor, over the Agent Client Protocol.

    The editor starts this command, and speaks on its stdin and stdout. The agent works in the
    editor's folder unless it sets a `workspace`, and NAME may be an agent file's.
    """
    if sys.stdin.isatty():
        raise Invalid("`coterie acp` is for an editor to start. In a terminal, use `coterie chat`.")
    asyncio.run(_serve(agent))


async def _serve(agent: str | None) -> None:
    async with contextlib.aclosing(Connection(os.environ)) as link:
        serving = asyncio.create_task(serve_editor(link, agent))
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, serving.cancel)
        with contextlib.suppress(asyncio.CancelledError):
            await serving
