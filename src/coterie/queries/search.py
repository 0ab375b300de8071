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


def indexed_until(db: Reader) -> int:
    return db.value(f"SELECT rowid FROM {WORDS.table} ORDER BY rowid DESC LIMIT 1") or 0


def unindexed(db: Reader) -> int:
    """About how many messages a search cannot find yet."""
    return max(0, (db.value("SELECT max(seq) FROM messages") or 0) - indexed_until(db))


def search_messages(db: Reader, query: str, limit: int) -> list[Hit]:
    """Those with every word first, and among them the newest."""
    if not (ranked := WORDS.search(db, SCOPE, query, limit)):
        return []
    rows = db.rows(f"SELECT {POST_COLUMNS} FROM messages WHERE seq IN ({marks(ranked)})", *ranked)
    posts = sorted(map(to_post, rows), key=lambda post: ranked.index(post.seq))
    return [Hit(post, place_of(db, post.thread_id)) for post in posts]
