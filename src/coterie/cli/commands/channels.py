"""`coterie channels`."""

import click

from coterie.actions.core import Core
from coterie.cli.in_process import with_core
from coterie.cli.options import json_option
from coterie.cli.output import show, show_listing
from coterie.queries.channels import health


@click.command("channels")
@json_option
@with_core
async def command(core: Core, as_json: bool) -> None:
    """Show each chat connector's health, and messages that are held up or may not have arrived."""
    channels = await core.db.read(lambda db: health(db, core.config))
    show_listing(
        channels,
        as_json,
        {
            "name": lambda each: each.name,
            "type": lambda each: each.type,
            "state": lambda each: each.state,
            "queued": lambda each: each.queued,
            "detail": lambda each: each.detail,
        },
        "There are no channels. Add one under `channels` in config.yaml.",
    )
    for channel in () if as_json else channels:
        for trouble in channel.troubles:
            show(f"{trouble.message_id} to {trouble.address} is {trouble.status}. {trouble.why}")
