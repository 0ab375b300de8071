"""Turns what a writer wants to say into records that Whyve accepts."""

import hashlib
import uuid
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from msgspec import Struct, structs

from coterie.context import names
from coterie.context.kinds import ARCHIVE_BYTES, BODY_BYTES, KINDS, MAX_SOURCES, section_name
from coterie.context.records import Record, Sections, split_sections
from coterie.domain.errors import Conflict, Invalid
from coterie.domain.text import shortened

_PLACEHOLDERS = ("", "...", "TODO", "TBD", "N/A", "해당 없음")


class Draft(Struct, frozen=True, kw_only=True):
    kind: str
    title: str
    text: str  # The first section, then any others of the kind under their `## ` headings.
    scope: str | None = None  # Unset is the superseded record's, else `global`.
    key: str | None = None  # Unset is the superseded record's, else made from the title.
    summary: str | None = None  # Unset is the start of the text.
    keywords: tuple[str, ...] = ()
    supersedes: str | None = None


class Author(Struct, frozen=True, kw_only=True):
    member: str  # An agent's name, or `person:ID`.
    task: str | None = None
    tainted: bool = False
    policy: str | None = None  # Why it may be written unasked. Unset, a person asked for it.
    said: str | None = None  # That person's words.


def record_id(once: str) -> str:
    """The same key gives the same id, so a repeated write finds its record."""
    return "ctx_" + uuid.UUID(bytes=hashlib.sha256(once.encode()).digest()[:16], version=4).hex


def compose(
    draft: Draft, id: str, author: Author, now: float, old: Record | None, peers: Sequence[Record]
) -> Record:
    kind, descriptor = draft.kind, KINDS[draft.kind]
    title = _line("title", draft.title, 120)
    sections = _sections(kind, draft.text)
    created = _stamp(now, old)
    member = author.member
    headers: dict[str, Any] = {
        "title": title,
        "summary": _line("summary", draft.summary or _clip(sections[0][1], 280), 280),
        "kind": kind,
        "scope": names.scope(draft.scope or (old.scope if old else "global")),
        "keywords": list(dict.fromkeys(_line("keyword", word, 40) for word in draft.keywords)),
        "created_at": created,
        "id": id,
        "schema": descriptor["schema"],
        "state": "current",
        "authorization_source": "policy" if author.policy else "user",
        "coterie.author": _line("author", member if ":" in member else f"agent/{member}", 128),
        "coterie.task": author.task and _line("task", author.task, 128),
        "coterie.tainted": author.tainted and "true",
    }
    if len(headers["keywords"]) > 12:
        raise Invalid("A record has at most 12 keywords. Drop some.")
    if descriptor["key"] == "required":
        headers["key"] = names.key(draft.key or (old and old.key) or names.hyphenated(title)[:80])
    elif kind == "term":
        headers |= {"term": title, "key": names.key(title)}
        if "/" in title:
            raise Invalid("A term cannot hold a slash. Use a space or a hyphen.")
    elif kind == "assumption":
        headers["assumption_status"] = "unverified"
    elif kind == "archive":
        headers["content_digest"] = digest(sections[0][1])

    sources = [_source("supersedes", old.id)] if old else []
    if author.policy:
        sources.append(_source("authorization", "policy", author.policy))
    elif author.said:
        sources.append(_source("authorization", author.said))
    prefix = f"{created[:10]}-" if descriptor["filename"] == "dated" else ""
    taken = (peer.name.removeprefix("retired/") for peer in peers)
    record = Record(
        kind=kind,
        name=names.filename(title, prefix, taken),
        headers={key: value for key, value in headers.items() if value},
        sections=sections,
        sources=tuple(sources),
    )
    _check_slot(record, (peer for peer in peers if peer.current and peer is not old))
    return record


def retired(
    record: Record, reason: str, note: str, now: float, peers: Sequence[Record], by: str = ""
) -> Record:
    """The record as history. `by` is its successor's id."""
    headers = {"state": "history", "retired_at": _stamp(now, record), "lifecycle_reason": reason}
    note = _line("note", _clip(note, 500), 500)
    added = [_source("superseded-by", by)] if by else []
    if record.kind == "assumption" and not by:
        headers["assumption_status"] = reason
        added.append(_source("evidence", note))
    sources = (*record.sources, *added, _source("retirement-note", note))
    if len(sources) > MAX_SOURCES:
        raise Conflict(f"{record.path} has no room for more sources. Remove a few from it.")
    name = record.name
    past = [peer.name.removeprefix("retired/") for peer in peers if not peer.current]
    if names.fold(name) in map(names.fold, past):
        name = names.filename(name.removesuffix(".md"), "", past)
    return structs.replace(
        record, name=f"retired/{name}", headers={**record.headers, **headers}, sources=sources
    )


def digest(text: str) -> str:
    return "sha256:" + hashlib.sha256(text.encode()).hexdigest()


def _sections(kind: str, text: str) -> Sections:
    limit = ARCHIVE_BYTES if kind == "archive" else BODY_BYTES
    _check_size(text, limit)
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    order = [section["name"] for section in KINDS[kind]["sections"]]
    parts: dict[str, list[str]] = {name: [] for name in order}
    if len(order) == 1:
        parts[order[0]].append(text)
    else:
        current = order[0]
        for heading, body in split_sections(text.split("\n"), None):
            if name := section_name(kind, heading):
                current = name
            elif heading:
                parts[current].append(f"## {heading}")
            parts[current].append(body)
    joined = {name: "\n\n".join(filter(None, pieces)) for name, pieces in parts.items()}
    if _clip(joined[order[0]], 20) in _PLACEHOLDERS:
        raise Invalid(f"The {kind} says nothing. Start its text with the {order[0].lower()}.")
    _check_size("".join(joined.values()), limit)
    return tuple((name, body) for name, body in joined.items() if body)


def _check_size(text: str, limit: int) -> None:
    if len(text.encode()) > limit:
        raise Invalid(f"The text is over {limit // 1024} KiB. Shorten it, or split the record.")


def _check_slot(record: Record, others: Iterable[Record]) -> None:
    slot = KINDS[record.kind]["slot"]
    for other in others if slot != "none" else ():
        vocabulary = (*other.values("aliases"), *other.values("deprecated_terms"))
        same_key = record.key in (other.key, *map(names.hyphenated, vocabulary))
        nested = slot != "exact-scope-key" and names.overlap(record.scope, other.scope)
        if same_key and (nested or record.scope == other.scope):
            # The other's title is left out: it may be tainted, and an error carries no mark.
            raise Conflict(
                f"The {record.kind} {other.id} already covers '{record.key}' in this scope. "
                "Supersede it, or choose another key."
            )


def _stamp(now: float, after: Record | None) -> str:
    """Never before `after` was made, even if the clock went back."""
    moment = datetime.fromtimestamp(now, UTC)
    return max(moment, after.created_at if after else moment).isoformat(timespec="seconds")


def _collapse(text: str) -> str:
    return " ".join(text.replace("\ufeff", " ").split())


def _clip(text: str, limit: int) -> str:
    return shortened(_collapse(text), limit)


def _line(field: str, text: str, limit: int) -> str:
    line = _collapse(text)
    if line in _PLACEHOLDERS or len(line) > limit:
        raise Invalid(f"The {field} must say something, in at most {limit} characters.")
    return line


def _source(relation: str, ref: str, note: str = "") -> str:
    ref, note = (_clip(part, 500).replace("\\", "\\\\") for part in (ref, note))
    ref = ref.replace("—", "\\—")
    return f"- {relation}: {ref}" + (f" — {note}" if note else "")
