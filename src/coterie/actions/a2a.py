"""Requests that come over A2A: taking their messages, and keeping what their callers see."""

import hashlib

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from coterie.actions.a2a_errands import add_webhook, notify_webhooks
from coterie.actions.assignments import spec_for_request
from coterie.actions.core import Core
from coterie.actions.intake import check_text, refuse_overload
from coterie.actions.project_work import refuse_if_archived
from coterie.domain.callers import Caller
from coterie.domain.entries import User
from coterie.domain.errors import Conflict, Invalid
from coterie.domain.files import File
from coterie.domain.ids import derived_id
from coterie.domain.tasks import OWNER, Ending, Outcome, Request, Spec, Status, Task
from coterie.queries.a2a import (
    ENDED,
    HOPS,
    KIND,
    MAX_HOPS,
    TEXT_ONLY,
    Standing,
    State,
    Webhook,
    find_standing,
    own_standing,
)
from coterie.store.database import Reader, Tx
from coterie.store.events import emit
from coterie.store.files import save_file
from coterie.tasks import reopening
from coterie.tasks.opening import open_task, task_id_for
from coterie.tasks.rows import get_task
from coterie.tasks.settling import cancel, settle
from coterie.threads.messages import post, post_id_for
from coterie.threads.threads import ensure_thread, session_in


class Incoming(Struct, frozen=True, kw_only=True):
    name: str  # The id that the caller gave it. Sending it again changes nothing.
    text: str
    files: tuple[File, ...] = ()
    agent: str
    context: str = ""
    task_id: str = ""
    hops: int = 1
    text_only: bool = False
    steers: bool = False  # Even if a question is open.


def destination(caller: Caller, message: Incoming) -> str:
    """The id of the task that a message starts or goes to."""
    return message.task_id or task_id_for(_key(caller, message))


async def receive(core: Core, caller: Caller, message: Incoming, webhook: Webhook | None) -> str:
    """Store the message, and return the id of the task that it started or went to."""
    check_text(message.text, bool(message.files))
    if message.hops > MAX_HOPS:
        raise Invalid(
            f"This request has been passed on {message.hops} times, and the limit is {MAX_HOPS}. "
            "It may be going round in a loop. Answer it without passing it on."
        )
    key = _key(caller, message)
    digest = hashlib.sha256(msgspec.msgpack.encode(replace(message, agent=""))).hexdigest()[:32]
    message = replace(message, text=core.settings.secrets.redact(message.text))
    # Approvals are the owner's. A question is too, but the caller may answer it.
    _, spec = await spec_for_request(core, message.agent, None, OWNER)

    def store(tx: Tx) -> str:
        post_id = post_id_for(key)
        if before := tx.row("SELECT task_id, digest FROM a2a_messages WHERE id = ?", post_id):
            if before[1] != digest:
                raise Invalid("This messageId was used for another message. Send a new one.")
            return str(before[0])
        if message.task_id:
            task_id = _continue(tx, core, caller, key, message)
        else:
            refuse_overload(tx, core.config)
            task_id = _start(tx, caller, key, message, spec)
        _add_to_history(tx, post_id, task_id, message.name, digest)
        if webhook:
            add_webhook(tx, task_id, webhook)
        return task_id

    return await core.engine.write(store)


async def withdraw(core: Core, caller: Caller, task_id: str) -> None:
    """Stopping it again changes nothing."""

    def change(tx: Tx) -> None:
        state = own_standing(tx, caller.member, task_id).state
        if state in ENDED and state != "canceled":
            raise Conflict(f"{task_id} has already {state}, so there is nothing to cancel.")
        cancel(tx, task_id, "Stopped by its caller.")

    await core.engine.write(change)


def keep_standing(tx: Tx, task: Task) -> None:
    """An engine observer, so that what a caller sees and is sent changes with the task itself."""
    answering = task.kind in (KIND, "follow-up")
    if not (answering or task.background or task.session_id is None):
        return
    if (before := find_standing(tx, task.root_id)) is None:
        return
    state, note, question = _work_out(tx, get_task(tx, task.root_id))
    same = (state, note, question) == (before.state, before.note, before.question)
    if same and not (answering and task.status.settled and state not in ENDED):
        return
    now = replace(before, state=state, note=note, question=question)
    now = replace(now, version=before.version + 1, updated_ms=int(tx.now * 1000))
    tx.execute(
        "UPDATE a2a_tasks SET state = ?, note = ?, question = ?, version = ?, updated_ms = ?"
        " WHERE id = ?",
        *(state, note, question, now.version, now.updated_ms, now.id),
    )
    if question:
        _add_to_history(tx, post_id_for(f"ask/{question}"), now.id, question)
    emit(tx, KIND, {"standing": now}, task)
    notify_webhooks(tx, now.id)


def _key(caller: Caller, message: Incoming) -> str:
    return f"a2a/{caller.member}\x1f{message.task_id}\x1f{message.name}"


def _work_out(db: Reader, root: Task) -> tuple[State, str, str | None]:
    """A request goes on until its background work has been reported too."""
    if root.epoch == 0 and not root.outcome:
        return "submitted", "", None
    going = db.rows(
        "SELECT id, kind, session_id FROM tasks WHERE root_id = ? AND settled_at IS NULL"
        " ORDER BY seq",
        root.id,
    )
    if going:
        for_people = [(task_id, kind) for task_id, kind, session in going if session is None]
        if question := next((each for each, kind in for_people if kind == "question"), None):
            return "input_required", _worded(get_task(db, question)), question
        return "working", "Waiting for the owner's approval." if for_people else "", None
    last = db.value(
        "SELECT id FROM tasks WHERE root_id = ? AND (id = root_id OR kind = 'follow-up'"
        " OR (background = 1 AND status = 'cancelled')) ORDER BY settled_at DESC, seq DESC LIMIT 1",
        root.id,
    )
    outcome = get_task(db, last).outcome if root.status is Status.DONE else root.outcome
    assert outcome
    if outcome.status is Status.DONE:
        return "completed", "", None
    return "failed" if outcome.status is Status.FAILED else "canceled", outcome.error, None


def _worded(question: Task) -> str:
    return "\n".join([question.brief, *(f"- {option}" for option in question.spec.options)])


def _start(tx: Tx, caller: Caller, key: str, message: Incoming, spec: Spec) -> str:
    context = message.context or derived_id("c", key)
    thread = ensure_thread(tx, f"a2a:{caller.own(context)}")
    files = tuple(save_file(tx, file) for file in message.files)
    labels = {HOPS: str(message.hops)} | ({TEXT_ONLY: ""} if message.text_only else {})
    request = Request(
        to=message.agent,
        brief=message.text,
        kind=KIND,
        spec=replace(spec, files=files, labels=labels),
        session=session_in(thread, message.agent),
        thread=thread.id,
        replies=True,
        tainted=True,
    )
    task = open_task(tx, key, request, caller.member)
    post(tx, key, thread.id, caller.member, task.brief, task_id=task.id, files=files, tainted=True)
    tx.execute(
        "INSERT INTO a2a_tasks (id, caller, agent, context, state, note, version, updated_ms)"
        " VALUES (?, ?, ?, ?, 'submitted', '', 0, ?)",
        *(task.id, caller.member, message.agent, context, int(tx.now * 1000)),
    )
    return task.id


def _continue(tx: Tx, core: Core, caller: Caller, key: str, message: Incoming) -> str:
    """The message answers the open question, or else steers. It can never decide an approval."""
    standing = own_standing(tx, caller.member, message.task_id)
    _check_continuation(standing, message)
    question = None if message.steers else standing.question
    task = get_task(tx, question or standing.id)
    refuse_if_archived(tx, core.config, task)
    if task.status.settled:
        refuse_overload(tx, core.config)
    post(
        tx,
        key,
        task.thread_id or "",
        caller.member,
        message.text,
        kind="answer" if question else "steer",
        task_id=task.id,
        tainted=True,
    )
    if question:
        settle(tx, task.id, Outcome(Ending.ANSWERED, message.text, tainted=True))
    else:
        reopening.steer(tx, task, User(message.text, origin="steer", tainted=True))
    return standing.id


def _check_continuation(standing: Standing, message: Incoming) -> None:
    if message.context not in ("", standing.context):
        raise Invalid(f"{standing.id} is in the context {standing.context}. Send that, or none.")
    if standing.state in ENDED:
        raise Conflict(f"{standing.id} has ended. Send its contextId without a taskId to go on.")
    if message.files:
        raise Invalid("Only a task's first message can carry files. Send them without a taskId.")


def _add_to_history(tx: Tx, post_id: str, task_id: str, name: str, digest: str = "") -> None:
    tx.execute(
        "INSERT INTO a2a_messages (id, task_id, name, digest) VALUES (?, ?, ?, ?)"
        " ON CONFLICT DO NOTHING",
        *(post_id, task_id, name, digest),
    )
