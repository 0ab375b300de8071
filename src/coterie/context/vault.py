"""A project's records. Every method blocks on files, so call it in a thread."""

import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from coterie.context import config, drafts, indexes, records
from coterie.context.config import Config, Mode, Recording
from coterie.context.disk import Disk
from coterie.context.drafts import Author, Draft
from coterie.context.kinds import ARCHIVE_BYTES, KINDS, known
from coterie.context.lock import RUNTIME, locked
from coterie.context.ranking import rank
from coterie.context.records import Record
from coterie.domain.errors import Conflict, CoterieError, Forbidden, Invalid, NotFound

_PENDING = f"{RUNTIME}/coterie-pending.json"
_RECORD_HEADER = re.compile(r"^(schema\W{1,9}context-|id\W{1,9}ctx_)", re.MULTILINE | re.IGNORECASE)


class Listing(Struct, frozen=True):
    records: list[Record]
    problems: list[str]  # One line for each file that could not be read.


class _Change(Struct, frozen=True):
    """Saved before the first file is touched, so that anyone can finish it."""

    kind: str
    create: dict[str, str]
    delete: dict[str, str]  # With the digest that each must still have.


class Vault:
    def __init__(
        self, project: Path, now: Callable[[], float] = time.time, patience: float = 10
    ) -> None:
        self._project = Disk(project)
        self._now = now
        self._patience = patience

    def config(self) -> Config:
        return config.load(self._project)

    def read_only(self) -> str | None:
        """Why no record can be written here, if so."""
        return indexes.read_only(self._disk())

    def initialise(self) -> bool:
        """Start a vault, unless the folder has one. Says whether it did."""
        fresh = Config()
        # Our own config without an index is a start that was interrupted.
        saved = self._project.read(config.PATH)
        if saved not in (None, fresh.render()) or self._project.read(indexes.ROOT) is not None:
            return False
        with self._writing() as disk:
            if self._project.read(config.PATH) is None:
                self._project.write(config.PATH, fresh.render())
            indexes.register(disk, fresh.kinds)
        return True

    def set_mode(self, mode: Mode) -> None:
        with self._writing():
            changed = structs.replace(self.config(), approval=Recording(mode))
            self._project.write(config.PATH, changed.render())

    def find(
        self,
        query: str = "",
        *,
        kind: str | None = None,
        author: str | None = None,
        current: bool | None = True,
    ) -> Listing:
        """The best matches first, else the newest. `current=None` gives past records too."""
        listing = _scan(self._settled(), [known(kind)] if kind else KINDS, past=not current)
        chosen = [
            record
            for record in listing.records
            if current in (None, record.current) and author in (None, record.author)
        ]
        chosen.sort(key=lambda record: record.created_at, reverse=True)
        return Listing(rank(chosen, query), listing.problems)

    def get(self, id: str) -> Record:
        return _pick(_scan(self._settled(), KINDS).records, id, "record")

    def write(self, draft: Draft, author: Author, once: str) -> Record:
        """Add a record, superseding another if the draft names one. One `once` makes one record."""
        kind, id = known(draft.kind), drafts.record_id(once)
        with self._writing() as disk:
            peers = _all_of(disk, kind)
            with suppress(NotFound):
                return _pick(peers, id, kind)
            enabled = self.config().kinds
            if kind not in enabled:
                raise Forbidden(
                    f"This project records only: {', '.join(enabled)}. "
                    f"A person can add '{kind}' to `features` in {config.PATH}."
                )
            old = _current(_pick(peers, draft.supersedes, kind)) if draft.supersedes else None
            now = self._now()
            new = drafts.compose(structs.replace(draft, kind=kind), id, author, now, old, peers)
            added = [new]
            if old:
                note = f"Superseded by {id}"  # Not its title, which may be tainted.
                added.append(drafts.retired(old, "superseded", note, now, peers, by=id))
            indexes.register(disk, enabled)
            _commit(disk, peers, added, old)
            return new

    def retire(self, id: str, note: str, reason: str | None = None) -> Record:
        """End a record without a successor. Repeating it changes nothing."""
        kind = self.get(id).kind
        reasons = KINDS[kind]["retire"][1:]
        if not reasons:
            raise Invalid(f"A record of kind {kind} cannot be retired. Supersede it.")
        reason = reason or (reasons[0] if len(reasons) == 1 else None)
        if reason is None or reason not in reasons:
            raise Invalid(f"Give the reason for retiring this {kind}: {' or '.join(reasons)}.")
        with self._writing() as disk:
            peers = _all_of(disk, kind)
            old = _pick(peers, id, kind)
            if old.header("lifecycle_reason") == reason:
                return old
            past = drafts.retired(_current(old), reason, note, self._now(), peers)
            _commit(disk, peers, [past], old)
            return past

    def _disk(self) -> Disk:
        return Disk(self._project.project, self.config().vault)

    def _settled(self) -> Disk:
        disk = self._disk()
        if disk.read(_PENDING) is not None:
            with self._writing():
                pass
        return disk

    @contextmanager
    def _writing(self) -> Iterator[Disk]:
        disk = self._disk()
        if reason := indexes.read_only(disk):
            raise Forbidden(f"This project's context is read only. {reason}")
        with locked(disk, self._patience):
            if pending := disk.read(_PENDING):
                _resume(disk, pending)
            yield disk


def _scan(disk: Disk, kinds: Iterable[str], past: bool = True) -> Listing:
    found = Listing([], [])
    for kind in kinds:
        for shelf in ("", "retired/") if past else ("",):
            with suppress(FileNotFoundError), disk.folder(f"context/{kind}/{shelf}") as folder:
                for name in disk.names(f"context/{kind}/{shelf}"):
                    if name.endswith(".md") and not name.endswith(".index.md"):
                        _load(disk, folder, kind, shelf + name, found)
    return found


def _load(disk: Disk, folder: int, kind: str, name: str, into: Listing) -> None:
    path = f"context/{kind}/{name}"
    try:
        text = disk.read_in(folder, name.removeprefix("retired/"), path, 2 * ARCHIVE_BYTES)
        if _RECORD_HEADER.search(text):  # Else it is someone's own note.
            into.records.append(records.parse(kind, name, text))
    except FileNotFoundError:
        pass  # It was retired a moment ago.
    except OSError as error:
        into.problems.append(f"{path}: it is a link, or cannot be opened ({error.strerror})")
    except CoterieError as error:
        into.problems.append(f"{path}: {error}")


def _all_of(disk: Disk, kind: str) -> list[Record]:
    """A writer needs every record, or it could drop an index row or fill a slot twice."""
    listing = _scan(disk, [kind])
    if listing.problems:
        raise Conflict(f"Mend or move this file, then write again. {listing.problems[0]}")
    return listing.records


def _pick(among: Iterable[Record], id: str, what: str) -> Record:
    for record in among:
        if record.id == id:
            return record
    raise NotFound(f"There is no {what} with the id '{id[:60]}'. Search for it to get its id.")


def _current(record: Record) -> Record:
    if not record.current:
        successor = f" Its successor is {record.successor}." if record.successor else ""
        raise Conflict(f"{record.id} is history, which cannot change.{successor}")
    return record


def _commit(disk: Disk, peers: Sequence[Record], added: list[Record], gone: Record | None) -> None:
    kind = added[0].kind
    for record in added:
        if disk.read(record.path) is not None:
            raise Conflict(f"{record.path} is in the way. Move it, or choose another title.")
    index = indexes.area_index(disk, kind, [*(p for p in peers if p is not gone), *added])
    change = _Change(
        kind,
        {record.name: records.render(record) for record in added},
        {gone.name: drafts.digest(disk.read(gone.path) or "")} if gone else {},
    )
    disk.write(_PENDING, msgspec.json.encode(change).decode())
    _apply(disk, change)
    disk.write(indexes.area_path(kind), index)
    disk.delete(_PENDING)


def _resume(disk: Disk, pending: str) -> None:
    try:
        change = msgspec.json.decode(pending, type=_Change)
    except msgspec.DecodeError:
        raise Conflict(f"{disk.where(_PENDING)} is damaged. Delete it.") from None
    kind = known(change.kind)
    _apply(disk, change)
    # Whyve or a person may have written since, so the index is made afresh.
    index = indexes.area_index(disk, kind, _scan(disk, [kind]).records)
    disk.write(indexes.area_path(kind), index)
    disk.delete(_PENDING)


def _apply(disk: Disk, change: _Change) -> None:
    area = f"context/{change.kind}"
    for name, text in change.create.items():
        if name.endswith(".md") and disk.read(f"{area}/{name}") is None:
            disk.write(f"{area}/{name}", text)
    for name, digest in change.delete.items():
        if drafts.digest(disk.read(f"{area}/{name}") or "") == digest:
            disk.delete(f"{area}/{name}")
