"""Which stored files nothing refers to any more."""

import re

from coterie.store.copying import Table, pages
from coterie.store.database import Reader

_ID = re.compile(r"f_[0-9a-f]{16}")
# Each table's key, and its columns that can name a file.
_REFERRERS = {
    "tasks": (["seq"], ["spec", "outcome"]),
    "messages": (["seq"], ["files"]),
    "entries": (["session_id", "seq"], ["body"]),
    "mail": (["seq"], ["body"]),
    "schedules": (["id"], ["spec"]),
}


def unused_files(db: Reader, before: float) -> set[str]:
    """Needs `scan`. A new reference is copied from an old one, so an unused file stays unused."""
    unused = set(db.column("SELECT id FROM files WHERE created_at < ?", before))
    for name, (key, texts) in _REFERRERS.items():
        for page in pages(db, Table(name, key + texts, key, texts)):
            if not unused:
                return unused
            for row in page:
                for text in filter(None, row[len(key) :]):
                    unused.difference_update(_ID.findall(text))
    return unused
