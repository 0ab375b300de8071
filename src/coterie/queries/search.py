"""Search across messages."""

from msgspec import Struct

from coterie.domain.threads import Post
from coterie.queries.conversations import Place, place_of
from coterie.store.database import Reader, marks
from coterie.store.fulltext import TextIndex
from coterie.threads.messages import POST_COLUMNS, to_post

WORDS = TextIndex("message_words")
SCOPE = "messages"


class Hit(Struct, frozen=True):
    post: Post
    place: Place


def indexed_span(db: Reader) -> tuple[int, int]:
    """The index holds every message from the first `seq` up to, and without, the second."""
    if (last := _end(db, WORDS.table, "rowid", "DESC")) is None:
        after_all = (_end(db, "messages", "seq", "DESC") or 0) + 1
        return after_all, after_all
    return _end(db, WORDS.table, "rowid", "ASC") or last, last + 1


def unindexed(db: Reader) -> int:
    """About how many messages a search cannot find yet."""
    start, stop = indexed_span(db)
    oldest, newest = (_end(db, "messages", "seq", order) for order in ("ASC", "DESC"))
    return max(0, start - oldest) + max(0, newest + 1 - stop) if oldest and newest else 0


def _end(db: Reader, table: str, column: str, order: str) -> int | None:
    found: int | None = db.value(f"SELECT {column} FROM {table} ORDER BY {column} {order} LIMIT 1")
    return found


def search_messages(db: Reader, query: str, limit: int) -> list[Hit]:
    """Those with every word first, and among them the newest."""
    if not (ranked := WORDS.search(db, SCOPE, query, limit)):
        return []
    rows = db.rows(f"SELECT {POST_COLUMNS} FROM messages WHERE seq IN ({marks(ranked)})", *ranked)
    posts = sorted(map(to_post, rows), key=lambda post: ranked.index(post.seq))
    return [Hit(post, place_of(db, post.thread_id)) for post in posts]
