"""Starts a turn's task, or finds the one that an earlier try started, and waits for its answer."""

import hashlib
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager
from functools import partial

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from coterie.actions.conversations import Utterance, say
from coterie.actions.core import Core
from coterie.domain.callers import Caller
from coterie.domain.entries import User
from coterie.domain.errors import Conflict, Invalid, NotFound, Unavailable
from coterie.domain.events import Event, Live
from coterie.domain.ids import random_id
from coterie.domain.names import suggest
from coterie.domain.tasks import Ending, Outcome
from coterie.protocols.openai.narration import Narration
from coterie.protocols.openai.requests import Turn
from coterie.protocols.openai.retries import DIGEST, KEY, Retries
from coterie.queries.usage import Spent, spent_on_request
from coterie.store.database import Reader
from coterie.store.feed import News
from coterie.system.lazy import preload
from coterie.tasks.engine import settles
from coterie.tasks.opening import task_id_for
from coterie.tasks.rows import find_task, outcome_of
from coterie.threads.messages import find_post, post_id_for
from coterie.threads.threads import get_thread
from coterie.tools.schemas import validator_for

PREFIX = "coterie/"


class _Identity(Struct, frozen=True):
    key: str
    digest: str
    repeatable: bool  # An earlier request may have had this key.


class Exchange(Struct, frozen=True):
    key: str
    digest: str  # Of the caller and all that it asked.
    model: str
    created: int
    fresh: bool  # No earlier try started its task.
    task_id: str | None
    reply: str | None  # A chat command's answer.

    @property
    def id(self) -> str:
        """That of the user's message, which leads back to the conversation."""
        return post_id_for(self.key)


class Result(Struct, frozen=True):
    outcome: Outcome
    spent: Spent


class Exchanges:
    def __init__(self, core: Core) -> None:
        self._core = core
        self.retries = Retries(core)

    def models(self, caller: Caller) -> list[str]:
        return [PREFIX + name for name in self._core.config.team if caller.may_use(name)]

    def model_named(self, caller: Caller, model: str) -> str:
        models = self.models(caller)
        if model == "coterie" and models:
            return models[0]
        for known in models:
            if model.casefold() in (known.casefold(), known.removeprefix(PREFIX).casefold()):
                return known
        raise NotFound(f"There is no model '{model[:100]}'. {suggest(model[:100], models)}")

    async def start(self, caller: Caller, turn: Turn, headers: Mapping[str, str]) -> Exchange:
        return await self._begin(caller, turn, await self._identify(caller, turn, headers))

    @asynccontextmanager
    async def followed(
        self, caller: Caller, turn: Turn, headers: Mapping[str, str]
    ) -> AsyncIterator[tuple[Exchange, AsyncIterator[str | Result]]]:
        """Like `start`, with the text to stream and then the result."""
        core, identity = self._core, await self._identify(caller, turn, headers)
        answered = False

        async def pieces() -> AsyncGenerator[str | Result]:
            nonlocal answered
            narration = Narration(exchange.fresh, core.clock.now)
            # An answer that a program will parse is checked before any of it is sent.
            if not exchange.task_id or turn.schema is not None:
                result = await self.result(exchange)
            else:
                settled = partial(_result, exchange.task_id)
                found = await core.db.read(settled)
                while found is None:
                    news = await queue.get()
                    if news.task_id == exchange.task_id and _tell(narration, news):
                        found = await core.db.read(settled)
                    elif queue.empty() and (text := narration.take()):
                        yield text
                result = found
            if result.outcome.ending is Ending.ANSWERED:
                yield narration.finish(result.outcome.text)
            answered = True
            yield result

        # Subscribed first, since the reply can begin before the message's commit is reported.
        with core.feed.subscribe(task_id_for(identity.key)) as queue:
            exchange = await self._begin(caller, turn, identity)
            try:
                async with aclosing(pieces()) as text:
                    yield exchange, text
            finally:
                if not answered:
                    self.retries.abandon(identity.key, identity.digest)

    async def result(self, exchange: Exchange) -> Result:
        if (task_id := exchange.task_id) is None:
            return Result(Outcome(Ending.ANSWERED, exchange.reply or ""), Spent())
        return await self._core.engine.once_settled(task_id, partial(_result, task_id))

    async def _identify(self, caller: Caller, turn: Turn, headers: Mapping[str, str]) -> _Identity:
        digest = hashlib.sha256(msgspec.json.encode((caller.member, turn))).hexdigest()[:32]
        key = None
        if given := headers.get("idempotency-key"):
            key = f"openai/{caller.own(given)}"
        elif headers.get("x-stainless-retry-count", "0") != "0":
            key = await self.retries.take_over(digest)
        return _Identity(key or f"openai/{random_id('k')}", digest, repeatable=key is not None)

    async def _begin(self, caller: Caller, turn: Turn, identity: _Identity) -> Exchange:
        core, key, digest = self._core, identity.key, identity.digest
        model = self.model_named(caller, turn.model)
        if turn.schema is not None:
            await preload("jsonschema_rs")
            validator_for(turn.schema)
        find = partial(find_task, task_id=task_id_for(key))
        try:
            earlier = await core.db.read(find) if identity.repeatable else None
            said = await say(core, await self._utterance(caller, turn, model, key, digest))
            # Looked up again, since another request with this key may have come in between.
            task = (earlier or await core.db.read(find)) if identity.repeatable else None
        except Unavailable:  # The commit may have gone through all the same.
            self.retries.abandon(key, digest)
            raise
        if task.spec.labels.get(DIGEST) != digest if task else said.other_text:
            raise Conflict("This Idempotency-Key was used for another request. Send a new one.")
        created = int(task.created_at if task else core.clock.now())
        return Exchange(key, digest, model, created, not earlier, said.task_id, said.reply)

    async def _utterance(
        self, caller: Caller, turn: Turn, model: str, key: str, digest: str
    ) -> Utterance:
        agent = model.removeprefix(PREFIX)
        if turn.previous:
            address = await self._core.db.read(partial(_address_of, caller, turn.previous, agent))
        else:
            address = f"openai:{caller.own(turn.session)}" if turn.session else f"openai:\x1e{key}"
        return Utterance(
            address=address,
            text=turn.message.text,
            key=key,
            author=caller.member,
            agent=agent,
            agents=caller.agents,
            can_answer=False,
            files=turn.message.files,
            history=[
                replace(said, by_person=caller.owner) if isinstance(said, User) else said
                for said in turn.history
            ],
            instructions=turn.instructions,
            output_schema=turn.schema,
            labels={KEY: key, DIGEST: digest},
        )


def _tell(narration: Narration, news: News) -> bool:
    """True if the task has settled."""
    if isinstance(news, Live):
        narration.hear(news.delta, news.reply)
    elif news.type == "step":
        narration.step()
    elif news.type == "task" and news.data["status"] == "queued" and news.data["epoch"]:
        narration.interrupt()
    return isinstance(news, Event) and settles(news)


def _result(task_id: str, db: Reader) -> Result | None:
    outcome = outcome_of(db, task_id)
    return Result(outcome, spent_on_request(db, task_id)) if outcome else None


def _address_of(caller: Caller, response_id: str, agent: str, db: Reader) -> str:
    post = find_post(db, response_id.removeprefix("resp_"))
    thread = get_thread(db, post.thread_id) if post and post.author == caller.member else None
    if not (post and thread and thread.address.startswith("openai:")):
        raise NotFound(f"There is no response {response_id}. Check previous_response_id.")
    task = find_task(db, post.task_id) if post.task_id else None
    if task and task.assignee != agent and thread.agent is None:
        raise Invalid(
            f"{response_id} came from {PREFIX}{task.assignee}, and agents do not share a session. "
            "Keep that model, or send the history as input."
        )
    return thread.address
