"""Stored files: attachments, and outputs too long for a prompt."""

from coterie.domain.errors import Invalid, NotFound
from coterie.domain.files import File, FileRef
from coterie.domain.ids import random_id
from coterie.store.database import Reader, Tx

MAX_FILE_BYTES = 50 * 2**20


def save_file(tx: Tx, file: File) -> FileRef:
    if len(file.data) > MAX_FILE_BYTES:
        raise Invalid(f"{file.name} is over {MAX_FILE_BYTES >> 20} MiB. Send a smaller file.")
    saved = FileRef(random_id("f"), file.name, file.media_type, len(file.data))
    tx.execute(
        "INSERT INTO files (id, name, media_type, created_at, data) VALUES (?, ?, ?, ?, ?)",
        *(saved.id, file.name, file.media_type, tx.now, file.data),
    )
    return saved


def load_file(db: Reader, file_id: str) -> File:
    row = db.row("SELECT name, media_type, data FROM files WHERE id = ?", file_id)
    if row is None:
        raise NotFound(f"There is no stored file {file_id}. Check the id.")
    return File(*row)
