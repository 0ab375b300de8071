"""What `run` and `chat` ask for, whether through a server or in their own process."""

from collections.abc import AsyncIterator

from coterie.actions import approvals, control
from coterie.actions.assignments import spec_for_request
from coterie.actions.conversations import Utterance, say
from coterie.actions.core import Core
from coterie.domain.approvals import Scope
from coterie.domain.terminal import Overview, Receipt, Typed, Update
from coterie.queries.watching import owes_answer, watch
from coterie.tasks.rows import unsettled_in_thread
from coterie.threads.threads import find_thread, thread_id_for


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
        return Receipt(said.task_id, said.reply)

    async def overview(self, session: str, folder: str, agent: str | None) -> Overview:
        core, thread_id = self._core, thread_id_for(_address(session))
        thread = await core.db.read(lambda db: find_thread(db, thread_id))
        if thread and thread.agent in core.config.team:
            agent = thread.agent
        name, spec = await spec_for_request(core, agent, folder, None)
        tasks = await core.db.read(lambda db: unsettled_in_thread(db, thread_id))
        owing = dict.fromkeys(task.root_id for task in tasks if owes_answer(task, task.root_id))
        model = (*spec.models, core.config.agents[spec.agent].model)[0]
        return Overview(name, model, tuple(core.config.team), tuple(owing))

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
