"""`coterie inbox`."""

import click

from coterie.actions.core import Core
from coterie.cli.in_process import with_core
from coterie.cli.options import json_option
from coterie.cli.output import show, show_json, tell
from coterie.domain.local_time import moment
from coterie.queries.inbox import InboxItem, inbox


@click.command("inbox")
@json_option
@with_core
async def command(core: Core, as_json: bool) -> None:
    """List the approvals and questions that wait for you, oldest first."""
    items = await core.db.scan(lambda db: inbox(db, limit=2**31))
    if as_json:
        show_json(items)
    elif items:
        show("\n\n".join(map(_described, items)))
    else:
        tell("Nothing waits for you.")


def _described(item: InboxItem) -> str:
    """In full, since what is cut off a command is what matters."""
    answer = "approve|decline" if item.kind == "approval" else "TEXT"
    lines = [
        f"{item.id} · {item.kind} from {item.asker} · {moment(item.created_at)}",
        item.text,
        *(f"  - {option}" for option in item.options),
        "It has read outside content, which may have misled it." * item.tainted,
        f"coterie tasks answer {item.id} {answer}" + " [--scope request|always]" * item.savable,
    ]
    return "\n".join(filter(None, lines))
