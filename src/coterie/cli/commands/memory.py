"""`coterie memory`."""

from datetime import datetime

import click

from coterie.actions import memory as actions
from coterie.actions.core import Core
from coterie.cli.in_process import with_core
from coterie.cli.options import ListingGroup, agent_option, json_option, limit_option
from coterie.cli.output import one_line, show, show_exactly, show_json, show_listing, tell
from coterie.cli.terminal.typed import read_text
from coterie.queries.memory import (
    export_markdown,
    get_memory,
    list_memories,
    search_memories,
    working_notes,
)

id_argument = click.argument("memory_id", metavar="ID")


@click.group("memory", cls=ListingGroup)
def command() -> None:
    """Read, edit and vet what an agent remembers."""


@command.command("list")
@click.argument("words", nargs=-1)
@agent_option
@click.option("--unvetted", is_flag=True, help="Only those that wait to be vetted.")
@limit_option(50)
@json_option
@with_core
async def list_(
    core: Core, words: tuple[str, ...], agent: str | None, unvetted: bool, limit: int, as_json: bool
) -> None:
    """List the newest memories, or those that best match WORDS."""
    name, query, tainted = actions.remembering_agent(core, agent), " ".join(words), unvetted or None
    if query:
        found = await core.db.read(lambda db: search_memories(db, name, query, limit, tainted))
    else:
        found = await core.db.read(lambda db: list_memories(db, name, limit, None, tainted))
    show_listing(
        found,
        as_json,
        {
            "id": lambda m: m.id,
            "saved": lambda m: f"{datetime.fromtimestamp(m.saved_at):%Y-%m-%d}",
            "vetted": lambda m: "no" if m.tainted else "yes",
            "text": lambda m: one_line(m.text),
        },
        f"{name} has no such memories." if query or unvetted else f"{name} remembers nothing yet.",
    )


command.add_command(list_, "search")


@command.command("show")
@id_argument
@agent_option
@with_core
async def show_memory(core: Core, memory_id: str, agent: str | None) -> None:
    """Print a memory in full."""
    name = actions.remembering_agent(core, agent)
    memory = await core.db.read(lambda db: get_memory(db, name, memory_id))
    if memory.tainted:
        tell(f"Unvetted. It would replace {memory.replaces}." if memory.replaces else "Unvetted.")
    show_exactly(memory.text)


@command.command()
@click.argument("text")
@agent_option
@with_core
async def add(core: Core, text: str, agent: str | None) -> None:
    """Add a memory, and print its id. A TEXT of - is read from stdin."""
    show(
        (await actions.remember(core, actions.remembering_agent(core, agent), read_text([text]))).id
    )


@command.command()
@id_argument
@click.argument("text", required=False)
@agent_option
@with_core
async def edit(core: Core, memory_id: str, text: str | None, agent: str | None) -> None:
    """Replace a memory with TEXT, or else open it in $EDITOR."""
    name = actions.remembering_agent(core, agent)
    memory = await core.db.read(lambda db: get_memory(db, name, memory_id))
    if (new := click.edit(memory.text) if text is None else read_text([text])) is not None:
        await actions.edit_memory(core, name, memory_id, new)


@command.command()
@id_argument
@agent_option
@with_core
async def vet(core: Core, memory_id: str, agent: str | None) -> None:
    """Trust a memory or notes that were saved after reading outside content."""
    memory = await actions.vet(core, actions.remembering_agent(core, agent), memory_id)
    tell(f"Vetted, as {memory.id}:\n{memory.text}")


@command.command()
@id_argument
@agent_option
@with_core
async def forget(core: Core, memory_id: str, agent: str | None) -> None:
    """Delete a memory."""
    await actions.forget(core, actions.remembering_agent(core, agent), memory_id)
    tell(f"Forgot {memory_id}.")


@command.command()
@agent_option
@with_core
async def export(core: Core, agent: str | None) -> None:
    """Print the notes and every memory as Markdown."""
    name = actions.remembering_agent(core, agent)
    show_exactly((await core.db.read(lambda db: export_markdown(db, name))).rstrip())


@command.command()
@click.argument("text", required=False)
@click.option("--edit", "in_editor", is_flag=True, help="Open them in $EDITOR.")
@agent_option
@json_option
@with_core
async def notes(
    core: Core, text: str | None, in_editor: bool, agent: str | None, as_json: bool
) -> None:
    """Print the working notes, or replace them with TEXT. A TEXT of - is read from stdin."""
    name = actions.remembering_agent(core, agent)
    found = await core.db.read(lambda db: working_notes(db, name))
    current = found.vetted.text if found.vetted else ""
    if in_editor or text is not None:
        if (new := click.edit(current) if text is None else read_text([text])) is not None:
            await actions.write_notes(core, name, new)
    elif as_json:
        show_json(found)
    else:
        show_exactly(current)
        if found.unvetted:
            tell(f"There is also an unvetted version: `coterie memory show {found.unvetted.id}`.")
