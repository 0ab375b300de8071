"""`coterie worktrees`."""

import os

import click

from coterie.cli.in_process import run_async
from coterie.cli.options import ListingGroup, json_option
from coterie.cli.output import show_listing, tell
from coterie.config.home import find_home
from coterie.tools import worktrees


@click.group("worktrees", cls=ListingGroup)
def command() -> None:
    """List, merge and discard the branches that sub-agents worked on."""


@command.command("list")
@json_option
def list_branches(as_json: bool) -> None:
    """List the branches, and whether each is merged."""
    show_listing(
        run_async(worktrees.branches(find_home(os.environ).worktrees)),
        as_json,
        {
            "branch": lambda branch: branch.name,
            "state": lambda branch: branch.state,
            "repository": lambda branch: branch.repository,
            "changes": lambda branch: branch.changes or None,
        },
        "No sub-agent has left a branch.",
    )


@command.command()
@click.argument("task")
def merge(task: str) -> None:
    """Merge a branch, named by itself or by its task, into its repository's current branch."""
    tell(run_async(worktrees.merge(find_home(os.environ).worktrees, task)))


@command.command()
@click.argument("task")
@click.option("--force", is_flag=True, help="Even if it holds unmerged work.")
def discard(task: str, force: bool) -> None:
    """Delete a branch and its worktree."""
    tell(run_async(worktrees.discard(find_home(os.environ).worktrees, task, force=force)))
