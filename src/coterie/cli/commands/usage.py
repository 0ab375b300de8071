"""`coterie usage`."""

import asyncio
from collections.abc import Awaitable
from typing import get_args

import click
from msgspec.structs import asdict

from coterie.actions.core import Core
from coterie.cli.in_process import with_core
from coterie.cli.options import json_option, limit_option
from coterie.cli.output import show, show_json, show_table, tell
from coterie.queries.figures import cost
from coterie.queries.usage import Grouping, Spent, spent_by

_GROUPINGS: tuple[Grouping, ...] = get_args(Grouping)


@click.command("usage")
@click.option("--by", type=click.Choice(_GROUPINGS), help="Only this table.")
@click.option(
    "--days", default=30, type=click.IntRange(1, 100_000), metavar="N", help="How far back."
)
@limit_option(20, "Rows a table.")
@json_option
@with_core
async def command(core: Core, by: Grouping | None, days: int, limit: int, as_json: bool) -> None:
    """Show tokens and cost by agent, model and request, the dearest first.

    The cost of a model with no known price is `unknown`, and null in JSON.
    """
    since = core.clock.now() - days * 86_400

    def look(grouping: Grouping) -> Awaitable[dict[str, Spent]]:
        return core.db.scan(lambda db: spent_by(db, grouping, since, limit))

    groupings = (by,) if by else _GROUPINGS
    tables = dict(zip(groupings, await asyncio.gather(*map(look, groupings)), strict=True))
    if as_json:
        show_json({g: [{g: n, **asdict(s)} for n, s in t.items()] for g, t in tables.items()})
    elif not any(tables.values()):
        tell(f"No model was called in the last {days} days.")
    else:
        for number, (grouping, table) in enumerate(tables.items()):
            if number:
                show("")
            headings = (grouping, "calls", "input", "cached", "output", "cost")
            show_table(headings, ([name, *_cells(spent)] for name, spent in table.items()))


def _cells(spent: Spent) -> list[str]:
    fresh = spent.input_tokens + spent.cache_write_tokens
    counts = (spent.calls, fresh, spent.cache_read_tokens, spent.output_tokens)
    return [*(f"{count:,}" for count in counts), cost(spent)]
