"""Replies in progress, so that a page opened or reconnected midway shows them from the start."""

import contextlib
from dataclasses import dataclass, field

from coterie.domain.events import Live
from coterie.store.feed import Feed, News


@dataclass
class _Draft:
    reply: int
    pieces: list[str] = field(default_factory=list)


class Drafts:
    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._listening: contextlib.ExitStack | None = None
        self._drafts: dict[str, dict[str, _Draft]] = {}  # By thread, then by task.

    def start(self) -> None:
        """Not until a page is served, so that a server without a browser does no such work."""
        if self._listening is None:
            self._listening = contextlib.ExitStack()
            self._listening.enter_context(self._feed.listening(None, self._hear))

    def texts(self, thread_id: str | None) -> dict[str, str]:
        tasks = self._drafts.get(thread_id or "", {})
        return {task_id: "".join(draft.pieces) for task_id, draft in tasks.items()}

    def _hear(self, news: News) -> None:
        thread, task = news.thread_id, news.task_id
        if not (thread and task):
            return
        if isinstance(news, Live):
            tasks = self._drafts.setdefault(thread, {})
            if task not in tasks or tasks[task].reply != news.reply or news.delta.kind == "reset":
                tasks[task] = _Draft(news.reply)
            if news.delta.kind == "text":
                tasks[task].pieces.append(news.delta.text)
            return
        # The event for the start of a run can arrive after its first pieces.
        ended = news.type == "task" and news.data["status"] not in ("queued", "running")
        if (ended or news.type == "step") and thread in self._drafts:
            self._drafts[thread].pop(task, None)
            if not self._drafts[thread]:
                del self._drafts[thread]
