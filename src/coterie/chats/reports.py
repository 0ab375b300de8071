"""What is posted in an agent's home chat without its asking."""

from coterie.actions.homes import REPORT, answers_at, catch_up, home_of, post_home
from coterie.domain.settings import Settings
from coterie.domain.tasks import PEER, SILENT, Status, Task, is_person
from coterie.store.database import Reader, Tx
from coterie.tasks.rows import get_task
from coterie.threads.targets import Target, target_of
from coterie.threads.threads import find_thread

_RESULT_CHARS = 1200


class HomeReports:
    """An engine observer, so that a report is stored with the change that it tells of.

    Every process that changes tasks needs it, not only the one that runs the connectors.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def __call__(self, tx: Tx, task: Task) -> None:
        config = self._settings.config
        agent = config.agents.get(task.assignee)
        if agent is None or task.spec.subagent or not (home := home_of(tx, config, agent.name)):
            return
        if answers_at(tx, task, home):
            if task.status is Status.QUEUED and task.kind == "message" and task.session_id:
                catch_up(tx, agent.name, task.session_id)
            return
        starts = task.status is Status.RUNNING and agent.report_home == "all"
        if agent.report_home == "off" or not (starts or task.status is Status.DONE):
            return
        asked = task
        while asked.kind == "follow-up" and asked.parent_id:
            asked = get_task(tx, asked.parent_id)
        chat = _chat(tx, task)
        if not _is_reported(asked, chat):
            return
        title = asked.title or "a message with files"
        if starts:
            key, text = f"working/{asked.id}", f"Working on: {title}"
        elif task.outcome and (result := task.outcome.text.strip()) != SILENT:
            # A finished task that is steered finishes again, under a new epoch.
            key = f"report/{task.id}/{task.epoch}"
            text = f"Done: {title}\n\n{_cut(result)}\n\n{_recipient(task, chat)}"
        else:
            return
        post_home(tx, key, task, home, text, REPORT, task.tainted)


def _chat(db: Reader, task: Task) -> Target | None:
    """The chat that gets the task's reply, if one does."""
    return target_of(find_thread(db, task.thread_id)) if task.replies and task.thread_id else None


def _is_reported(task: Task, chat: Target | None) -> bool:
    if task.kind in ("delegate", "handoff"):
        return task.requester != task.assignee
    if task.kind == "message" and is_person(task.requester):
        return chat is not None
    return task.kind != "compact"


def _recipient(task: Task, chat: Target | None) -> str:
    if chat:
        return f"The full result went to `{chat.channel}:{chat.conversation}`."
    if is_person(task.requester):
        return f"The full result is kept for you: `coterie tasks show {task.id}`."
    return f"The full result went to {task.requester.removeprefix(PEER)}."


def _cut(text: str, limit: int = _RESULT_CHARS) -> str:
    if len(text) > limit:
        space = max(text.rfind(gap, limit * 9 // 10, limit) for gap in " \n")
        text = text[: space if space > 0 else limit].rstrip() + " …"
    fences = sum(line.lstrip().startswith("```") for line in text.split("\n"))
    return f"{text}\n```" if fences % 2 else text
