"""`coterie tokens`."""

import click

from coterie.actions.access import create_token, revoke_token
from coterie.actions.core import Core
from coterie.cli.in_process import with_core
from coterie.cli.options import ListingGroup, json_option
from coterie.cli.output import show, show_listing, tell
from coterie.queries.access import tokens


@click.group("tokens", cls=ListingGroup)
def command() -> None:
    """Make and revoke tokens for API clients and A2A peers.

    Each is limited to chosen agents and its own tasks, and can neither approve nor configure.
    """


@command.command("list")
@json_option
@with_core
async def list_tokens(core: Core, as_json: bool) -> None:
    """List the tokens."""
    show_listing(
        await core.db.read(tokens),
        as_json,
        {"name": lambda token: token.name, "agents": lambda token: ", ".join(token.agents)},
        "There are no tokens. `coterie tokens create NAME -a AGENT` makes one.",
    )


@command.command()
@click.argument("name")
@click.option(
    "--agent",
    "-a",
    "-agent",
    "agents",
    metavar="NAME",
    multiple=True,
    required=True,
    help="An agent that it may use. Repeat it for more.",
)
@with_core
async def create(core: Core, name: str, agents: tuple[str, ...]) -> None:
    """Make a token and print it."""
    show(await core.db.write(lambda tx: create_token(tx, core.config, name, agents)))
    tell("Keep it now: it cannot be shown again.")


@command.command()
@click.argument("name")
@with_core
async def revoke(core: Core, name: str) -> None:
    """Revoke a token. Work that it started carries on."""
    await core.db.write(lambda tx: revoke_token(tx, name))
    tell(f"Revoked {name}.")
