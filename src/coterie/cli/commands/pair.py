"""`coterie pair`."""

import click

from coterie.actions.core import Core
from coterie.actions.pairing import approve_pairing, revoke_pairing
from coterie.cli.in_process import with_core
from coterie.cli.options import json_option
from coterie.cli.output import show_listing, tell
from coterie.queries.channels import pairings


@click.command("pair")
@click.argument("code", required=False)
@click.option("--revoke", metavar="CHANNEL:SENDER", help="Shut out someone who was paired.")
@json_option
@with_core
async def command(core: Core, code: str | None, revoke: str | None, as_json: bool) -> None:
    """Let in the person who was given CODE in a chat. Without one, list requests and pairings."""
    if code and revoke:
        raise click.UsageError("Give either a code or --revoke.")
    if code:
        who = await core.db.write(lambda tx: approve_pairing(tx, code))
        tell(f"Paired {who.channel}:{who.sender} ({who.name}).")
    elif revoke:
        channel, _, sender = revoke.partition(":")
        await core.db.write(lambda tx: revoke_pairing(tx, channel, sender))
        settings = core.config.channels.get(channel)
        listed = settings and sender in settings.allow_from
        tell(f"Revoked {revoke}." + (" They are still in allow_from." if listed else ""))
    else:
        show_listing(
            await core.db.read(pairings),
            as_json,
            {
                "sender": lambda each: f"{each.channel}:{each.sender}",
                "name": lambda each: each.name,
                "state": lambda each: f"asks, with code {each.code}" if each.code else "paired",
            },
            "Nobody is paired or asking. Send the agent a message in a chat to get a code.",
        )
