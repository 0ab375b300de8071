"""What several commands share on the command line."""

import re
from typing import Any

import click

agent_option = click.option(
    "--agent", "-a", "-agent", "agent", metavar="NAME", help="The agent. Default: the first."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
quiet_option = click.option("--quiet", "-q", is_flag=True, help="Print no progress.")
session_option = click.option(
    "--session", "-s", metavar="NAME", help="Continue this session, or start it under this name."
)


def _address(ctx: click.Context, option: click.Parameter, value: str | None) -> str | None:
    found = re.fullmatch(r".+:([0-9]{1,5})", value or "")
    if value is not None and not (found and int(found[1]) < 2**16):
        raise click.BadParameter("Write it as HOST:PORT, such as 127.0.0.1:8484.")
    return value


listen_option = click.option(
    "--listen", metavar="HOST:PORT", callback=_address, help="Instead of `http.listen`."
)
metrics_listen_option = click.option(
    "--metrics-listen",
    metavar="HOST:PORT",
    callback=_address,
    help="Instead of `telemetry.metrics_listen`.",
)
browser_option = click.option("--no-browser", is_flag=True, help="Only print the sign-in link.")


class ListingGroup(click.Group):
    """A group that runs its `list` when no command is named, as in `coterie tasks --json`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **{**kwargs, "no_args_is_help": False})

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not args or (args[0].startswith("-") and args[0] not in ctx.help_option_names):
            args = ["list", *args]
        return super().parse_args(ctx, args)
