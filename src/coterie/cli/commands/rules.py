"""`coterie rules`."""

import click

from coterie.actions.approvals import forget_rule
from coterie.actions.core import Core
from coterie.cli.in_process import with_core
from coterie.cli.options import ListingGroup, json_option
from coterie.cli.output import show_listing, tell
from coterie.queries.inbox import saved_rules


@click.group("rules", cls=ListingGroup)
def command() -> None:
    """List and remove what you have allowed for always."""


@command.command("list")
@json_option
@with_core
async def list_rules(core: Core, as_json: bool) -> None:
    """List the saved rules. Allowed hosts are under `network.allow_hosts` in config.yaml."""
    show_listing(
        await core.db.read(saved_rules),
        as_json,
        {"id": lambda r: r.id, "agent": lambda r: r.agent, "rule": lambda r: r.rule},
        "No rules are saved. Answering an approval with 'always' saves one.",
    )


@command.command()
@click.argument("rule_id", metavar="ID")
@with_core
async def remove(core: Core, rule_id: str) -> None:
    """Remove a rule, so that its call needs approval again."""
    await forget_rule(core, rule_id)
    tell(f"Removed {rule_id}.")
