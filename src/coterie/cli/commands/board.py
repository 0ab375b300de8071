"""`coterie board`."""

import os
from typing import Any

import click

from coterie.actions import control
from coterie.actions.board import NewCard, comment, create_card
from coterie.actions.card_edits import CardEdit, edit_card
from coterie.actions.core import Core
from coterie.cli.in_process import with_core
from coterie.cli.options import ListingGroup, agent_option, json_option
from coterie.cli.output import show, show_json, show_listing, tell
from coterie.cli.terminal.typed import read_text
from coterie.config.serving import server_url
from coterie.domain.local_time import moment
from coterie.domain.tasks import PERSON, Status
from coterie.queries.board import (
    COMMENT,
    CREATED,
    EDITED,
    PAGE,
    card_detail,
    column,
    get_card,
    state_of,
)
from coterie.queries.steps import without_status

id_argument = click.argument("card_id", metavar="ID")
check_option = click.option("--check", metavar="COMMAND", help="It is done only when this passes.")
project_option = click.option("--project", metavar="NAME")


@click.group("board", cls=ListingGroup)
def command() -> None:
    """File, follow and change cards."""


@command.command("list")
@click.option("--status", type=click.Choice([status.value for status in Status]))
@click.option("--agent", "-a", "-agent", "agent", metavar="NAME", help="Only this agent's cards.")
@project_option
@click.option("--limit", "-n", default=PAGE, metavar="N", help="For each status.")
@click.option("--cursor", help="Where the last page of this --status ended.")
@json_option
@with_core
async def list_cards(
    core: Core,
    status: str | None,
    agent: str | None,
    project: str | None,
    limit: int,
    cursor: str | None,
    as_json: bool,
) -> None:
    """List the cards."""
    if cursor and not status:
        raise click.UsageError("--cursor needs the --status that it came from.")
    agent = next((n for n in core.config.agents if n.casefold() == (agent or "").casefold()), agent)
    statuses = [Status(status)] if status else list(Status)
    columns = await core.db.read(
        lambda db: [column(db, each, agent, project, limit, cursor) for each in statuses]
    )
    show_listing(
        [card for page in columns for card in page.cards],
        as_json,
        {
            "id": lambda c: c.id,
            "state": state_of,
            "assignee": lambda c: c.assignee,
            "priority": lambda c: c.priority,
            "title": lambda c: c.title,
        },
        "There are no such cards. `coterie board add TITLE` files one.",
    )
    for page in columns:
        if page.next:
            tell(f"For more, add: --status {page.status} --cursor={page.next}")


@command.command()
@click.argument("title")
@agent_option
@click.option("--body", default="")
@click.option("--priority", default=0, help="Higher starts first.")
@click.option("--after", multiple=True, metavar="ID", help="A card that must be done first.")
@check_option
@project_option
@click.option("--to", metavar="CHAT", help="Post the result in web:NAME or CHANNEL:CONVERSATION.")
@click.option("--id", "key", metavar="KEY", help="Filing the same KEY again changes nothing.")
@with_core
async def add(core: Core, /, agent: str | None, **fields: Any) -> None:
    """File a card, and print its id."""
    show((await create_card(core, NewCard(assignee=agent, origin=os.getcwd(), **fields))).id)
    if server_url(core.home) is None:
        tell("It starts once `coterie serve` or `coterie worker` runs.")


@command.command("show")
@id_argument
@json_option
@with_core
async def show_card(core: Core, card_id: str, as_json: bool) -> None:
    """Print a card with its history, which holds its comments and results."""
    detail = await core.db.read(lambda db: card_detail(db, card_id))
    if as_json:
        show_json(detail)
        return
    card = detail.card
    show(f"{card.title}\n{state_of(card)}, assigned to {card.assignee}, priority {card.priority}")
    if card.check:
        show(f"Check: {card.check}")
    for earlier in detail.after:
        show(f"After {earlier.id} ({state_of(earlier)}): {earlier.title}")
    show(f"\n{detail.body}\n" if detail.body else "")
    for change in detail.history:
        what, text = change.kind, change.text
        if change.kind in (CREATED, COMMENT, EDITED):
            what += f" by {change.author.removeprefix(PERSON)}"
        else:
            text = without_status(text)
        show(f"{moment(change.at)}  {what}{': ' if text else ''}{text}".replace("\n", "\n    "))


@command.command()
@id_argument
@click.option("--title")
@click.option("--body")
@click.option("--priority", type=int)
@click.option("--agent", "-a", "-agent", "assignee", metavar="NAME", help="Reassign it.")
@click.option("--after", multiple=True, metavar="ID", help="Replaces them all; '' leaves none.")
@check_option
@with_core
async def edit(core: Core, /, card_id: str, after: tuple[str, ...], **fields: Any) -> None:
    """Change a card that is not done."""
    if not after and all(value is None for value in fields.values()):
        raise click.UsageError("Say what to change, such as --title or --priority.")
    earlier = list(filter(None, after)) if after else None
    card = await edit_card(core, card_id, CardEdit(after=earlier, **fields))
    tell(f"{card.id} is {state_of(card)}.")


@command.command("comment")
@id_argument
@click.argument("text")
@with_core
async def add_comment(core: Core, card_id: str, text: str) -> None:
    """Comment on a card. Its worker reads it at the next step. A TEXT of - reads stdin."""
    card = await comment(core, card_id, read_text([text]))
    if card.status in (Status.FAILED, Status.CANCELLED):
        tell(f"The card is {state_of(card)}. `coterie board retry {card.id}` sets it going.")


@command.command()
@id_argument
@with_core
async def retry(core: Core, card_id: str) -> None:
    """Unblock a card that is blocked, failed or stopped."""
    await core.db.read(lambda db: get_card(db, card_id))
    tell(f"{card_id} is {(await control.retry(core, card_id)).status}.")


@command.command()
@id_argument
@with_core
async def stop(core: Core, card_id: str) -> None:
    """Stop a card, and all that it started."""
    await core.db.read(lambda db: get_card(db, card_id))
    tell(f"{card_id} is {(await control.stop(core, card_id)).status}.")
