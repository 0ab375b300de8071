"""Replies in progress, so that a page opened or reconnected midway shows them from the start."""

import contextlib

from coterie.domain.events import Live
from coterie.store.feed import Feed, News


class Drafts:
    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._listening: contextlib.ExitStack | None = None
        self._pieces: dict[str, dict[str, list[str]]] = {}  # By thread, then by task.

    def start(self) -> None:
        """Not until a page is served, so that a server without a browser does no such work."""
        if self._listening is None:
            self._listening = contextlib.ExitStack()
            self._listening.enter_context(self._feed.listening(None, self._hear))

    def texts(self, thread_id: str | None) -> dict[str, str]:
        tasks = self._pieces.get(thread_id or "", {})
        return {task_id: "".join(pieces) for task_id, pieces in tasks.items()}

    def _hear(self, news: News) -> None:
        thread, task = news.thread_id, news.task_id
        if not (thread and task):
            return
        if isinstance(news, Live):
            if news.delta.kind == "text":
                self._pieces.setdefault(thread, {}).setdefault(task, []).append(news.delta.text)
            elif news.delta.kind == "reset":
                self._pieces.get(thread, {}).get(task, []).clear()
            return
        # The event for the start of a run can arrive after its first pieces.
        ended = news.type == "task" and news.data["status"] not in ("queued", "running")
        if (ended or news.type in ("step", "steer")) and thread in self._pieces:
            self._pieces[thread].pop(task, None)
            if not self._pieces[thread]:
                del self._pieces[thread]
