"""`coterie projects`. PROJECT is a name or an id."""

import os
import sys
import textwrap
from pathlib import Path

import click

from coterie.actions import projects as actions
from coterie.actions.core import Core
from coterie.actions.posting import Posted, Posting, post_in_thread, start_thread
from coterie.actions.records import project_context, project_record, set_recording_mode
from coterie.cli.in_process import with_core
from coterie.cli.options import ListingGroup, json_option, limit_option
from coterie.cli.output import one_line, show, show_json, show_listing, tell
from coterie.cli.terminal.follow import run_to_end
from coterie.cli.terminal.typed import read_attachments, read_text
from coterie.config.serving import server_url
from coterie.context.config import Mode
from coterie.domain.errors import NotFound
from coterie.domain.local_time import moment
from coterie.domain.names import suggest
from coterie.domain.projects import DEFAULT_MAX_RUNS, Channel, role_of
from coterie.queries import projects as views
from coterie.store.database import Reader
from coterie.threads.projects import find_channel, get_project

_ALL = 100_000

project_argument = click.argument("project")
link_option = click.option(
    "--link", "linked", multiple=True, metavar="FOLDER", help="Another folder to work in."
)


@click.group("projects", cls=ListingGroup)
def command() -> None:
    """Make projects, and post in their channels."""


@command.command("list")
@click.option("--archived", is_flag=True, help="List the archived ones instead.")
@json_option
@with_core
async def list_projects(core: Core, archived: bool, as_json: bool) -> None:
    """List the projects."""
    show_listing(
        await core.db.read(lambda db: views.projects(db, archived, _ALL)),
        as_json,
        {
            "id": lambda project: project.id,
            "name": lambda project: project.name,
            "max runs": lambda project: project.max_runs,
            "folder": lambda project: project.path,
        },
        "None is archived." if archived else "There are none. `coterie projects create` makes one.",
    )


@command.command()
@click.argument("name")
@click.argument("folder", default=".")
@link_option
@click.option("--max-runs", default=DEFAULT_MAX_RUNS, help="How many runs execute at once.")
@with_core
async def create(
    core: Core, name: str, folder: str, linked: tuple[str, ...], max_runs: int
) -> None:
    """Make a project of FOLDER, by default the current one, and print its id."""
    project = await actions.create_project(
        core, name, _full(folder), linked=list(map(_full, linked)), max_runs=max_runs
    )
    show(project.id)
    tell(f"'{project.name}' works in {project.path}, and has the channel #{actions.FIRST_CHANNEL}.")


@command.command("set")
@project_argument
@click.option("--name")
@click.option("--folder", metavar="FOLDER", help="Where the project has moved to.")
@link_option
@click.option("--unlink", multiple=True, metavar="FOLDER")
@click.option("--max-runs", type=int, help="How many runs execute at once.")
@click.option("--default-delivery/--no-default-delivery", default=None)
@click.option("--mode", type=click.Choice([mode.value for mode in Mode]), help="What is recorded.")
@with_core
async def set_(
    core: Core,
    project: str,
    name: str | None,
    folder: str | None,
    linked: tuple[str, ...],
    unlink: tuple[str, ...],
    max_runs: int | None,
    default_delivery: bool | None,
    mode: str | None,
) -> None:
    """Change a project's settings, and print them."""
    before = await core.db.read(lambda db: get_project(db, project))
    gone = [os.path.realpath(_full(path)) for path in unlink]
    if stray := [path for path in gone if path not in before.linked]:
        raise NotFound(f"{stray[0]} is not linked. {suggest(stray[0], before.linked)}")
    links = [*(path for path in before.linked if path not in gone), *map(_full, linked)]
    changed = await actions.update_project(
        core,
        before.id,
        name=name,
        path=folder and _full(folder),
        linked=links if linked or unlink else None,
        max_runs=max_runs,
        default_delivery=default_delivery,
    )
    if mode:
        await set_recording_mode(core, before.id, Mode(mode))
    show_json(changed)


@command.command()
@project_argument
@click.option("--add", metavar="NAME", help="Add this channel first.")
@json_option
@with_core
async def channels(core: Core, project: str, add: str | None, as_json: bool) -> None:
    """List a project's channels."""
    if add is not None:
        await actions.create_channel(core, project, add)
    show_listing(
        await core.db.read(lambda db: views.channels(db, project, None, _ALL)),
        as_json,
        {
            "id": lambda channel: channel.id,
            "name": lambda channel: channel.name,
            "state": lambda channel: "archived" if channel.archived else "active",
        },
        "There are none.",
    )


@command.command()
@project_argument
@click.argument("channel", default=actions.FIRST_CHANNEL)
@limit_option(50)
@json_option
@with_core
async def threads(core: Core, project: str, channel: str, limit: int, as_json: bool) -> None:
    """List a channel's threads, by latest activity."""
    show_listing(
        await core.db.read(
            lambda db: views.channel_threads(db, _channel(db, project, channel).id, limit)
        ),
        as_json,
        {
            "id": lambda thread: thread.id,
            "active": lambda thread: moment(thread.active_at),
            "messages": lambda thread: thread.messages,
            "tasks": lambda thread: "needs you" if thread.needs_person else thread.active_tasks,
            "title": lambda thread: one_line(thread.title, 60),
        },
        "There are none. `coterie projects post` starts one.",
    )


@command.command()
@click.argument("place", metavar="PROJECT|THREAD")
@click.argument("words", metavar="TEXT", nargs=-1)
@click.option("--channel", "-c", default=actions.FIRST_CHANNEL, help="Where a new thread starts.")
@click.option("--file", "-f", "files", multiple=True, type=Path, help="Attach a file.")
@click.option("--id", "key", metavar="KEY", help="Posting the same KEY again changes nothing.")
@click.option("--new-task", is_flag=True, help="Start another role instead of continuing one.")
@click.option("--wait", "-w", is_flag=True, help="Print the answers, as `run` does.")
@json_option
def post(
    place: str,
    words: tuple[str, ...],
    channel: str,
    files: tuple[Path, ...],
    key: str | None,
    new_task: bool,
    wait: bool,
    as_json: bool,
) -> None:
    """Start a thread in a project, or post in a thread. `-` reads stdin.

    It prints the thread's id. `@name` in TEXT gives that agent a task.
    """
    posting = Posting(read_text(words), key, read_attachments(files), new_task)
    posted, served = _post(place, channel, posting)
    if as_json:
        show_json(posted)
    else:
        (tell if wait else show)(posted.thread)
    if posted.notice:
        tell(posted.notice)
    if wait:
        _wait_for(posted.tasks)
    for task in posted.tasks:
        hint = "" if served else f". No server is running: `coterie tasks wait {task}` runs it."
        tell(f"task {task}{hint}")


@command.command("show")
@click.argument("thread")
@limit_option(50)
@json_option
@with_core
async def show_thread(core: Core, thread: str, limit: int, as_json: bool) -> None:
    """Print a thread's latest messages, and the tasks at work in it."""
    about, messages, tasks = await core.db.read(
        lambda db: (
            views.thread_view(db, thread),
            views.thread_messages(db, thread, limit),
            views.active_tasks(db, thread, _ALL),
        )
    )
    if as_json:
        show_json({"thread": about, "messages": messages, "tasks": tasks})
        return
    show(f"{about.project.name} #{about.channel.name}: {about.title}")
    for message in messages:
        author = role_of(message.author, message.role) if message.role else message.author
        show(f"\n{moment(message.created_at)} {author} {message.kind} {' '.join(message.tasks)}")
        attached = [f"[Attached file {file.name}]" for file in message.files]
        show(textwrap.indent("\n".join([message.text, *attached]), "  "))
    if tasks:
        show("\nAt work:")
    for task in tasks:
        state = f"waiting on {task.waiting_on}" if task.waiting_on else task.status
        show(f"  {task.id} {task.assignee}, {state}: {one_line(task.title)}")
    if about.read_only:
        tell(about.read_only)


@command.command()
@project_argument
@click.argument("channel", required=False)
@with_core
async def archive(core: Core, project: str, channel: str | None) -> None:
    """Make a project, or one of its channels, read-only. Its work stops; nothing is deleted."""
    tell(f"Archived {await _shelve(core, project, channel, True)}.")


@command.command()
@project_argument
@click.argument("channel", required=False)
@with_core
async def restore(core: Core, project: str, channel: str | None) -> None:
    """Bring back an archived project or channel."""
    tell(f"Restored {await _shelve(core, project, channel, False)}.")


@command.command()
@project_argument
@click.argument("words", metavar="[QUERY|ID]", nargs=-1)
@click.option("--agent", "-a", "-agent", "agent", metavar="NAME", help="Only this agent's.")
@click.option("--type", "kind", metavar="TYPE", help="Only this type, such as decision.")
@click.option("--past", is_flag=True, help="List superseded and retired records instead.")
@limit_option(50)
@json_option
@with_core
async def context(
    core: Core,
    project: str,
    words: tuple[str, ...],
    agent: str | None,
    kind: str | None,
    past: bool,
    limit: int,
    as_json: bool,
) -> None:
    """List or search a project's records, or print the one with this ID."""
    query = " ".join(words)
    if query.startswith("ctx_"):
        record = await project_record(core, project, query)
        if as_json:
            show_json(record)
        else:
            show(f"# {record.title}\n\n{record.body}")
        return
    found = await project_context(
        core, project, query=query, agent=agent, kind=kind, current=not past, limit=limit
    )
    show_listing(
        found.records,
        as_json,
        {
            "id": lambda record: record.id,
            "type": lambda record: record.type,
            "agent": lambda record: record.agent or None,
            "recorded": lambda record: moment(record.created_at),
            "title": lambda record: one_line(record.title, 60),
        },
        f"No record matches. The recording mode is {found.mode}.",
    )
    if more := found.total - len(found.records):
        tell(f"There are {more:,} more. Raise --limit to see them.")
    for problem in found.problems:
        tell(problem)


@with_core
async def _post(core: Core, place: str, channel: str, posting: Posting) -> tuple[Posted, bool]:
    """With whether a server is there to run its tasks."""
    if place.startswith("th_"):
        posted = await post_in_thread(core, place, posting)
    else:
        found = await core.db.read(lambda db: _channel(db, place, channel))
        posted = await start_thread(core, found.id, posting)
    return posted, server_url(core.home) is not None


def _wait_for(tasks: list[str]) -> None:
    worst = 0 if tasks else 1
    for task in tasks:
        worst = max(worst, run_to_end(os.environ, task))
        if worst > 128:  # A signal ended the waiting.
            break
    sys.exit(worst)


async def _shelve(core: Core, project: str, channel: str | None, archived: bool) -> str:
    if channel is None:
        return (await actions.archive_project(core, project, archived)).name
    found = await core.db.read(lambda db: _channel(db, project, channel))
    return f"#{(await actions.archive_channel(core, found.id, archived)).name}"


def _channel(db: Reader, project: str, name: str) -> Channel:
    found = get_project(db, project)
    if channel := find_channel(db, found, name):
        return channel
    names = [channel.name for channel in views.channels(db, found.id)]
    raise NotFound(f"'{found.name}' has no channel '{name}'. {suggest(name, names)}")


def _full(folder: str) -> str:
    return os.path.abspath(os.path.expanduser(folder))
