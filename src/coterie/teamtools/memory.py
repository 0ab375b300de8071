"""Toolset `memory`: what an agent keeps from one conversation to the next."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated

from msgspec import Meta

from coterie.actions.core import Core
from coterie.actions.memory import erase, save
from coterie.domain.approvals import Approval
from coterie.domain.entries import Entry, Marker, User
from coterie.domain.ids import derived_id
from coterie.domain.text import start_of
from coterie.domain.tools import Call, Output, Risk, Seat, Tool, Toolset
from coterie.domain.transcript import Transcript
from coterie.queries.memory import (
    Memory,
    find_memory,
    get_memory,
    list_memories,
    notes_id,
    search_memories,
    select_memories,
    working_notes,
)
from coterie.store.database import Reader, Tx
from coterie.tasks.rows import check_lease
from coterie.tools.define import bind_all, tool

_RESULTS = 10
_RECENT = 12
_RECENT_CHARACTERS = 160
_SEEN = "notes"
_UNVETTED = "Saved after reading outside content, so not vetted"
_LOAD = "`memory_search` with `unvetted` loads them, which restricts you as outside content does."


class MemoryTools(Toolset):
    """Built-in and file-defined sub-agents get none of it. A copy of the agent only reads."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._tools = bind_all(self)
        self._reading = (MemoryTools.memory_search.bind(self),)

    async def tools(self, seat: Seat) -> Sequence[Tool]:
        task = seat.task
        if task.spec.subagent:
            return ()
        is_copy = task.spec.grant.subagent and task.requester == task.spec.agent
        return self._reading if is_copy else self._tools

    async def briefing(self, seat: Seat) -> str:
        if seat.task.spec.subagent:
            return ""
        agent = seat.agent.name
        notes, recent = await self._core.db.read(
            lambda db: (working_notes(db, agent), list_memories(db, agent, _RECENT, tainted=False))
        )
        parts = []
        if notes.vetted and notes.vetted.text:
            parts.append(f"Your working notes:\n{notes.vetted.text}")
        if notes.unvetted:
            parts.append(f"You also have unvetted notes. {_LOAD}")
        if recent:
            lines = (f"- {memory.id}: {_shortened(memory.text)}" for memory in recent)
            parts.append("\n".join(("Your latest memories (search for the rest):", *lines)))
        return "\n\n".join(parts)

    async def news(self, seat: Seat, transcript: Transcript) -> Sequence[Entry]:
        task, agent = seat.task, seat.agent.name
        if task.spec.subagent or task.spec.grant.subagent:
            return ()
        notes = await self._core.db.read(lambda db: find_memory(db, agent, notes_id(agent)))
        version = derived_id("v", notes.text) if notes else ""
        if version == transcript.markers.get(_SEEN, ""):
            return ()
        seen = Marker(_SEEN, version)
        if transcript.prefix is None or (notes and notes.session_id == task.session_id):
            return (seen,)
        text = (notes and notes.text) or "(empty)"
        return (User(f"[Your working notes were changed elsewhere. They are now:]\n{text}"), seen)

    @tool(Risk.NONE)
    async def memory_save(
        self,
        call: Call,
        text: str,
        id: Annotated[str, Meta(description="To replace one")] | None = None,
    ) -> str:
        """Remember one lasting fact or preference for later conversations."""

        def change(tx: Tx) -> Memory:
            replaced = id and get_memory(tx, call.seat.agent.name, id).id
            return self._save(tx, call, replaced or derived_id("mem", call.key), text)

        return _saved(await self._core.db.write(change))

    @tool(Risk.NONE)
    async def memory_notes(self, call: Call, text: str) -> Output:
        """Replace your working notes (open work, next steps). Every later run starts with them."""
        task = call.seat.task

        def change(tx: Tx) -> tuple[Memory, Memory | None]:
            notes = working_notes(tx, task.spec.agent)
            old = notes.unvetted if call.tainted else notes.vetted
            return self._save(tx, call, notes_id(task.spec.agent), text), old

        saved, old = await self._core.db.write(change)
        if old and old.session_id != task.session_id and old.saved_at > task.created_at:
            lost = "Meanwhile they had been changed elsewhere to this; save again to keep any of it"
            return Output(f"{_saved(saved)} {lost}:\n{old.text}", tainted=old.tainted)
        return Output(_saved(saved))

    @tool(Risk.NONE, pure=True)
    async def memory_search(self, call: Call, query: str, unvetted: bool = False) -> Output:
        """Search your memories by keywords."""
        agent = call.seat.agent.name

        def search(db: Reader) -> tuple[list[Memory], list[Memory]]:
            doubtful = search_memories(db, agent, query, _RESULTS, tainted=True)
            if unvetted:
                doubtful += select_memories(db, "agent = ? AND tainted = 1 AND notes = 1", agent)
            return search_memories(db, agent, query, _RESULTS, tainted=False), doubtful

        trusted, doubtful = await self._core.db.scan(search)
        lines = list(map(_line, trusted))
        # A session that is tainted already has nothing to lose by them.
        loaded = bool(doubtful) and (unvetted or call.tainted)
        if loaded:
            lines += [f"{_UNVETTED}:", *map(_line, doubtful)]
        elif doubtful:
            lines.append(f"Unvetted matches not shown: {len(doubtful)}. {_LOAD}")
        return Output("\n".join(lines) or "Nothing matches. Try other words.", tainted=loaded)

    @tool(Risk.NONE)
    async def memory_forget(self, call: Call, id: str) -> str | Approval:
        """Delete a memory."""
        rule = f"forget:{id}"

        def change(tx: Tx) -> str | Approval:
            check_lease(tx, call.seat.task)
            if (memory := find_memory(tx, call.seat.agent.name, id)) is None:
                return f"There is no memory {id} now."
            if call.tainted and not memory.tainted and rule not in call.approved:
                return Approval(
                    rules=(rule,),
                    reason="It would forget this, after reading outside content.",
                    preview=memory.text,
                    person_only=True,
                    savable=False,
                )
            erase(tx, id)
            return "Forgotten."

        return await self._core.db.write(change)

    def _save(self, tx: Tx, call: Call, memory_id: str, text: str) -> Memory:
        task = call.seat.task
        check_lease(tx, task)
        agent = task.spec.agent
        return save(tx, self._core, agent, memory_id, text, agent, task.session_id, call.tainted)


def _saved(memory: Memory) -> str:
    mark = ", unvetted until a person vets it, as you have read outside content"
    return f"Saved as {memory.id}{mark if memory.tainted else ''}."


def _line(memory: Memory) -> str:
    name = "Working notes" if memory.notes else memory.id
    return f"- {name} ({datetime.fromtimestamp(memory.saved_at, UTC):%Y-%m-%d}): {memory.text}"


def _shortened(text: str) -> str:
    return start_of(" ".join(text.split()), _RECENT_CHARACTERS)
