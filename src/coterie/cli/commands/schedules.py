"""`coterie schedules`."""

import os
from typing import Any

import click

from coterie.actions import schedules as actions
from coterie.actions.core import Core
from coterie.cli.in_process import with_core
from coterie.cli.options import ListingGroup, agent_option, json_option
from coterie.cli.output import one_line, show, show_json, show_listing, tell
from coterie.config.serving import server_url
from coterie.domain.local_time import moment_in_zone
from coterie.queries.schedules import ScheduleView, list_schedules, schedule_view

id_argument = click.argument("schedule_id", metavar="ID")
to_option = click.option("--to", metavar="CHAT", help="web:NAME or CHANNEL:CONVERSATION[:THREAD].")
usd_option = click.option("--daily-usd", type=float, help="Cap its runs' day. 0 is no cap.")
tokens_option = click.option("--daily-tokens", type=int, help="The same, in tokens.")


@click.group("schedules", cls=ListingGroup)
def command() -> None:
    """Have an agent do something later, or regularly."""


@command.command("list")
@json_option
@with_core
async def list_(core: Core, as_json: bool) -> None:
    """List the schedules, the soonest first."""
    show_listing(
        await core.db.read(list_schedules),
        as_json,
        {
            "id": lambda s: s.id,
            "agent": lambda s: s.agent,
            "when": lambda s: s.when,
            "next": _next,
            "last": lambda s: s.last_status,
            "text": lambda s: one_line(s.text, 50),
        },
        "There are no schedules. Try: coterie schedules add 'every weekday at 09:00' 'Plan my day'",
    )


@command.command()
@click.argument("when")
@click.argument("text")
@agent_option
@to_option
@click.option("--timezone", metavar="ZONE", help="An IANA name. Default: the config's.")
@click.option("--project", metavar="NAME")
@usd_option
@tokens_option
@click.option("--id", "key", metavar="KEY", help="Adding the same KEY again changes nothing.")
@with_core
async def add(core: Core, /, **fields: Any) -> None:
    """Add a schedule, and print its id.

    WHEN is a cron line, 'every 15m', 'every weekday at 09:00', 'in 2h' or '2027-03-01 09:00'.
    """
    view = await actions.create_schedule(core, actions.NewSchedule(origin=os.getcwd(), **fields))
    show(view.id)
    _confirm(core, view)


@command.command()
@id_argument
@click.option("--when", metavar="WHEN", help="As for `add`.")
@click.option("--text", metavar="TEXT")
@to_option
@click.option("--timezone", metavar="ZONE", help="An IANA name. Default: the one that it has.")
@usd_option
@tokens_option
@with_core
async def edit(core: Core, /, schedule_id: str, **fields: Any) -> None:
    """Change a schedule, from its next run."""
    if all(value is None for value in fields.values()):
        raise click.UsageError("Say what to change, such as --when or --text.")
    _confirm(core, await actions.edit_schedule(core, schedule_id, actions.ScheduleEdit(**fields)))


@command.command("show")
@id_argument
@json_option
@with_core
async def show_schedule(core: Core, schedule_id: str, as_json: bool) -> None:
    """Print a schedule in full."""
    view = await core.db.read(lambda db: schedule_view(db, schedule_id))
    if as_json:
        show_json(view)
        return
    show(f"{view.when}, for {view.agent}, made by {view.maker}. Replies go to {view.to}.")
    if view.last_task:
        show(f"Last run: {view.last_task}, {view.last_status}. Slots skipped: {view.skipped}.")
    if view.daily_usd:
        show(f"Daily cap: ${view.daily_usd:,g}.")
    if view.daily_tokens:
        show(f"Daily cap: {view.daily_tokens:,} tokens.")
    show(f"Next: {_next(view)}\n\n{view.text}")


@command.command()
@id_argument
@with_core
async def pause(core: Core, schedule_id: str) -> None:
    """Start no more runs until it is resumed."""
    tell(f"Paused {(await actions.pause_schedule(core, schedule_id)).id}.")


@command.command()
@id_argument
@with_core
async def resume(core: Core, schedule_id: str) -> None:
    """Go on from the next slot."""
    tell(f"Next: {_next(await actions.resume_schedule(core, schedule_id))}.")


@command.command()
@id_argument
@with_core
async def run(core: Core, schedule_id: str) -> None:
    """Start an extra run now, and print its task's id."""
    show(await actions.run_now(core, schedule_id))
    _warn_without_server(core)


@command.command()
@id_argument
@with_core
async def remove(core: Core, schedule_id: str) -> None:
    """Remove a schedule. A run that has started carries on."""
    await actions.remove_schedule(core, schedule_id)
    tell(f"Removed {schedule_id}.")


def _confirm(core: Core, view: ScheduleView) -> None:
    tell(f"{view.when}. Next: {_next(view)}. Replies go to {view.to}.")
    _warn_without_server(core)


def _next(view: ScheduleView) -> str:
    if view.next_at is None:
        return view.state
    return moment_in_zone(view.next_at, None)


def _warn_without_server(core: Core) -> None:
    if server_url(core.home) is None:
        tell("Schedules run only while `coterie serve` does.")
