"""An editor's session: a conversation like the terminal's, with the requests that it follows."""

import asyncio
import contextlib
import logging

from acp import schema

from coterie.actions.commands import HELP, parse_command
from coterie.domain.errors import CoterieError, Invalid
from coterie.domain.files import File
from coterie.domain.ids import random_id
from coterie.domain.tasks import Status, is_person
from coterie.domain.terminal import Link, Standing, Typed
from coterie.domain.threads import Post
from coterie.protocols.acp.editor import Editor
from coterie.protocols.acp.following import Following
from coterie.protocols.acp.narration import Narration
from coterie.system.background import stop_all


class Session:
    def __init__(self, link: Link, editor: Editor, folder: str, agent: str | None) -> None:
        self._link, self._editor, self._folder, self._agent = link, editor, folder, agent
        self._followed: dict[Following, asyncio.Task[list[Standing]]] = {}
        self._attended: set[Following] = set()  # A prompt waits for these, and tells how they end.
        self._cancels = 0
        self._chores: set[asyncio.Task[None]] = set()

    def announce_commands(self) -> None:
        """After the response under way, since an editor drops news of a session unknown to it."""

        async def announce() -> None:
            await asyncio.sleep(0.05)
            await self._editor.send(schema.AvailableCommandsUpdate(available_commands=_commands()))

        self._chores.add(asyncio.create_task(announce()))

    async def replay(self, posts: list[Post], unfinished: tuple[str, ...]) -> None:
        """The conversation so far. Its unfinished requests are then followed to their end."""
        told: dict[str, Narration] = {}
        answered = {post.task_id for post in posts if post.kind in ("reply", "error")}

        async def tell(task_id: str, answer: str) -> None:
            narration = told.setdefault(task_id, Narration(self._link, self._editor, task_id))
            await narration.end(answer)

        for post in posts:
            if is_person(post.author) and post.kind == "message":
                await self._editor.echo(" ".join([post.text, *(f"[{f.name}]" for f in post.files)]))
                if post.task_id and post.task_id not in answered and post.task_id not in unfinished:
                    await tell(post.task_id, "")
            elif post.task_id is None:
                await self._editor.say(post.text)
            elif post.kind == "reply":
                await tell(post.task_id, post.text)
            elif post.kind == "error":
                await tell(post.task_id, "")
                await self._editor.say(f"\n\n{post.text}")
        for task_id in unfinished:
            following = Following(self._link, self._editor, task_id, told)
            await following.narration(task_id).catch_up()
            self._follow(following)

    async def prompt(self, text: str, files: tuple[File, ...]) -> schema.StopReason:
        cancels, command = self._cancels, parse_command(text)[0]
        asking = next((following for following in self._followed if following.questions), None)
        if asking and not command:
            if files:
                raise Invalid("A question is open, and its answer takes no files. Send text alone.")
            task_id, ask = next(iter(asking.questions.items()))
            numbered = {str(number): option for number, option in enumerate(ask.options, 1)}
            await self._link.answer(task_id, numbered.get(text.strip(), text))
            asking.questions.pop(task_id, None)
            return await self._attend(asking)
        typed = Typed(
            session=self._editor.session,
            text=text,
            key=random_id("k"),
            folder=self._folder,
            agent=self._agent,
            can_answer=True,
            files=files,
        )
        receipt = await self._link.say(typed)
        if receipt.task is None:
            await self._editor.say(receipt.reply or "")
            return "end_turn"
        following = Following(self._link, self._editor, receipt.task)
        if cancels != self._cancels:
            await following.stop()
        self._follow(following)
        return await self._attend(following)

    async def cancel(self) -> None:
        self._cancels += 1
        for following in list(self._followed):
            await following.stop()

    async def close(self) -> None:
        """Stops nothing: the work goes on in the server, or when the session is loaded again."""
        tasks = [*self._followed.values(), *self._chores]
        await stop_all(tasks)

    def _follow(self, following: Following) -> None:
        async def follow() -> list[Standing]:
            try:
                unanswered = await following.run()
            except ExceptionGroup as group:
                logging.getLogger(__name__).warning(
                    "Lost sight of %s: %r", following.task_id, group
                )
                raise group.exceptions[0] from None
            finally:
                del self._followed[following]
            if following not in self._attended and (failure := _failure(unanswered)):
                await self._editor.say(f"\n\n{failure}")
            return unanswered

        self._followed[following] = asyncio.create_task(follow())

    async def _attend(self, following: Following) -> schema.StopReason:
        """Until the request has ended, or has put a question that the next prompt answers."""
        if following.questions or (running := self._followed.get(following)) is None:
            return "end_turn"
        following.asked.clear()
        with contextlib.ExitStack() as exits:
            self._attended.add(following)
            exits.callback(self._attended.discard, following)
            exits.callback((asked := asyncio.create_task(following.asked.wait())).cancel)
            await asyncio.wait((running, asked), return_when=asyncio.FIRST_COMPLETED)
        unanswered = running.result() if running.done() else []
        if not following.stopped and (failure := _failure(unanswered)):
            raise CoterieError(failure)
        return "cancelled" if following.stopped or unanswered else "end_turn"


def _failure(unanswered: list[Standing]) -> str:
    failed = (task for task in unanswered if task.status is Status.FAILED)
    return "\n".join(f"{task.id} failed: {task.error}" for task in failed)


def _commands() -> list[schema.AvailableCommand]:
    commands: dict[str, schema.AvailableCommand] = {}
    for usage, does in HELP.items():
        name, _, hint = usage[1:].partition(" ")
        command = schema.AvailableCommand(name=name, description=does)
        if hint:
            command.input = schema.AvailableCommandInput(schema.UnstructuredCommandInput(hint=hint))
        commands.setdefault(name, command)
    return list(commands.values())
