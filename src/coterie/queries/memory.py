"""What an agent remembers, and its working notes."""

from datetime import UTC, datetime
from typing import Any

from msgspec import Struct

from coterie.domain.errors import NotFound
from coterie.domain.ids import derived_id
from coterie.store.database import Reader, marks, page_end
from coterie.store.fulltext import TextIndex

WORDS = TextIndex("memory_words")


class Memory(Struct, frozen=True):
    seq: int
    id: str
    agent: str
    notes: bool  # These are the working notes.
    tainted: bool  # A task that had read outside content saved it, and no person has vetted it.
    replaces: str | None  # What vetting it would replace.
    author: str
    session_id: str | None
    saved_at: float
    text: str


class Notes(Struct, frozen=True):
    vetted: Memory | None
    unvetted: Memory | None


def scope_of(agent: str, tainted: bool) -> str:
    return f"{agent}/{tainted:d}"


def notes_id(agent: str) -> str:
    return derived_id("notes", agent)


def unvetted_id(memory_id: str) -> str:
    """Where a tainted task's version of a vetted row is kept."""
    return derived_id("mem", f"unvetted/{memory_id}")


def select_memories(db: Reader, where: str, *arguments: Any) -> list[Memory]:
    columns = ", ".join(Memory.__struct_fields__)
    rows = db.rows(f"SELECT {columns} FROM memories WHERE {where}", *arguments)
    return [Memory(r[0], r[1], r[2], bool(r[3]), bool(r[4]), *r[5:]) for r in rows]


def find_memory(db: Reader, agent: str, memory_id: str) -> Memory | None:
    return next(iter(select_memories(db, "id = ? AND agent = ?", memory_id, agent)), None)


def get_memory(db: Reader, agent: str, memory_id: str) -> Memory:
    if memory := find_memory(db, agent, memory_id):
        return memory
    raise NotFound(f"{agent} has no memory {memory_id}. Search for it to get its id.")


def working_notes(db: Reader, agent: str) -> Notes:
    found = {m.tainted: m for m in select_memories(db, "agent = ? AND notes = 1", agent)}
    return Notes(found.get(False), found.get(True))


def list_memories(
    db: Reader, agent: str, limit: int = 50, before: int | None = None, tainted: bool | None = None
) -> list[Memory]:
    """The newest first, without the notes. Pass the last one's `seq` as `before` for more."""
    trust = "" if tainted is None else f"AND tainted = {tainted:d}"
    where = f"agent = ? {trust} AND notes = 0 AND seq < ? ORDER BY seq DESC LIMIT {limit:d}"
    return select_memories(db, where, agent, page_end(before))


def search_memories(
    db: Reader, agent: str, query: str, limit: int = 50, tainted: bool | None = None
) -> list[Memory]:
    """The best first. With `tainted` unset, unvetted ones follow the others."""
    ranked = [
        seq
        for trust in ((False, True) if tainted is None else (tainted,))
        for seq in WORDS.search(db, scope_of(agent, trust), query, limit)
    ][:limit]
    if not ranked:
        return []
    found = select_memories(db, f"seq IN ({marks(ranked)})", *ranked)
    return sorted(found, key=lambda memory: ranked.index(memory.seq))


def export_markdown(db: Reader, agent: str) -> str:
    """All of it, oldest first. Run it with `scan`."""
    parts = [f"# Memory of {agent}"]
    for memory in select_memories(db, "agent = ? ORDER BY notes DESC, seq", agent):
        saved = datetime.fromtimestamp(memory.saved_at, UTC)
        name = "Working notes" if memory.notes else memory.id
        mark = ", unvetted" if memory.tainted else ""
        # Quoted, so that a heading in the text cannot pass for another, vetted, memory.
        quoted = "\n".join(f"> {line}".rstrip() for line in memory.text.splitlines())
        parts.append(f"## {name} ({saved:%Y-%m-%d %H:%M} UTC{mark})\n\n{quoted}")
    return "\n\n".join(parts) + "\n"
