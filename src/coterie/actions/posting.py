"""Posting in a project: a post in a channel starts a thread, and a mention starts a task."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from msgspec import Struct

from coterie.actions.addressing import Addressed, address, mentions_in
from coterie.actions.commands import HELP, Command, parse_command
from coterie.actions.core import Core
from coterie.actions.intake import check_text, refuse_overload
from coterie.actions.project_work import in_role, project_request
from coterie.domain.errors import Invalid, NotFound
from coterie.domain.files import File
from coterie.domain.ids import derived_id, random_id
from coterie.domain.projects import Channel, Project
from coterie.domain.settings import Config
from coterie.domain.tasks import OWNER, Grant, Spec, headline
from coterie.domain.threads import RUNTIME, Thread
from coterie.store.database import Reader, Tx
from coterie.store.files import save_file
from coterie.tasks.opening import open_task
from coterie.threads.messages import find_post, post, post_id_for
from coterie.threads.projects import channel_of, get_channel, get_project, refuse_archived
from coterie.threads.roles import has_begun, roles_in
from coterie.threads.threads import ensure_thread, get_thread, session_in

MAX_ATTACHMENTS = 20

THREAD_HELP = {
    "@NAME": "give an agent a task, or continue its role",
    "@NAME:ROLE": "start or continue another role of that agent",
    **{command: does for command, does in HELP.items() if not command.startswith("/agent ")},
    "/new": "start fresh sessions for every role",
    "/compact": "shorten every role's history to a summary",
}


@dataclass(frozen=True, slots=True)
class Posting:
    text: str
    id: str | None = None  # Posting it again in the same place changes nothing.
    files: Sequence[File] = ()
    new_task: bool = False  # Start another role of each agent, instead of continuing one.
    author: str = OWNER


class Posted(Struct, frozen=True):
    thread: str
    message: str
    tasks: list[str]
    notice: str | None = None  # A command's answer, or who was not reached. It is posted too.


async def start_thread(core: Core, channel_id: str, posting: Posting) -> Posted:
    key, posting = _key(channel_id, posting), _admit(core, posting)

    def begin(tx: Tx) -> tuple[Channel, Thread]:
        channel = get_channel(tx, channel_id)
        where = f"project:{channel.id}:{derived_id('p', key)}"
        thread = ensure_thread(tx, where, project_id=channel.project_id)
        title = headline(posting.text) or headline(posting.files[0].name if posting.files else "")
        tx.execute(
            "INSERT INTO channel_threads (thread_id, channel_id, title, author)"
            " VALUES (?, ?, ?, ?)",
            *(thread.id, channel.id, title, posting.author),
        )
        return channel, thread

    return await _post(core, key, posting, begin)


async def post_in_thread(core: Core, thread_id: str, posting: Posting) -> Posted:
    def find(tx: Tx) -> tuple[Channel, Thread]:
        if (channel := channel_of(tx, thread_id)) is None:
            raise NotFound(f"No project has a thread {thread_id}. Check the id.")
        return channel, get_thread(tx, thread_id)

    return await _post(core, _key(thread_id, posting), _admit(core, posting), find)


def _admit(core: Core, posting: Posting) -> Posting:
    check_text(posting.text, bool(posting.files))
    if len(posting.files) > MAX_ATTACHMENTS:
        raise Invalid(f"A message takes up to {MAX_ATTACHMENTS} files. Put the rest in the folder.")
    return replace(posting, text=core.settings.secrets.redact(posting.text))


def _key(place: str, posting: Posting) -> str:
    return f"post/{place}/{posting.id or random_id('k')}"


async def _post(
    core: Core, key: str, posting: Posting, locate: Callable[[Tx], tuple[Channel, Thread]]
) -> Posted:
    config = core.config
    command, argument = parse_command(posting.text)
    mentions = [] if command else await mentions_in(config, posting.text)

    def store(tx: Tx) -> Posted:
        if find_post(tx, post_id_for(key)):
            return _posted(tx, key)
        channel, thread = locate(tx)
        project = get_project(tx, channel.project_id)
        refuse_archived(project, channel)
        files = tuple(save_file(tx, file) for file in posting.files)
        kind = "command" if command else "message"
        post(tx, key, thread.id, posting.author, posting.text, kind=kind, files=files)
        if command:
            addressed = _run_command(tx, config, project, thread, command, argument)
        else:
            present = roles_in(tx, thread.id)
            addressed = address(config, project, present, mentions, posting.new_task)
        if addressed.roles:
            refuse_overload(tx, config)
        for role in addressed.roles:
            spec = Spec(agent=role.agent, grant=Grant(approver=posting.author), files=files)
            request = project_request(project, role.agent, posting.text, command or kind, spec)
            task = open_task(tx, f"{key}/{role}", in_role(request, thread, role), posting.author)
            sql = "INSERT INTO post_tasks (message_id, task_id) VALUES (?, ?)"
            tx.execute(sql, post_id_for(key), task.id)
        if addressed.notice:
            post(tx, f"notice/{key}", thread.id, RUNTIME, addressed.notice, kind="notice")
        return _posted(tx, key)

    return await core.engine.write(store)


def _posted(db: Reader, key: str) -> Posted:
    message_id = post_id_for(key)
    thread_id = db.value("SELECT thread_id FROM messages WHERE id = ?", message_id)
    tasks = db.column(
        "SELECT id FROM post_tasks JOIN tasks ON tasks.id = task_id WHERE message_id = ?"
        " ORDER BY seq",
        message_id,
    )
    notice = find_post(db, post_id_for(f"notice/{key}"))
    return Posted(thread_id, message_id, tasks, notice.text if notice else None)


def _run_command(
    tx: Tx, config: Config, project: Project, thread: Thread, name: str, argument: str
) -> Addressed:
    present = [role for role in roles_in(tx, thread.id) if role.agent in config.team]
    if name == "compact":
        begun = [r for r in present if has_begun(tx, session_in(thread, r.agent, r.name))]
        return Addressed(begun, None if begun else "No agent has a session here yet.")
    if name == "help":
        return Addressed([], "\n".join(f"- `{what}`: {does}" for what, does in THREAD_HELP.items()))
    if name == "agent" and argument:
        return Addressed([], "A thread is shared. Mention the agent that you want, as `@NAME`.")
    if name == "new":
        sql = "UPDATE channel_threads SET fresh_from = last_post WHERE thread_id = ?"
        tx.execute(sql, thread.id)
    answers = address(config, project, present, ())
    agent = answers.roles[0].agent if answers.roles else "Whoever you mention"
    return Addressed([], Command(tx, config, thread, agent).run(name, argument))
