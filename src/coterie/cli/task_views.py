"""Tasks, printed."""

import textwrap
from collections.abc import Iterator, Mapping

from coterie.actions.core import Core
from coterie.cli.output import one_line, show, show_json, show_listing
from coterie.cli.terminal.progress import state
from coterie.domain.entries import Asked, Assistant, Ended, Entry, Summary, ToolResult, User
from coterie.domain.local_time import moment
from coterie.queries.figures import cost, duration
from coterie.queries.tasks import TaskView, recent_requests, request_tree
from coterie.queries.usage import spent_on_request
from coterie.tasks.rows import get_task
from coterie.tasks.sessions import entries_of


async def show_requests(core: Core, limit: int, as_json: bool) -> None:
    requests = await core.db.scan(lambda db: recent_requests(db, limit))
    spent = await core.db.scan(lambda db: {t.id: spent_on_request(db, t.id) for t in requests})
    show_listing(
        requests,
        as_json,
        {
            "id": lambda task: task.id,
            "agent": lambda task: task.assignee,
            "state": lambda task: state(task.status, task.waiting_on, ""),
            "started": lambda task: moment(task.created_at),
            "cost": lambda task: cost(spent[task.id]),
            "request": lambda task: one_line(task.title, 60),
        },
        "There are no tasks yet. `coterie run TEXT` starts one.",
    )


async def show_tree(core: Core, task_id: str, as_json: bool) -> None:
    tree = await core.db.scan(lambda db: request_tree(db, task_id))
    top = tree[task_id]
    rows = list(_branches(tree, top))
    if as_json:
        show_json([task for task, _, _ in rows])
        return
    for task, branch, margin in rows:
        facts = (
            f"{task.id} {task.assignee}",
            state(task.status, task.waiting_on, task.waiting_detail),
            duration((task.settled_at or core.clock.now()) - task.created_at),
            f"{task.usage.tokens:,} tokens, cost {cost(task.usage)}" if task.usage.calls else "",
            f"{len(task.runs)} runs" if len(task.runs) > 1 else "",
        )
        show(branch + " · ".join(filter(None, facts)))
        source = None if task.source in (None, "built-in") else f"defined in {task.source}"
        for line in filter(None, (task.title, source, task.error)):
            show(f"{margin}{'│' if task.children else ' '} {one_line(line, 400)}")
    if top.parent:
        show(f"\nPart of request {top.request}.")
    elif top.children:
        spent = await core.db.read(lambda db: spent_on_request(db, task_id))
        show(f"\nIn all: {len(rows)} tasks, {spent.tokens:,} tokens, cost {cost(spent)}.")
    if top.result:
        show(f"\n{top.result}")


def _branches(tree: Mapping[str, TaskView], top: TaskView) -> Iterator[tuple[TaskView, str, str]]:
    """Each task, with what is drawn before its first line and before its others."""
    stack = [(top, "", "")]
    while stack:
        task, _, margin = row = stack.pop()
        yield row
        for from_last, child in enumerate(reversed(task.children)):
            branch, below = ("├─ ", "│  ") if from_last else ("└─ ", "   ")
            stack.append((tree[child], margin + branch, margin + below))


async def show_transcript(core: Core, task_id: str, as_json: bool) -> None:
    entries = await core.db.scan(lambda db: entries_of(db, get_task(db, task_id)))
    if as_json:
        show_json([{"at": at, "entry": entry} for at, entry in entries])
        return
    for _, entry in entries:
        for heading, text in _parts(entry):
            show(f"[{heading}]\n{textwrap.indent(text, '  ')}".rstrip())


def _parts(entry: Entry) -> Iterator[tuple[str, str]]:
    match entry:
        case User():
            yield entry.origin, entry.text
        case Assistant():
            if entry.text:
                yield entry.model or "assistant", entry.text
            for call in entry.calls:
                yield f"call {call.id}: {call.name}", call.arguments
        case ToolResult():
            yield f"{'error' if entry.error else 'result'} {entry.call_id}", entry.text
        case Asked():
            yield f"{entry.call_id} waits for {entry.task_id}", ""
        case Summary():
            yield "summary", entry.text
        case Ended():
            yield "ended", entry.why
