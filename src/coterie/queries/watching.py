"""Following a task until it has given its last answer."""

from collections.abc import AsyncGenerator
from functools import partial

from msgspec.structs import replace

from coterie.domain.entries import Asked, Assistant, Started, ToolResult
from coterie.domain.events import Live
from coterie.domain.tasks import Task, is_person
from coterie.domain.terminal import Ask, Finished, Line, Piece, Standing, Step, Update
from coterie.domain.text import start_of
from coterie.store.database import Database, Reader
from coterie.store.feed import Feed
from coterie.tasks.rows import get_task, select_tasks
from coterie.tasks.sessions import to_entry

_RESULT_CHARACTERS = 4000


async def watch(db: Database, feed: Feed, task_id: str) -> AsyncGenerator[Update]:
    """How it and its descendants stand, then each change, until no follow-up is owed either."""
    root_id = (await db.read(partial(get_task, task_id=task_id))).root_id
    known: dict[str, Standing] = {}
    owing: set[str] = set()

    def changes(*tasks: Task) -> list[Standing]:
        changed = []
        for task in tasks:
            if task.id == task_id or task.parent_id in known:
                (owing.add if owes_answer(task, task_id) else owing.discard)(task.id)
                if (now := _standing(task, task_id)) != known.get(task.id):
                    known[task.id] = now
                    changed.append(now)
        return changed

    with feed.subscribe(root_id) as queue:
        while True:
            # One snapshot decides the end: a follow-up opens as the child that owes it settles.
            for standing in changes(*await db.read(partial(_request, root_id=root_id))):
                yield standing
            if not owing:
                yield Finished()
                return
            while owing:
                news = await queue.get()
                if (about := news.task_id) is None:
                    continue
                status = None if isinstance(news, Live) else news.data.get("status")
                if status or about not in known:
                    task = await db.read(partial(get_task, task_id=about))
                    # If it has moved on, its later event tells of that, after the steps between.
                    if task.status == status or about not in known:
                        for standing in changes(task):
                            yield standing
                if about not in known:
                    continue
                if isinstance(news, Live):
                    if known[about].answers:
                        yield Piece(about, news.delta)
                elif news.type == "step":
                    yield Step(about, tuple((name, given) for name, given in news.data["calls"]))


def lines_from(db: Reader, task_id: str, start: int) -> list[Line]:
    task, lines = get_task(db, task_id), []
    for seq, body in db.rows(
        "SELECT seq, body FROM entries WHERE session_id = ? AND seq >= ? AND task_id = ?"
        " ORDER BY seq",
        *(task.session_id, max(start, task.first_entry or 0), task.id),
    ):
        match entry := to_entry(body):
            case Assistant():
                lines.append(Line(seq, replace(entry, native=None)))
            case ToolResult():
                text = start_of(entry.text, _RESULT_CHARACTERS)
                lines.append(Line(seq, replace(entry, text=text, files=())))
            case Started() | Asked():
                lines.append(Line(seq, entry))
    return lines


def owes_answer(task: Task, watched: str) -> bool:
    in_background = task.background and not is_person(task.assignee)
    return not task.status.settled and (_answers(task, watched) or in_background)


def _answers(task: Task, watched: str) -> bool:
    return task.id == watched or task.kind == "follow-up"


def _request(db: Reader, root_id: str) -> list[Task]:
    return select_tasks(db, "root_id = ? ORDER BY seq", root_id)


def _standing(task: Task, watched: str) -> Standing:
    outcome, approval, answers = task.outcome, task.spec.approval, _answers(task, watched)
    ask = Ask(task.brief, bool(approval), bool(approval and approval.savable), task.spec.options)
    return Standing(
        id=task.id,
        parent=task.parent_id,
        assignee=task.assignee,
        title=task.title,
        status=task.status,
        waiting_on=task.waiting_on,
        detail=task.waiting_detail,
        epoch=task.epoch,
        answers=answers,
        follow_up=answers and task.id != watched,
        text=outcome.text if outcome and answers else "",
        error=outcome.error if outcome else "",
        ask=ask if is_person(task.assignee) and not outcome else None,
    )
