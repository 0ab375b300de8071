"""What `run`, `chat` and `acp` ask for, whether through a server or in their own process."""

from collections.abc import AsyncIterator

from coterie.actions import approvals, control
from coterie.actions.assignments import spec_for_request
from coterie.actions.conversations import Utterance, say
from coterie.actions.core import Core
from coterie.domain.approvals import Scope
from coterie.domain.terminal import Line, Overview, Receipt, Typed, Update
from coterie.domain.threads import Post
from coterie.queries.watching import lines_from, owes_answer, watch
from coterie.tasks.rows import unsettled_in_thread
from coterie.threads.messages import latest_posts
from coterie.threads.threads import find_thread, thread_id_for

_POSTS = 400


class Terminal:
    """Implements `domain.terminal.Link`."""

    def __init__(self, core: Core) -> None:
        self._core = core

    async def say(self, typed: Typed) -> Receipt:
        utterance = Utterance(
            address=_address(typed.session),
            text=typed.text,
            key=f"cli/{typed.key}",
            agent=typed.agent,
            origin=typed.folder,
            can_answer=typed.can_answer,
            files=typed.files,
        )
        said = await say(self._core, utterance)
        return Receipt(said.task_id, said.reply, said.other_text)

    async def overview(self, session: str, folder: str, agent: str | None) -> Overview:
        core, thread_id = self._core, thread_id_for(_address(session))
        thread = await core.db.read(lambda db: find_thread(db, thread_id))
        if thread and thread.agent in core.config.team:
            agent = thread.agent
        name, spec = await spec_for_request(core, agent, folder, None)
        tasks = await core.db.read(lambda db: unsettled_in_thread(db, thread_id))
        owing = dict.fromkeys(task.root_id for task in tasks if owes_answer(task, task.root_id))
        model = (*spec.models, core.config.agents[spec.agent].model)[0]
        return Overview(name, model, tuple(core.config.team), tuple(owing), spec.grant.workspace)

    async def posts(self, session: str) -> list[Post]:
        thread_id = thread_id_for(_address(session))
        return await self._core.db.scan(lambda db: latest_posts(db, thread_id, _POSTS))

    async def lines(self, task_id: str, start: int) -> list[Line]:
        return await self._core.db.scan(lambda db: lines_from(db, task_id, start))

    def watch(self, task_id: str) -> AsyncIterator[Update]:
        return watch(self._core.db, self._core.feed, task_id)

    async def decide(self, task_id: str, approve: bool, scope: Scope, note: str) -> None:
        await approvals.decide(self._core, task_id, approve, scope, note)

    async def answer(self, task_id: str, text: str) -> None:
        await approvals.answer(self._core, task_id, text)

    async def stop(self, task_id: str) -> None:
        await control.stop(self._core, task_id)


def _address(session: str) -> str:
    return f"cli:{session}"
