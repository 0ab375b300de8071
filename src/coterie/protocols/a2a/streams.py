"""Following a task: as it stands, then each change."""

import asyncio
from collections.abc import AsyncGenerator, Collection
from functools import partial

import msgspec
from a2a import types as a2a

from coterie.actions.core import Core
from coterie.domain.callers import Caller
from coterie.domain.events import Event, Live
from coterie.protocols.a2a.views import artifacts_of, status_of, task_view
from coterie.queries.a2a import KIND, Standing, own_standing
from coterie.queries.access import is_current
from coterie.store.database import Reader
from coterie.store.feed import News

Update = a2a.Task | a2a.TaskStatusUpdateEvent | a2a.TaskArtifactUpdateEvent


async def reach(core: Core, caller: Caller, task_id: str, states: Collection[str]) -> None:
    """Return once the task is in one of `states`."""
    changed = asyncio.Event()

    def notice(news: News) -> None:
        if isinstance(news, Event) and news.type == KIND:
            changed.set()

    read = partial(own_standing, caller=caller.member, task_id=task_id)
    with core.feed.listening(task_id, notice):
        while (await core.db.read(read)).state not in states:
            await changed.wait()
            changed.clear()


async def follow(
    core: Core,
    caller: Caller,
    task_id: str,
    queue: asyncio.Queue[News],
    *,
    until: Collection[str],
    history_length: int | None = None,
    from_start: bool = False,
) -> AsyncGenerator[Update]:
    """`queue` is subscribed to the task. It also ends if the caller's token is revoked."""

    def snapshot(db: Reader) -> tuple[Standing, a2a.Task]:
        standing = own_standing(db, caller.member, task_id)
        return standing, task_view(db, standing, history_length)

    standing, task = await core.db.read(snapshot)
    chunks = _Chunks(task, from_start or standing.state != "working")
    yield task
    while standing.state not in until:
        news = await queue.get()
        if isinstance(news, Live) and news.task_id == task_id:
            chunks.hear(news)
        changed = isinstance(news, Event) and news.type == KIND
        if not (changed or (chunks.unsent and queue.empty())):
            continue
        if not await core.db.read(partial(is_current, caller=caller)):
            return
        if isinstance(news, Live) or not changed:
            yield chunks.take()
            continue
        now = msgspec.convert(news.data["standing"], Standing)
        if now.version > standing.version:
            standing = now
            for artifact in await core.db.read(partial(artifacts_of, task_id=task_id)):
                if update := chunks.finish(artifact):
                    yield update
            yield a2a.TaskStatusUpdateEvent(
                task_id=task_id, context_id=now.context, status=status_of(now)
            )


class _Chunks:
    """Streams the answer. A reply that turns out not to be it is replaced by the next."""

    def __init__(self, task: a2a.Task, in_step: bool) -> None:
        self._in_step = in_step  # Whether it has heard the current reply from its start.
        self.unsent: list[str] = []
        self._task = task
        self._reply: int | None = None
        self._sent: list[str] = []
        self._whole = {artifact.artifact_id: artifact for artifact in task.artifacts}

    def hear(self, piece: Live) -> None:
        if self._task.id in self._whole:
            return
        if piece.delta.kind == "reset" or self._reply not in (None, piece.reply):
            self.unsent, self._sent, self._in_step = [], [], True
        self._reply = piece.reply
        if piece.delta.kind == "text" and self._in_step:
            self.unsent.append(piece.delta.text)

    def take(self) -> a2a.TaskArtifactUpdateEvent:
        text, append = "".join(self.unsent), bool(self._sent)
        self.unsent = []
        self._sent.append(text)
        chunk = a2a.Artifact(artifact_id=self._task.id, name="answer", parts=[a2a.Part(text=text)])
        return self._update(chunk, append, last=False)

    def finish(self, artifact: a2a.Artifact) -> a2a.TaskArtifactUpdateEvent | None:
        if self._whole.get(artifact.artifact_id) == artifact:
            return None
        self._whole[artifact.artifact_id] = artifact
        rest = a2a.Artifact()
        rest.CopyFrom(artifact)
        sent = ""
        if artifact.artifact_id == self._task.id:
            sent, self.unsent, self._sent = "".join(self._sent), [], []
        if append := bool(sent) and artifact.parts[0].text.startswith(sent):
            rest.parts[0].text = artifact.parts[0].text[len(sent) :]
        return self._update(rest, append, last=True)

    def _update(self, part: a2a.Artifact, append: bool, last: bool) -> a2a.TaskArtifactUpdateEvent:
        return a2a.TaskArtifactUpdateEvent(
            task_id=self._task.id,
            context_id=self._task.context_id,
            artifact=part,
            append=append,
            last_chunk=last,
        )
