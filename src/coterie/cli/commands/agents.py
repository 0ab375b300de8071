"""`coterie agents`."""

import os
from pathlib import Path
from typing import BinaryIO

import click
from msgspec import Struct

from coterie.actions.core import Core
from coterie.app.application import load_settings
from coterie.cli.in_process import run_async, with_core
from coterie.cli.options import ListingGroup, json_option
from coterie.cli.output import one_line, show_exactly, show_listing, tell
from coterie.cli.terminal.typed import current_folder
from coterie.config.agent_export import export_agent, import_agent, read_export
from coterie.config.agent_files import choose_model
from coterie.config.disk import MAX_BYTES
from coterie.domain.errors import Invalid
from coterie.domain.settings import Permission


class Listed(Struct, frozen=True):
    name: str
    description: str
    source: str
    tools: tuple[str, ...] | None  # None is all that its toolsets, or its caller, have.
    model: str | None  # As its definition gives it.
    ignored: tuple[str, ...] = ()
    disallowed: tuple[str, ...] = ()
    read_only: bool = False


@click.group("agents", cls=ListingGroup)
def command() -> None:
    """List, export and import agents."""


@command.command("list")
@json_option
@with_core
async def list_agents(core: Core, as_json: bool) -> None:
    """List the configured agents, then the sub-agents that the current folder sees.

    Fields of an agent file that are not acted on are `ignored`. Files that cannot be read are
    named on stderr.
    """
    config, roster = core.config, await core.agent_files.roster(Path(current_folder()))
    listed = [
        Listed(
            agent.name,
            agent.description,
            str(core.home.config),
            None,
            agent.model,
            read_only=agent.permission is Permission.READ_ONLY,
        )
        for agent in config.team.values()
    ]
    runs_on = {agent.name: agent.model for agent in listed}
    problems = list(roster.problems)
    for agent in roster:
        if agent.name in config.team:
            if agent.source != "built-in":
                problems.append(f"{agent.source}: Not used: config.yaml has '{agent.name}' too.")
            continue
        choice = choose_model(agent, config, roster.hum_model)
        runs_on[agent.name] = choice.route or "the caller's"
        unmapped = choose_model(agent, config, hum_model=None).unresolved
        problems += [why for why in choice.unresolved if why not in unmapped]
        ignored = (*agent.ignored, "model") if unmapped else agent.ignored
        about = (agent.name, agent.description, agent.source, agent.tools, agent.model)
        listed.append(Listed(*about, ignored, agent.disallowed, agent.read_only))
    show_listing(
        listed,
        as_json,
        {
            "name": lambda agent: agent.name,
            "runs on": lambda agent: runs_on[agent.name],
            "source": lambda agent: _short(agent.source),
            "ignored": lambda agent: ", ".join(agent.ignored) or None,
            "description": lambda agent: one_line(agent.description, 60),
        },
        "There are no agents. `coterie` sets some up.",
    )
    for problem in dict.fromkeys(problems):
        tell(problem)


@command.command()
@click.argument("name")
@click.option("--output", "-o", type=click.File("wb"), metavar="FILE", help="Instead of stdout.")
def export(name: str, output: BinaryIO | None) -> None:
    """Print an agent as a `.coterie-agent.json` file, without its secrets, paths or memory."""
    text = export_agent(load_settings(os.environ), name)
    if output:
        output.write(text.encode())
    else:
        show_exactly(text.rstrip())


@command.command("import")
@click.argument("file", type=click.File("rb"))
@click.option("--name", help="Add it under this name.")
@click.option("--model", metavar="PROVIDER/MODEL", help="Use this instead of its own models.")
@click.option("--replace", is_flag=True, help="Overwrite an agent of that name.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
def import_(file: BinaryIO, name: str | None, model: str | None, replace: bool, yes: bool) -> None:
    """Show what an exported agent asks for, and add it if you agree."""
    settings, offer = load_settings(os.environ), read_export(file.read(MAX_BYTES + 1))
    tell("\n".join([f"Agent: {offer.agent.name}", *offer.preview()]))
    if not yes and not os.isatty(0):
        raise Invalid("Nothing was imported. To agree to the above, add --yes.")
    if yes or click.confirm("Import it?", abort=True, err=True):
        agent = run_async(import_agent(settings, offer, name=name, model=model, replace=replace))
        tell(f"Imported {agent.name}.")


def _short(source: str) -> str:
    for folder, short in ((Path.cwd(), ""), (Path.home(), "~/")):
        if Path(source).is_relative_to(folder):
            return f"{short}{Path(source).relative_to(folder)}"
    return source
