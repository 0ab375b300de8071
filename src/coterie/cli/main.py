"""The `coterie` command. It exits 0 when done, 1 if the work failed, 2 on bad usage or config."""

import importlib
import os
import re
from typing import Any

import click

from coterie.cli import commands
from coterie.cli.options import Group, browser_option, listen_option
from coterie.cli.output import tell
from coterie.domain.errors import CoterieError, Invalid, NotFound
lazy from coterie.cli.serving import start
lazy from coterie.domain.names import suggest


class Commands(Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        files = (os.path.splitext(name) for name in os.listdir(commands.__path__[0]))
        return sorted(name for name, suffix in files if suffix == ".py" and name[0] != "_")

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{commands.__name__}.{cmd_name}").command
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            "".join(args).encode()
        except UnicodeEncodeError:
            ctx.fail("An argument is not UTF-8 text. Convert it to UTF-8.")
        return super().parse_args(ctx, [*args[1:], "--help"] if args[:1] == ["help"] else args)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in (names := self.list_commands(ctx)) and not ctx.resilient_parsing:
            if " " in args[0]:
                ctx.fail("That is no command. To make a request, use `coterie run TEXT`.")
            ctx.fail(f"There is no command '{args[0]}'. {suggest(args[0], names)}")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.NoSuchOption as error:
            if re.fullmatch(r"--?\w[\w-]*", error.option_name):
                raise
            advice = "Put `--` before a text that starts with a dash."
            raise click.UsageError(f"{error.message} {advice}", error.ctx) from None
        except CoterieError as error:
            tell(str(error))
            ctx.exit(2 if isinstance(error, Invalid | NotFound) else 1)


@click.group(
    "coterie",
    cls=Commands,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="coterie", message="%(package)s %(version)s")
@listen_option
@browser_option
@click.pass_context
def main(ctx: click.Context, listen: str | None, no_browser: bool) -> None:
    """Teams of AI agents that lose no work.

    With no command: set up a first team if there is none, serve, and open the web workspace.
    If a server is running already, only open it.
    """
    if ctx.invoked_subcommand is None:
        start(listen, not no_browser)
    elif listen or no_browser:
        ctx.fail(f"Put options after the command: coterie {ctx.invoked_subcommand} [OPTIONS].")
