"""`coterie route`."""

import click

from coterie.actions.core import Core
from coterie.cli.in_process import with_core
from coterie.cli.options import json_option
from coterie.cli.output import show, show_json, show_table
from coterie.queries.routing import route
from coterie.threads.targets import resolve_target


@click.command("route")
@click.argument("target")
@click.option("--team", metavar="ID", help="The Slack team, if the conversation is new.")
@json_option
@with_core
async def command(core: Core, target: str, team: str | None, as_json: bool) -> None:
    """Show who answers at TARGET, written CHANNEL:CONVERSATION[:THREAD], and why."""
    config = core.config
    found = await core.db.read(
        lambda db: route(db, config, resolve_target(db, config, target), team)
    )
    if as_json:
        show_json(found)
        return
    show(f"{found.agent} answers at {found.target}.\n")
    show_table(
        ("rule", "agent", ""),
        ((r.name, r.agent, "<- wins" if r.name == found.because else "") for r in found.rules),
    )
