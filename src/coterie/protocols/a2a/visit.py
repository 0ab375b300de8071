"""One run of a task that a peer works on: send what is new, look at its task, and go."""

import asyncio
from functools import partial

from a2a import types as a2a
from msgspec.structs import replace

from coterie.actions.a2a_errands import forget_remote, track_remote
from coterie.actions.core import Core
from coterie.domain.entries import Assistant, Entry, Marker
from coterie.domain.execution import Job
from coterie.domain.files import File
from coterie.domain.ids import derived_id
from coterie.domain.tasks import Ending, Outcome, Reason, Request, Spec, Status, Wait
from coterie.protocols.a2a import ledger
from coterie.protocols.a2a.consent import obstacle
from coterie.protocols.a2a.errands import Unreachable
from coterie.protocols.a2a.ledger import CONTEXT, Ledger, Letter
from coterie.protocols.a2a.parts import HOPS_KEY, STEER_KEY, file_part, read_parts
from coterie.protocols.a2a.peers import locate
from coterie.protocols.a2a.remote import Refused, Remote, Unconfirmed, connect
from coterie.queries.a2a import MAX_HOPS, hops_of
from coterie.queries.board import CARD
from coterie.store.database import Commit
from coterie.tasks.sessions import entries_of
from coterie.tools.web.errors import RemoteError

# Just after sending, the run stays for these pauses, so that a quick answer comes at once.
_FIRST_LOOKS = (0.01, 0.02, 0.04, 0.08, 0.15, 0.2, 0.25, 0.25)
_MIN_PAUSE, _MAX_PAUSE, _PAUSE_SHARE = 0.25, 60, 8
_ASKING_PAUSE = 600  # The peer's own people may answer its question first.
_PATIENCE_TO_SEND = 300
_PATIENCE_TO_HEAR = 86_400
_SILENT_SINCE = "a2a.silent"
_MAX_QUESTION = 20_000

_State = a2a.TaskState
_FAILURES = {
    _State.TASK_STATE_FAILED: "failed",
    _State.TASK_STATE_CANCELED: "cancelled the task",
    _State.TASK_STATE_REJECTED: "rejected the task",
    _State.TASK_STATE_AUTH_REQUIRED: "needs a sign-in, which Coterie cannot give",
}


class Visit:
    def __init__(self, core: Core, job: Job, sending: set[asyncio.Task[object]]) -> None:
        self._core, self._job, self._sending = core, job, sending
        self._task, self._journal = job.seat.task, job.journal
        self._peer = locate(core.config, self._task.assignee)
        self._looks: list[float] = []

    async def run(self) -> Outcome | Wait:
        core, task = self._core, self._task
        await self._journal.take_steering()
        await self._journal.sync()
        entries, self._hops = await core.db.read(
            lambda db: (entries_of(db, task), hops_of(db, task))
        )
        if self._hops >= MAX_HOPS:
            why = f"This request has been passed on {MAX_HOPS} times, which is the limit."
            return Outcome(Ending.LIMIT, error=f"{why} Answer it without a peer.")
        # A card's notes are the results that it waited for. Other notes stay at home.
        book = self._ledger = Ledger(entries, with_notes=task.kind == CARD)
        if not (book.unsent or book.letter or book.remote_id):  # The last run ended too soon.
            return self._answered()
        try:
            # Asked first, so that nobody is contacted without leave.
            if self._starts_anew and (stopped := await self._consent()):
                return stopped
            async with connect(core, self._peer) as remote:
                return await self._converse(remote)
        except Unreachable as error:
            return self._wait_out(error)
        except RemoteError as error:
            return Outcome(Ending.ERROR, error=str(error), tainted=True)

    @property
    def _starts_anew(self) -> bool:
        return bool(self._ledger.unsent) and not (self._ledger.letter or self._ledger.remote_id)

    async def _converse(self, remote: Remote) -> Outcome | Wait:
        book = self._ledger
        if book.letter and not remote.repeatable:
            raise self._unknown()
        if book.letter or self._starts_anew:
            reply = await self._send(remote, book.letter or self._letter())
        else:
            reply = await remote.get(book.remote_id)
        self._set_silent_since("")
        may_steer = remote.repeatable
        while True:
            step = await self._react(reply)
            if step is None and may_steer and book.unsent:
                may_steer, step = False, await self._steering()
            if isinstance(step, Letter):
                reply = await self._send(remote, step)
            elif step:
                return step
            elif self._looks:
                await asyncio.sleep(self._looks.pop(0))
                reply = await remote.get(book.remote_id)
            else:
                return self._pause(book.since, f"{self._peer.name} is working on it.")

    async def _react(self, reply: a2a.Task | a2a.Message) -> Letter | Outcome | Wait | None:
        """None while the peer works."""
        if isinstance(reply, a2a.Message):
            return await self._finish(*read_parts(reply.parts))
        state, note = reply.status.state, read_parts(reply.status.message.parts)[0]
        if state == _State.TASK_STATE_COMPLETED:
            return await self._finish(*_result(reply))
        if state in _FAILURES:
            error = f"{self._peer.name} {_FAILURES[state]}. {note[:4000]}".strip()
            produced = _result(reply)[0] if reply.artifacts else ""
            return Outcome(Ending.ERROR, produced, error, tainted=True)
        if state == _State.TASK_STATE_INPUT_REQUIRED:
            status = reply.status
            which = f"{reply.id}/{status.message.message_id}/{status.timestamp.ToNanoseconds()}"
            question = derived_id("q", which + note)
            # An agent may go on showing its question for a moment after it has the answer.
            if question != self._ledger.answered:
                return await self._pass_on(question, note or "It needs more input.")
        return None

    async def _steering(self) -> Letter | Wait | None:
        """Being denied leave does not end the peer's work: it is told once that has finished."""
        stopped = await self._consent()
        if isinstance(stopped, Outcome):
            return None
        return stopped or replace(self._letter(), steers=True)

    async def _finish(self, text: str, files: tuple[File, ...]) -> Letter | Outcome | Wait:
        """Instructions that came meanwhile go now, as the next task of the same conversation."""
        task, remote_id = self._task, self._ledger.remote_id
        text = self._core.settings.secrets.redact("\n\n".join([text, *map(_shown, files)]).strip())
        if not text:
            return Outcome(Ending.EMPTY, error=f"{self._peer.name} finished with no answer.")
        stored = tuple([await self._journal.store(file) for file in files])
        self._record(Assistant(text), ledger.finished(stored))
        await self._core.db.write(lambda tx: forget_remote(tx, task, remote_id), Commit.AFTERWARDS)
        if self._ledger.unsent:
            return await self._consent() or self._letter()
        return self._answered()

    def _answered(self) -> Outcome:
        text = self._journal.progress.last_text
        return Outcome(Ending.ANSWERED, text, tainted=True, files=self._ledger.files)

    async def _pass_on(self, question: str, text: str) -> Letter | Outcome | Wait:
        task, journal = self._task, self._journal
        text = self._core.settings.secrets.redact(text)[:_MAX_QUESTION]
        if (person := task.spec.grant.approver) is None:
            why = f"{self._peer.name} asked a question, and nobody here can answer it: {text}"
            return Outcome(Ending.BLOCKED, error=why, tainted=True)
        request = Request(
            to=person,
            brief=text,
            kind="question",
            spec=Spec(agent=task.spec.agent),
            counted=False,
            nested=False,
            tainted=True,
        )
        asked = await journal.ask(f"{task.id}/{self._ledger.serial}/{question}", request)
        if (answer := await journal.outcome(asked)) is None:
            return Wait(Reason.PERSON, on=(asked,), until=self._core.clock.now() + _ASKING_PAUSE)
        if answer.status is not Status.DONE:
            why = f"{self._peer.name}'s question was not answered. {answer.error}"
            return Outcome(Ending.BLOCKED, error=why)
        letter = self._letter()
        return replace(letter, text=answer.text, covers=0, with_files=False, question=question)

    def _letter(self) -> Letter:
        task, unsent = self._task, self._ledger.unsent
        brief = task.brief + task.spec.answer_format
        text = "\n\n".join(brief if each.origin == "brief" else each.text for each in unsent)
        # With the time, since another home can come to the same id for a task.
        key = f"{task.id}/{task.session_id}/{task.created_at}/{self._ledger.serial}"
        return Letter(
            id=derived_id("m", key),
            text=self._core.settings.secrets.redact(text),
            covers=len(unsent),
            with_files=any(each.origin == "brief" for each in unsent),
            context=self._journal.transcript.markers.get(CONTEXT, ""),
            question="",
        )

    async def _consent(self) -> Outcome | Wait | None:
        letter, tainted = self._letter(), any(each.tainted for each in self._ledger.unsent)
        key = derived_id("k", letter.id + letter.text)  # Leave is for this very text.
        return await obstacle(self._core.db, self._job, self._peer, key, letter.text, tainted)

    async def _send(self, remote: Remote, letter: Letter) -> a2a.Task | a2a.Message:
        message, first_try = await self._message(letter), self._ledger.letter is None
        if first_try:
            self._record(ledger.sending(letter))
            await self._journal.sync()
        try:
            reply = await self._through_a_stop(remote, message)
        except Unconfirmed as error:
            if remote.repeatable:
                raise
            raise self._unknown(f"{error} ") from None
        except Unreachable:
            if first_try:
                self._record(ledger.not_sent())
            raise
        except Refused:
            if not letter.steers:
                raise
            # Its task ended meanwhile, so the instructions will start the next one.
            self._record(ledger.not_sent())
            return await remote.get(self._ledger.remote_id)
        if reply.context_id and reply.context_id != letter.context:
            self._record(Marker(CONTEXT, reply.context_id))
        self._record(ledger.sent(reply.id if isinstance(reply, a2a.Task) else ""))
        if isinstance(reply, a2a.Task):
            await self._journal.sync()
        self._looks = list(_FIRST_LOOKS)
        return reply

    async def _through_a_stop(self, remote: Remote, message: a2a.Message) -> a2a.Task | a2a.Message:
        """A stop must not cut a send short, or there would be no id by which to cancel the work."""

        async def deliver() -> a2a.Task | a2a.Message:
            async with connect(self._core, self._peer, remote.card) as own:
                reply = await own.send(message)
            if isinstance(reply, a2a.Task):
                if not reply.id or not reply.id.isprintable():
                    raise RemoteError(f"{self._peer.name} answered with no usable task id.")
                await self._core.db.write(
                    partial(track_remote, task=self._task, remote_id=reply.id)
                )
            return reply

        delivery = asyncio.create_task(deliver())
        self._sending.add(delivery)
        delivery.add_done_callback(self._sending.discard)
        return await asyncio.shield(delivery)

    async def _message(self, letter: Letter) -> a2a.Message:
        attached = self._task.spec.files if letter.with_files else ()
        files = [file_part(await self._journal.load(file.id)) for file in attached]
        continues = letter.question or letter.steers
        return a2a.Message(
            message_id=letter.id,
            context_id="" if continues else letter.context,
            task_id=self._ledger.remote_id if continues else "",
            role=a2a.Role.ROLE_USER,
            parts=[a2a.Part(text=letter.text), *files],
            metadata={HOPS_KEY: self._hops + 1} | ({STEER_KEY: True} if letter.steers else {}),
        )

    def _wait_out(self, error: Unreachable) -> Outcome | Wait:
        book, now = self._ledger, self._core.clock.now()
        marked = self._journal.transcript.markers.get(f"{_SILENT_SINCE}/{self._task.id}")
        since = float(marked or now)
        patience = _PATIENCE_TO_SEND if self._peer.configured else 0
        if book.remote_id or book.letter:
            patience = _PATIENCE_TO_HEAR
        if now - since >= patience:
            self._set_silent_since("")
            why = f"{error!s} Retry {self._task.id} once it is back."
            return Outcome(Ending.ERROR, error=why, tainted=True)
        self._set_silent_since(str(since))
        return self._pause(since, f"{self._peer.name} cannot be reached. Trying again.")

    def _set_silent_since(self, value: str) -> None:
        key = f"{_SILENT_SINCE}/{self._task.id}"
        if self._journal.transcript.markers.get(key, "") != value:
            self._record(Marker(key, value))

    def _pause(self, since: float, detail: str) -> Wait:
        """An answer is late by a fixed share of the time that it took."""
        now = self._core.clock.now()
        pause = min(max((now - since) / _PAUSE_SHARE, _MIN_PAUSE), _MAX_PAUSE)
        return Wait(Reason.PEER, until=now + pause, detail=detail)

    def _unknown(self, cause: str = "") -> RemoteError:
        return RemoteError(
            f"{cause}Outcome unknown: the message may or may not have reached {self._peer.name}, "
            "which does not promise to ignore a repeat. Check there before you retry."
        )

    def _record(self, *entries: Entry) -> None:
        self._journal.record(*entries)
        for entry in entries:
            self._ledger.add(self._core.clock.now(), entry)


def _result(task: a2a.Task) -> tuple[str, tuple[File, ...]]:
    """Agents put their answer in artifacts, in the status, or in their last message."""
    if task.artifacts:
        # The parts of an artifact are often the chunks of a stream.
        read = [read_parts(artifact.parts, between="") for artifact in task.artifacts]
        return "\n\n".join(text for text, _ in read), tuple(f for _, files in read for f in files)
    said = [each for each in task.history if each.role == a2a.Role.ROLE_AGENT]
    last = said[-1] if said and not task.status.message.parts else task.status.message
    return read_parts(last.parts)


def _shown(file: File) -> str:
    if file.media_type.startswith(("text/", "application/json")):
        return f"[File {file.name}]\n{file.data.decode('utf-8-sig', 'replace')}"
    return f"[File {file.name}: {file.media_type}, {len(file.data):,} bytes]"
