"""OpenAI's clients retry a lost connection with no key, but do say that it is a retry.

Such a retry takes over the task of an identical request whose answer nobody is waiting for.
"""

from collections import OrderedDict

from coterie.actions.core import Core
from coterie.store.database import Reader
from coterie.tasks.rows import select_tasks

KEY, DIGEST = "openai.key", "openai.digest"  # Labels of a request's task.

_REMEMBERED = 10_000


class Retries:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._abandoned: OrderedDict[str, str] = OrderedDict()  # A digest for each key.
        self._inherited = False

    def abandon(self, key: str, digest: str) -> None:
        self._abandoned[key] = digest
        if len(self._abandoned) > _REMEMBERED:
            self._abandoned.popitem(last=False)

    async def take_over(self, digest: str) -> str | None:
        """The key of the latest such request, which no other retry will then get."""
        if not self._inherited:
            interrupted = await self._core.db.scan(self._interrupted)
            if not self._inherited:
                self._inherited = True
                self._abandoned = OrderedDict([*interrupted, *self._abandoned.items()])
        for key, known in reversed(self._abandoned.items()):
            if known == digest:
                del self._abandoned[key]
                return key
        return None

    def _interrupted(self, db: Reader) -> list[tuple[str, str]]:
        """The requests that were under way when the last server stopped."""
        tasks = select_tasks(
            db,
            "seq > (SELECT max(seq) FROM tasks) - ? AND parent_id IS NULL AND created_at < ?"
            " AND (settled_at IS NULL OR settled_at >= ?) ORDER BY seq",
            *(_REMEMBERED, self._core.started, self._core.started),
        )
        labels = (task.spec.labels for task in tasks)
        return [(label[KEY], label[DIGEST]) for label in labels if KEY in label]
