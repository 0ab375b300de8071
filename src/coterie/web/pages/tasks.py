"""The task view and the inbox."""

import asyncio
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from fastapi import APIRouter, Request, Response
from starlette.responses import HTMLResponse

from coterie.config.disk import read_text
from coterie.domain.errors import NotFound
from coterie.domain.tasks import Status
from coterie.queries.conversations import asked_by, place_of, requests_of_people
from coterie.queries.steps import Words, transcript
from coterie.queries.tasks import TaskView, allowance, request_tree
from coterie.queries.usage import spent_on_request
from coterie.store.database import Reader
from coterie.tasks.rows import get_task
from coterie.web.pages.site import HEADERS, Cursor, Site, View

_LINES = 200
_NODES = 100
_INBOX = 10


def router(site: Site) -> APIRouter:
    routes, core = APIRouter(include_in_schema=False), site.core

    @routes.get("/tasks/{task_id}")
    async def task(
        request: Request, task_id: str, before: Cursor = None, whole: bool = False
    ) -> Response:
        def view(db: Reader) -> View:
            task, tree = get_task(db, task_id), request_tree(db, task_id)
            root, lines = tree[task.root_id], transcript(db, task)[:before]
            going = any(node.settled_at is None for node in tree.values())
            values = {
                "task": task,
                "root": root,
                "tree": tree.values(),
                "nodes": [
                    (node, depth)
                    for place, (node, depth) in enumerate(_depth_first(tree, root.id))
                    if whole or place < _NODES or node.id == task_id or _stands_out(node)
                ],
                "end": db.now if going else max(node.settled_at or 0 for node in tree.values()),
                "spent": spent_on_request(db, root.id),
                "times": allowance(db, root.id),
                "place": place_of(db, task.thread_id) if task.thread_id else None,
                "asked": asked_by(db, task_id),
                "lines": lines[-_LINES:],
                "skipped": max(len(lines) - _LINES, 0),
            }
            return View("task.html", root.title, values, every=2 if going else 20)

        return await site.page(request, partial(core.db.scan, view))

    @routes.get("/tasks/{task_id}/definition")
    async def definition(request: Request, task_id: str) -> Response:
        async def load() -> View:
            task = await core.db.read(partial(get_task, task_id=task_id))
            if (subagent := task.spec.subagent) is None:
                raise NotFound(f"No agent file defines {task.assignee}. See Settings.")
            source = Path(subagent.source)
            text = await asyncio.to_thread(read_text, source) if source.is_absolute() else None
            shown = text and core.settings.secrets.redact(text)
            values = {"task": task, "subagent": subagent, "text": shown}
            return View("definition.html", subagent.name, values)

        return await site.page(request, load)

    @routes.get("/ui/tasks/{task_id}/steps")
    async def steps(task_id: str) -> Response:
        lines = await core.db.scan(lambda db: transcript(db, get_task(db, task_id)))
        # The thread itself shows the request and the answer.
        work = [line for line in lines if not (isinstance(line, Words) and line.kind == "brief")]
        if work and isinstance(work[-1], Words) and work[-1].kind == "reply":
            work.pop()
        context = {"task_id": task_id, "lines": work[-_LINES:], "skipped": len(work[:-_LINES])}
        return HTMLResponse(await site.render("steps.html", context), headers=HEADERS)

    @routes.get("/inbox")
    async def inbox(request: Request, after: Cursor = None) -> Response:
        def view(db: Reader) -> View:
            items = requests_of_people(db, _INBOX + 1, after or 0)
            following = items[-2][0].seq if len(items) > _INBOX else None
            values = {"items": items[:_INBOX], "following": following, "after": after}
            return View("inbox.html", "Inbox", values, "inbox")

        return await site.page(request, partial(core.db.read, view))

    return routes


def _stands_out(task: TaskView) -> bool:
    return bool(task.children) or task.status not in (Status.DONE, Status.QUEUED)


def _depth_first(tree: Mapping[str, TaskView], root: str) -> Iterator[tuple[TaskView, int]]:
    stack = [(root, 0)]
    while stack:
        task_id, depth = stack.pop()
        yield tree[task_id], depth
        stack += ((child, depth + 1) for child in reversed(tree[task_id].children))
