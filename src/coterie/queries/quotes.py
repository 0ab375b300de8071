"""Whether a person really wrote the words that an agent quotes."""

import re
import unicodedata
from collections.abc import Iterator

from coterie.domain.entries import ToolResult, User
from coterie.domain.tasks import Task, is_person
from coterie.store.database import Reader
from coterie.tasks.rows import get_task
from coterie.tasks.sessions import to_entry

_LOOKED_BACK = 1000
_GAP = re.compile(r"\.{3,}")
_IGNORED = re.compile(r"""[\s"'“”‘’«»「」`*_.,;:!?。、()\[\]<>–—-]+""")


def was_said(db: Reader, task: Task, quote: str) -> bool:
    """Letter case, spacing and punctuation may differ, and `...` may stand for a part left out."""
    parts = [part for piece in _GAP.split(_folded(quote)) if (part := _IGNORED.sub("", piece))]
    written = (_IGNORED.sub("", _folded(text)) for text in _by_people(db, task))
    return bool(parts) and any(_in_order(parts, text) for text in written)


def _by_people(db: Reader, task: Task) -> Iterator[str]:
    request = get_task(db, task.root_id)
    if is_person(request.requester):
        yield request.brief
    yield from db.column(
        "SELECT text FROM messages WHERE thread_id = ? AND author LIKE 'person:%'"
        f" ORDER BY seq DESC LIMIT {_LOOKED_BACK}",
        task.thread_id,
    )
    # Attached text and comments on a card reach the session without being messages.
    bodies = db.column(
        "SELECT body FROM entries WHERE session_id = ? AND body LIKE '%\"by_person\":true%'"
        f" ORDER BY seq DESC LIMIT {_LOOKED_BACK}",
        task.session_id,
    )
    for entry in map(to_entry, bodies):
        if isinstance(entry, User | ToolResult) and entry.by_person:
            yield entry.text


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _in_order(parts: list[str], text: str) -> bool:
    end = 0
    for part in parts:
        if (start := text.find(part, end)) < 0:
            return False
        end = start + len(part)
    return True
