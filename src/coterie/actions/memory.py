"""Saving, changing, vetting and forgetting what an agent remembers."""

from msgspec.structs import astuple, replace

from coterie.actions.core import Core
from coterie.actions.intake import clean_text
from coterie.domain.errors import Conflict, Invalid, NotFound
from coterie.domain.ids import derived_id, random_id
from coterie.domain.names import no_such_agent
from coterie.domain.tasks import OWNER
from coterie.queries.memory import (
    WORDS,
    Memory,
    find_memory,
    get_memory,
    notes_id,
    scope_of,
    select_memories,
    unvetted_id,
)
from coterie.store.database import Tx, marks

MAX_MEMORY = 4_000
MAX_NOTES = 6_000


def remembering_agent(core: Core, name: str | None) -> str:
    """The default agent, or the named one. An archived agent keeps its memory."""
    agents = core.config.agents
    if (name := name or next(iter(core.config.team), "")) in agents:
        return name
    raise NotFound(no_such_agent(name, agents))


async def remember(
    core: Core, agent: str, text: str, author: str = OWNER, *, key: str | None = None
) -> Memory:
    memory_id = derived_id("mem", f"{agent}/{key or random_id('k')}")
    return await core.db.write(lambda tx: save(tx, core, agent, memory_id, text, author))


async def edit_memory(
    core: Core, agent: str, memory_id: str, text: str, author: str = OWNER
) -> Memory:
    """An unvetted memory stays so: fixing a word of it is not yet a judgement on the rest."""
    return await core.db.write(
        lambda tx: save(tx, core, agent, get_memory(tx, agent, memory_id).id, text, author)
    )


async def write_notes(core: Core, agent: str, text: str, author: str = OWNER) -> Memory:
    """Replace the working notes. Empty text clears them."""
    return await core.db.write(lambda tx: save(tx, core, agent, notes_id(agent), text, author))


async def vet(
    core: Core, agent: str, memory_id: str, author: str = OWNER, *, seen: str | None = None
) -> Memory:
    """A person vouches for it, so it no longer taints. `seen` is the text that they read."""

    def change(tx: Tx) -> Memory:
        memory = get_memory(tx, agent, memory_id)
        if not memory.tainted:
            return memory
        if seen is not None and seen.split() != memory.text.split():
            raise Conflict(f"{memory.id} has changed since you read it. Read it again first.")
        erase(tx, memory.id)
        vetted = replace(memory, tainted=False, replaces=None, author=author, session_id=None)
        return _put(tx, replace(vetted, id=memory.replaces or memory.id))

    return await core.db.write(change)


async def forget(core: Core, agent: str, memory_id: str) -> None:
    await core.db.write(lambda tx: erase(tx, get_memory(tx, agent, memory_id).id))


def save(
    tx: Tx,
    core: Core,
    agent: str,
    memory_id: str,
    text: str,
    author: str,
    session_id: str | None = None,
    tainted: bool = False,
) -> Memory:
    """Add or replace a row. A tainted writer never replaces a vetted one: its version waits."""
    old = find_memory(tx, agent, memory_id)
    notes = old.notes if old else memory_id == notes_id(agent)
    what, limit = ("The notes", MAX_NOTES) if notes else ("A memory", MAX_MEMORY)
    text = clean_text(text, core.settings.secrets, what, limit)
    if not (text or notes):
        raise Invalid("The memory is empty. Write what to remember, or forget it instead.")
    replaces = old.replaces if old else None
    if old and old.tainted:
        tainted = True
    elif tainted and (old or notes):
        memory_id, replaces = unvetted_id(memory_id), memory_id
    memory = Memory(0, memory_id, agent, notes, tainted, replaces, author, session_id, tx.now, text)
    return _put(tx, memory)


def erase(tx: Tx, memory_id: str) -> None:
    for seq, notes in tx.rows("DELETE FROM memories WHERE id = ? RETURNING seq, notes", memory_id):
        if not notes:
            WORDS.remove(tx, seq)


def reindex(tx: Tx) -> None:
    """Build the search index afresh, as after copying the rows to another kind of database."""
    tx.execute(f"DELETE FROM {WORDS.table}")
    for memory in select_memories(tx, "notes = 0"):
        _index(tx, memory)


def _put(tx: Tx, memory: Memory) -> Memory:
    erase(tx, memory.id)
    columns = Memory.__struct_fields__[1:]
    values = [int(v) if isinstance(v, bool) else v for v in astuple(memory)[1:]]
    sql = f"INSERT INTO memories ({', '.join(columns)}) VALUES ({marks(columns)}) RETURNING seq"
    memory = replace(memory, seq=tx.value(sql, *values))
    if not memory.notes:
        _index(tx, memory)
    return memory


def _index(tx: Tx, memory: Memory) -> None:
    WORDS.add(tx, memory.seq, scope_of(memory.agent, memory.tainted), memory.text)
