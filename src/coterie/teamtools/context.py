"""Lets the agents of a project recall and add to its shared context."""

import asyncio
import hashlib
import time
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from coterie.context.config import Mode
from coterie.context.drafts import Author, Draft
from coterie.context.kinds import known
from coterie.context.records import Record
from coterie.context.vault import Vault
from coterie.domain.approvals import Approval
from coterie.domain.errors import CoterieError
from coterie.domain.settings import Permission
from coterie.domain.tasks import Task
from coterie.domain.tools import Call, Output, Risk, Seat, Tool, ToolError, Toolset
from coterie.tools.define import bind_all, tool

_WHOLE, _LISTED, _EXCERPT = 3, 20, 2000
_WHEN = {
    Mode.EXPLICIT: "Use `record` only when a person clearly decides or asks you to remember.",
    Mode.AUTO: "Use `record`, without asking, for what later work will need.",
    Mode.ADAPTIVE: "Use `record` for what later work will need; ask first if its meaning, "
    "its scope or a conflict is unclear.",
}


class ContextTools(Toolset):
    def __init__(
        self, was_said: Callable[[Task, str], Awaitable[bool]], now: Callable[[], float] = time.time
    ) -> None:
        self._was_said = was_said
        self._now = now
        self._tools = bind_all(self)

    async def tools(self, seat: Seat) -> Sequence[Tool]:
        if not _folder(seat):
            return ()
        writes = seat.permission is not Permission.READ_ONLY
        return [each for each in self._tools if writes or each.spec.name == "recall"]

    async def briefing(self, seat: Seat) -> str:
        if not _folder(seat):
            return ""
        intro = "The project keeps shared records: `recall` before you decide or redo something."
        try:
            config, read_only = await self._use(seat, lambda v: (v.config(), v.read_only()))
        except ToolError:
            return intro  # The tools name the fault; a file's text stays out of the prompt.
        if read_only or seat.permission is Permission.READ_ONLY:
            return f"{intro} You cannot add to them."
        return (
            f"{intro} {_WHEN[config.mode]} Your own proposal is never a decision. "
            f"Kinds: {', '.join(config.kinds)}."
        )

    @tool(Risk.READ)
    async def recall(
        self, call: Call, query: str = "", kind: str | None = None, past: bool = False
    ) -> Output:
        """Search the project's records. An id reads one whole."""
        if query.startswith("ctx_"):
            record = await self._use(call.seat, lambda vault: vault.get(query.strip()))
            return Output(f"{_label(record)}\n{record.body}", tainted=record.tainted)
        found = await self._use(
            call.seat, lambda vault: vault.find(query, kind=kind, current=None if past else True)
        )
        shown = found.records[:_LISTED]
        lines = [
            f"{_label(record)}\n{_excerpt(record) if query and n < _WHOLE else record.summary}"
            for n, record in enumerate(shown)
        ] or ["No record matches."]
        if more := len(found.records) - len(shown):
            lines.append(f"{more} more; narrow the query.")
        lines += [f"Unreadable: {problem}" for problem in found.problems[:_WHOLE]]
        return Output("\n\n".join(lines), tainted=any(record.tainted for record in shown))

    @tool(Risk.NONE)
    async def record(
        self,
        call: Call,
        kind: str,
        title: str,
        text: Annotated[str, Meta(description="Markdown; a decision may add '## Rationale'")],
        said: Annotated[str, Meta(description="The person's exact words that ask it")] = "",
        scope: Annotated[str, Meta(description="Such as api/auth")] = "",
        key: Annotated[str, Meta(description="Its topic; one current record each")] = "",
        supersedes: Annotated[str, Meta(description="Id of the record it replaces")] = "",
    ) -> str | Approval:
        """Add a project record, or supersede one."""
        seat, said = call.seat, said.strip()
        if seat.permission is Permission.READ_ONLY:
            raise ToolError("A read-only agent cannot record. Put it in your answer instead.")
        if said and not await self._was_said(seat.task, said):
            raise ToolError(
                "No person wrote those words here. Copy them into `said` exactly, with nothing "
                "added, or ask the person first."
            )
        draft = Draft(
            kind=kind, title=title, text=text, scope=scope, key=key, supersedes=supersedes
        )
        policy = None if said else await self._use(seat, lambda vault: _unasked(vault, draft))
        if (approval := _approval(call, draft, said)) and approval.rules[0] not in call.approved:
            return approval
        author = Author(
            member=seat.task.spec.agent,
            task=seat.task.id,
            tainted=call.tainted,
            policy=policy,
            said=said,
        )
        written = await self._use(seat, lambda vault: vault.write(draft, author, call.key))
        return f"Recorded {written.id} in {written.path}."

    async def _use[T](self, seat: Seat, work: Callable[[Vault], T]) -> T:
        folder = _folder(seat)
        if not folder:
            raise ToolError("This task belongs to no project, so it has no records.")
        try:
            return await asyncio.to_thread(work, Vault(folder, self._now))
        except CoterieError as error:
            raise ToolError(str(error)) from None


def _folder(seat: Seat) -> Path | None:
    origin = seat.task.spec.grant.origin
    return Path(origin) if origin and seat.task.project_id else None


def _unasked(vault: Vault, draft: Draft) -> str:
    """Why this may be recorded though no person asked for it."""
    mode = vault.config().mode
    if mode is Mode.EXPLICIT:
        refusal = "This project records only what a person decides or asks to keep"
    elif known(draft.kind) == "decision":
        refusal = "Only a person's choice is a decision"
    elif draft.supersedes and vault.get(draft.supersedes).header("authorization_source") == "user":
        refusal = "A person asked for the record that this would replace"
    else:
        return f"The recording mode is {mode}."
    raise ToolError(f"{refusal}. Quote their words in `said`, or ask them first.")


def _approval(call: Call, draft: Draft, said: str) -> Approval | None:
    if said and call.tainted:
        reason = "This task has read outside text, and would record this in a person's name."
    elif call.seat.permission is Permission.ASK:
        reason = "This adds a record to the project's folder."
    else:
        return None
    replaces = f"\nSupersedes {draft.supersedes}" if draft.supersedes else ""
    preview = f"{draft.kind}: {draft.title}{replaces}\n\n{draft.text}"
    return Approval(
        rules=(f"record:{hashlib.sha256(preview.encode()).hexdigest()[:16]}",),
        reason=reason,
        preview=preview,
        person_only=bool(said and call.tainted),
        savable=False,
    )


def _label(record: Record) -> str:
    facts = [record.kind, "/".join(filter(None, (record.scope, record.key))), record.author]
    facts.append(f"{record.created_at:%Y-%m-%d}")
    if not record.current:
        facts.append(f"past: {record.header('lifecycle_reason')} {record.successor or ''}".strip())
    if record.tainted:
        facts.append("written after reading outside text")
    return f"{record.id} {record.title} ({'; '.join(filter(None, facts))})"


def _excerpt(record: Record) -> str:
    body = record.body
    return body if len(body) <= _EXCERPT else f"{body[:_EXCERPT]}\n[Recall its id for the rest.]"
