"""A thread's messages as the API gives them."""

import msgspec
from msgspec import Struct

from coterie.domain.files import FileRef
from coterie.domain.threads import Post
from coterie.store.database import Reader
from coterie.store.events import latest_cursor
from coterie.threads.messages import latest_posts


class MessageView(Struct, frozen=True):
    id: str
    seq: int
    author: str
    kind: str
    text: str
    task: str | None
    files: tuple[FileRef, ...]
    tainted: bool
    created_at: float


class MessagePage(Struct, frozen=True):
    messages: list[MessageView]  # The oldest first.
    before: int | None  # Asks for the page ahead of this one, if there is one.
    cursor: int  # The events after this are exactly what the page does not show yet.


def message_page(db: Reader, thread_id: str, limit: int, before: int | None) -> MessagePage:
    posts = latest_posts(db, thread_id, limit + 1, before)
    shown = [message_view(post) for post in posts[-limit:]]
    return MessagePage(shown, shown[0].seq if len(posts) > limit else None, latest_cursor(db))


def message_view(post: Post) -> MessageView:
    return MessageView(
        post.id,
        post.seq,
        post.author,
        post.kind,
        post.text,
        post.task_id,
        post.files,
        post.tainted,
        post.created_at,
    )


def has_file(db: Reader, thread_id: str, file_id: str) -> bool:
    sql = "SELECT files FROM messages WHERE thread_id = ? AND files != '[]'"
    attached = (msgspec.json.decode(files) for files in db.column(sql, thread_id))
    return any(file["id"] == file_id for files in attached for file in files)
