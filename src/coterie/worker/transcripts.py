"""Recent sessions kept in memory, so that a turn reads only what is new."""

from coterie.domain.entries import Entry
from coterie.domain.tasks import Task
from coterie.domain.transcript import Progress, Transcript
from coterie.store.database import Database, Reader
from coterie.tasks import sessions

_MAX_SESSIONS = 512
_MAX_BYTES = 16 * 2**20
_MAX_SECONDS = 12 * 3600  # Retention may delete a session that has been idle for a day.


class Transcripts:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._kept: dict[str, Transcript] = {}
        self._since: dict[str, float] = {}
        self._bytes = 0

    async def take(self, task: Task) -> tuple[Transcript, Progress]:
        """The run owns the transcript. It comes back only if all that it holds was stored."""
        session_id = task.session_id or task.id
        recent = task.created_at - self._since.get(session_id, 0) < _MAX_SECONDS
        dropped = self._drop(session_id)
        kept = dropped if recent else None

        def read(db: Reader) -> tuple[int, list[Entry], list[tuple[float, Entry]]]:
            start = kept.length if kept else sessions.latest_summary(db, session_id)
            own = sessions.entries_of(db, task) if task.epoch > 1 else []
            return start, sessions.entries_from(db, session_id, start), own

        start, entries, own = await self._db.read(read)
        transcript = kept or Transcript(start)
        for entry in entries:
            transcript.add(entry)
        return transcript, Progress(entry for _, entry in own)

    def keep(self, task: Task, transcript: Transcript) -> None:
        session_id = task.session_id or task.id
        self._drop(session_id)
        self._kept[session_id], self._since[session_id] = transcript, task.created_at
        self._bytes += transcript.size
        while len(self._kept) > _MAX_SESSIONS or self._bytes > _MAX_BYTES:
            self._drop(next(iter(self._kept)))

    def _drop(self, session_id: str) -> Transcript | None:
        if transcript := self._kept.pop(session_id, None):
            self._bytes -= transcript.size
            del self._since[session_id]
        return transcript
