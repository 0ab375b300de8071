"""What several commands share on the command line."""

from typing import Any

import click

agent_option = click.option(
    "--agent", "-a", "-agent", "agent", metavar="NAME", help="The agent. Default: the first."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


class ListingGroup(click.Group):
    """A group that runs its `list` when no command is named, as in `coterie tasks --json`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **{**kwargs, "no_args_is_help": False})

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not args or (args[0].startswith("-") and args[0] not in ctx.help_option_names):
            args = ["list", *args]
        return super().parse_args(ctx, args)
