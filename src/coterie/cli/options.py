"""What several commands share on the command line."""

import re
from collections.abc import Callable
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


def limit_option[FC: Callable[..., Any]](
    default: int, counts: str = "How many."
) -> Callable[[FC], FC]:
    kind = click.IntRange(1, 10_000)
    return click.option("--limit", "-n", default=default, type=kind, metavar="N", help=counts)


class Group(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Each command's first sentence, wrapped where click would cut it short."""
        commands = {name: self.get_command(ctx, name) for name in self.list_commands(ctx)}
        with formatter.section("Commands"):
            formatter.write_dl([(n, c.get_short_help_str(200)) for n, c in commands.items() if c])


class ListingGroup(Group):
    """With no command named, it runs its `list`, or for an id its `show`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **{**kwargs, "no_args_is_help": False})

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not args or (args[0].startswith("-") and args[0] not in ctx.help_option_names):
            args = ["list", *args]
        elif "show" in self.commands and re.fullmatch(r"[a-z]+_[0-9a-f]+", args[0]):
            args = ["show", *args]
        return super().parse_args(ctx, args)
