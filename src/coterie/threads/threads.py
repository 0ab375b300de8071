"""Threads, and the sessions that agents hold in them."""

from coterie.domain.errors import NotFound
from coterie.domain.ids import derived_id
from coterie.domain.threads import Thread
from coterie.store.database import Reader, Tx

THREAD_COLUMNS = "id, address, connector, project_id, agent, generation, created_at"


def thread_id_for(address: str) -> str:
    return derived_id("th", address)


def find_thread(db: Reader, thread_id: str) -> Thread | None:
    row = db.row(f"SELECT {THREAD_COLUMNS} FROM threads WHERE id = ?", thread_id)
    return Thread(*row) if row else None


def get_thread(db: Reader, thread_id: str) -> Thread:
    if thread := find_thread(db, thread_id):
        return thread
    raise NotFound(f"There is no thread {thread_id}. Check the id.")


def ensure_thread(
    tx: Tx, address: str, connector: str | None = None, project_id: str | None = None
) -> Thread:
    thread_id = thread_id_for(address)
    if thread := find_thread(tx, thread_id):
        return thread
    tx.execute(
        "INSERT INTO threads (id, address, connector, project_id, created_at)"
        " VALUES (?, ?, ?, ?, ?)",
        *(thread_id, address, connector, project_id, tx.now),
    )
    return Thread(thread_id, address, connector, project_id, None, 0, tx.now)


def start_afresh(tx: Tx, thread: Thread, agent: str | None) -> None:
    """Later messages go to new sessions, and to `agent` if there is one."""
    tx.execute(
        "UPDATE threads SET generation = generation + 1, agent = ? WHERE id = ?", agent, thread.id
    )


def session_in(thread: Thread, agent: str, role: str | None = None) -> str:
    return derived_id("s", f"{thread.id}/{thread.generation}/{agent}/{role or agent}")
