"""`coterie tasks`. Its imports wait for their command, so that `wait` stays a thin client."""

import os
import re
import sys

import click

from coterie.cli.in_process import with_core
from coterie.cli.options import ListingGroup, json_option, limit_option, quiet_option
from coterie.cli.output import tell
from coterie.cli.terminal.follow import run_to_end
from coterie.cli.terminal.typed import read_text
from coterie.config.serving import server_url
from coterie.domain.approvals import Scope
from coterie.domain.tasks import Task
lazy from coterie.actions import approvals, control
lazy from coterie.actions.core import Core
lazy from coterie.cli.task_views import show_requests, show_transcript, show_tree
lazy from coterie.domain.tasks import APPROVED, DECLINED
lazy from coterie.tasks.rows import get_task

task_argument = click.argument("task_id", metavar="ID")


@click.group("tasks", cls=ListingGroup)
def command() -> None:
    """See, wait for, stop, retry, steer and answer tasks."""


@command.command("list")
@limit_option(20)
@json_option
@with_core
async def list_tasks(core: Core, limit: int, as_json: bool) -> None:
    """List the latest requests, newest first. The cost includes their sub-agents."""
    await show_requests(core, limit, as_json)


@command.command()
@task_argument
@click.option("--transcript", "-t", is_flag=True, help="Print what this task said and did.")
@json_option
@with_core
async def show(core: Core, task_id: str, transcript: bool, as_json: bool) -> None:
    """Print a task's tree: each task's state, reason for waiting, time, cost and agent file."""
    await (show_transcript if transcript else show_tree)(core, task_id, as_json)


@command.command()
@task_argument
@quiet_option
def wait(task_id: str, quiet: bool) -> None:
    """Wait for a task and print its answer, as `run` does.

    With no server, this process carries an interrupted task on. Ctrl-C ends only the waiting.
    """
    sys.exit(run_to_end(os.environ, task_id, quiet))


@command.command()
@task_argument
@with_core
async def stop(core: Core, task_id: str) -> None:
    """Stop a task and all that descends from it."""
    tell(f"{task_id} is {(await control.stop(core, task_id)).status}.")


@command.command()
@task_argument
@with_core
async def retry(core: Core, task_id: str) -> None:
    """Give a failed or stopped task another run, from where it was."""
    task = await control.retry(core, task_id)
    _report(core, f"{task.id} is {task.status}.", task)


@command.command()
@task_argument
@click.argument("words", metavar="TEXT", nargs=-1, required=True)
@with_core
async def steer(core: Core, task_id: str, words: tuple[str, ...]) -> None:
    """Give a task extra instructions. One that has ended carries on with them."""
    task = await control.steer(core, task_id, read_text(words))
    _report(core, f"{task.id} reads it at its next step.", task)


@command.command()
@task_argument
@click.argument("words", metavar="ANSWER", nargs=-1, required=True)
@click.option(
    "--scope",
    type=click.Choice(["once", "request", "always"]),
    default="once",
    help="How long an approval holds.",
)
@with_core
async def answer(core: Core, task_id: str, words: tuple[str, ...], scope: Scope) -> None:
    """Answer an item of `coterie inbox`.

    For an approval, ANSWER is `approve` or `decline`, which a reason may follow.
    """
    asked, text = await core.db.read(lambda db: get_task(db, task_id)), read_text(words)
    decided = re.fullmatch(rf"({APPROVED}|{DECLINED})(?:[\s:,]+|$)(.*)", text, re.I | re.S)
    if asked.spec.approval and decided:
        approve = decided[1].lower() == APPROVED
        task = await approvals.decide(core, task_id, approve, scope, decided[2])
    else:
        task = await approvals.answer(core, task_id, text)
    _report(core, f"Answered {task.id}.", task)


def _report(core: Core, done: str, task: Task) -> None:
    hint = f" No server is running: `coterie tasks wait {task.root_id}` carries it on."
    tell(done if server_url(core.home) else done + hint)
