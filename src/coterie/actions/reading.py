"""What a reader leaves behind: read marks, and the index that their searches need."""

from coterie.actions.core import Core
from coterie.queries.search import SCOPE, WORDS, indexed_span
from coterie.store.database import Tx
from coterie.store.events import emit
from coterie.threads.threads import get_thread

INDEXED_CHARACTERS = 50_000
# A transaction runs on the event loop, so a batch is kept to a few milliseconds.
_BATCH_MESSAGES = 100
_BATCH_CHARACTERS = 20_000


async def mark_read(core: Core, thread_id: str, seq: int) -> None:
    """A mark only moves forward."""

    def change(tx: Tx) -> None:
        if tx.row(
            "INSERT INTO read_marks (thread_id, seq) VALUES (?, ?) ON CONFLICT (thread_id)"
            " DO UPDATE SET seq = excluded.seq WHERE read_marks.seq < excluded.seq RETURNING 1",
            *(get_thread(tx, thread_id).id, seq),
        ):
            emit(tx, "read", {"thread": thread_id})

    await core.db.write(change)


async def index_messages(core: Core) -> None:
    """Bring the index up to date. Stopping at any point loses nothing."""
    while await core.db.write(_index_batch):
        pass


def _index_batch(tx: Tx) -> bool:
    """What is new since the last search, or else the newest of what came before the first."""
    start, stop = indexed_span(tx)
    select = f"SELECT seq, substr(text, 1, {INDEXED_CHARACTERS}) FROM messages WHERE seq"
    rows = tx.rows(f"{select} >= ? ORDER BY seq LIMIT {_BATCH_MESSAGES}", stop) or tx.rows(
        f"{select} < ? ORDER BY seq DESC LIMIT {_BATCH_MESSAGES}", start
    )
    batch, characters = [], 0
    for seq, text in rows:
        batch.append((seq, text))
        if (characters := characters + len(text)) > _BATCH_CHARACTERS:
            break
    for seq, text in sorted(batch):  # FTS5 writes a segment for each row that is out of order.
        WORDS.add(tx, seq, SCOPE, text)
    return bool(batch)
