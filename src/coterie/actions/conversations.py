"""Saying something in a conversation: the one path for the terminal, the APIs and every chat."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from coterie.actions.assignments import spec_for_request
from coterie.actions.commands import Command, parse_command
from coterie.actions.core import Core
from coterie.actions.intake import check_text, refuse_overload
from coterie.domain.entries import Message
from coterie.domain.errors import Forbidden
from coterie.domain.files import File
from coterie.domain.ids import random_id
from coterie.domain.names import suggest
from coterie.domain.tasks import OWNER, Request
from coterie.domain.threads import RUNTIME
from coterie.store.database import Tx
from coterie.store.files import save_file
from coterie.tasks.opening import open_task, task_id_for
from coterie.tasks.rows import find_task
from coterie.tasks.sessions import leave_notes
from coterie.threads.messages import find_post, post, post_id_for
from coterie.threads.threads import ensure_thread, find_thread, session_in, thread_id_for


@dataclass(frozen=True, kw_only=True, slots=True)
class Utterance:
    address: str  # The conversation, such as `web:ideas` or `slack:C123:1700.1`.
    text: str
    key: str | None = None  # Unique across conversations. Saying it again changes nothing.
    author: str = OWNER
    agent: str | None = None  # Who answers, unless the conversation chose with `/agent`.
    agents: Sequence[str] | None = None  # The only ones that this author may use.
    connector: str | None = None
    origin: str | None = None  # The folder to work in, for an agent that sets none.
    can_answer: bool = True  # Whether the author can be asked for approvals and answers.
    tainted: bool = False
    files: Sequence[File] = ()
    history: Sequence[Message] = ()  # Added to the session ahead of the message.
    instructions: str = ""  # Added to the system prompt.
    output_schema: Mapping[str, Any] | None = None
    labels: Mapping[str, str] = field(default_factory=dict)


class Said(Struct, frozen=True):
    thread_id: str
    task_id: str | None = None
    reply: str | None = None  # A chat command's answer, which is also posted in the thread.
    other_text: bool = False  # The key was used before, with another text, which stands.


async def say(core: Core, utterance: Utterance) -> Said:
    """Store the message and start its task. Once this returns, neither can be lost."""
    check_text(utterance.text, bool(utterance.files))
    redact = core.settings.secrets.redact
    text = redact(utterance.text)
    key = utterance.key or random_id("k")
    thread_id = thread_id_for(utterance.address)
    thread = await core.db.read(lambda db: find_thread(db, thread_id))
    chosen = thread.agent if thread and thread.agent in core.config.team else None
    approver = utterance.author if utterance.can_answer else None
    assignee, spec = await spec_for_request(
        core, chosen or utterance.agent, utterance.origin, approver
    )
    if utterance.agents is not None and assignee not in utterance.agents:
        raise Forbidden(f"You may not use '{assignee}'. {suggest(assignee, utterance.agents)}")
    name, argument = parse_command(text)

    def store(tx: Tx) -> Said:
        if earlier := find_post(tx, post_id_for(key)):
            return replace(_said_before(tx, key, thread_id), other_text=earlier.text != text)
        thread = ensure_thread(tx, utterance.address, utterance.connector)
        starts_work = name in (None, "compact")
        files = tuple(save_file(tx, file) for file in utterance.files)
        post(
            tx,
            key,
            thread.id,
            utterance.author,
            text,
            task_id=task_id_for(key) if starts_work else None,
            files=files,
            tainted=utterance.tainted,
            deliver=False,
        )
        if name and not starts_work:
            reply = Command(tx, core.config, thread, assignee, utterance.agents).run(name, argument)
            post(tx, f"{key}/reply", thread.id, RUNTIME, reply, kind="notice")
            return Said(thread.id, reply=reply)
        refuse_overload(tx, core.config)
        session = session_in(thread, assignee)
        leave_notes(tx, session, [replace(e, text=redact(e.text)) for e in utterance.history])
        request = Request(
            to=assignee,
            brief=text,
            kind=name or "message",
            spec=replace(
                spec,
                files=files,
                instructions=redact(utterance.instructions),
                output_schema=utterance.output_schema,
                labels=utterance.labels,
            ),
            session=session,
            thread=thread.id,
            replies=True,
            tainted=utterance.tainted,
        )
        return Said(thread.id, open_task(tx, key, request, utterance.author).id)

    return await core.engine.write(store)


def _said_before(tx: Tx, key: str, thread_id: str) -> Said:
    if task := find_task(tx, task_id_for(key)):
        return Said(task.thread_id or thread_id, task.id)
    reply = find_post(tx, post_id_for(f"{key}/reply"))
    return Said(thread_id, reply=reply.text if reply else None)
