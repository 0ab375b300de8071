"""`coterie send`."""

import click

from coterie.actions.channels import send
from coterie.actions.core import Core
from coterie.cli.in_process import with_core
from coterie.cli.output import show, tell
from coterie.cli.terminal.typed import read_text
from coterie.queries.channels import health


@click.command("send")
@click.argument("target")
@click.argument("text")
@click.option("--id", "key", metavar="KEY", help="Sending again with the same key does nothing.")
@with_core
async def command(core: Core, target: str, text: str, key: str | None) -> None:
    """Queue TEXT for TARGET, written CHANNEL:CONVERSATION[:THREAD]. A TEXT of - reads stdin.

    It prints the message's id, and starts no turn.
    """
    text = read_text([text])
    show(await core.db.write(lambda tx: send(tx, core.config, target, text, key)))
    for channel in await core.db.read(lambda db: health(db, core.config)):
        if target.strip().startswith(f"{channel.name}:") and channel.state != "connected":
            tell(f"Queued until {channel.name} is connected. {channel.detail}")
