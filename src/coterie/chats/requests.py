"""Approvals and questions in a chat. An answer names its request, so nothing else resolves one."""

import re
from dataclasses import dataclass

from msgspec.structs import replace

from coterie.actions.approvals import answer, decide
from coterie.actions.core import Core
from coterie.chats.connector import Button
from coterie.domain.approvals import Scope
from coterie.domain.errors import Invalid
from coterie.domain.tasks import Task, is_person
from coterie.domain.threads import Post
from coterie.store.database import Reader
from coterie.tasks.rows import find_task, select_tasks
from coterie.threads.targets import Target, target_of
from coterie.threads.threads import find_thread

_MAX_BUTTONS = 10
_LABEL_CHARS = 60
# The slash is optional because Slack keeps text that starts with one to itself.
_TYPED = re.compile(
    r"`?/?(approve|decline|answer|choose)\s+([0-9a-f]{6})\b`?\s*(.*)", re.IGNORECASE | re.DOTALL
)
_SCOPES: dict[str, tuple[Scope, str]] = {
    "": ("once", "Approved"),
    "request": ("request", "Approved for this request"),
    "always": ("always", "Approved for always"),
}


@dataclass(frozen=True)
class Answer:
    request: Task
    verb: str
    rest: str


def present(db: Reader, message: Post, has_buttons: bool) -> tuple[str, tuple[Button, ...]]:
    """A message's text and buttons, with the ways to answer it if it asks something."""
    asks = message.kind in ("approval", "question") and message.task_id
    if not asks or (task := find_task(db, asks)) is None:
        return message.text, ()
    code = task.id.removeprefix("t_")[:6]
    if approval := task.spec.approval:
        wider = [("For this request", " request"), ("Always", " always")] * approval.savable
        choices = [Button(label, f"approve {code}{to}") for label, to in [("Approve", ""), *wider]]
        choices.append(Button("Decline", f"decline {code}"))
        hint = ""
    else:
        options = enumerate(task.spec.options, 1)
        choices = [Button(" ".join(text.split()), f"choose {code} {n}") for n, text in options]
        hint = f"Reply `answer {code}` followed by your answer."
    labels_fit = all(0 < len(choice.label) <= _LABEL_CHARS for choice in choices)
    if has_buttons and labels_fit and len(choices) <= _MAX_BUTTONS:
        return f"{message.text}\n\n{hint}", tuple(choices)
    typed = "\n".join(f"- {choice.label}: reply `{choice.command}`" for choice in choices)
    return f"{message.text}\n\n{typed}\n\n{hint}", ()


def find_answer(db: Reader, target: Target, text: str) -> Answer | None:
    """What `text` answers among the requests made in this conversation."""
    if (typed := _TYPED.fullmatch(text.strip())) is None:
        return None
    start, conversation = f"t_{typed[2].lower()}", replace(target, thread=None)
    for task in select_tasks(db, "id > ? AND id < ? ORDER BY seq DESC", start, f"{start}g"):
        asked_at = target_of(find_thread(db, task.thread_id or ""))
        if is_person(task.assignee) and asked_at and conversation.covers(asked_at):
            return Answer(task, typed[1].lower(), typed[3])
    return None


async def give(core: Core, given: Answer, by: str) -> str:
    """Act on an answer, and say what it was. Giving it again changes nothing."""
    task, rest = given.request, given.rest
    if given.verb == "decline":
        await decide(core, task.id, False, note=rest, by=by)
        return "Declined"
    if given.verb == "approve":
        # "approve a1b2c3 but only the first file" must not run the whole call.
        if (word := rest.lower().strip("`.! ")) not in _SCOPES:
            raise Invalid("Nothing was approved. After the code, add only `request` or `always`.")
        scope, said = _SCOPES[word]
        await decide(core, task.id, True, scope, by=by)
        return said
    if given.verb == "answer":
        await answer(core, task.id, rest, by)
        return "Answered"
    options = {str(number): text for number, text in enumerate(task.spec.options, 1)}
    if (chosen := options.get(rest.strip("`. "))) is None:
        raise Invalid("That is not the number of an option. Copy one from the question.")
    await answer(core, task.id, chosen, by)
    return f"Answered '{chosen[:_LABEL_CHARS]}'"
