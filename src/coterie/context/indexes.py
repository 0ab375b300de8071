"""The registry and the indexes. Whyve lists only what they name."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from coterie.context.disk import Disk
from coterie.context.drafts import digest
from coterie.context.kinds import AREA_SCHEMA, KINDS, PROTOCOL, ROOT_SCHEMA
from coterie.context.records import Record, render_header
from coterie.domain.errors import Conflict
from coterie.domain.nesting import decode_json

ROOT = "context/context.index.md"
REGISTRY = ".whyve/owners/registry.json"


class _Registry(msgspec.Struct):
    areas: dict[str, dict[str, Any]] = {}


class _Projections(msgspec.Struct):
    keys: list[str] = []


def read_only(disk: Disk) -> str | None:
    """Why this vault must not be written, if so."""
    root = disk.read(ROOT)
    if root and "context-root-index/v1" in root:
        return "It is in Whyve's older format. Migrate it with Whyve to write to it."
    if root is not None and ROOT_SCHEMA not in root:
        return f"{ROOT} is not a Whyve index of a known version. Move it away to write here."
    for kind, area in _decode(disk, REGISTRY, _Registry).areas.items():
        if kind not in KINDS or area != _area(kind):
            return f"Its registry describes '{kind}' differently. Run `whyve refresh --fix`."
    return None


def register(disk: Disk, wanted: Iterable[str]) -> None:
    """Add whatever is missing for these kinds. The root comes last, as it marks a whole vault."""
    registered = _decode(disk, REGISTRY, _Registry).areas.keys()
    kinds = sorted({*wanted, *registered})
    for kind in kinds:
        if f"{kind}.index.md" not in disk.names(f"context/{kind}"):
            disk.write(area_path(kind), _empty_area(kind))
    if kinds != sorted(registered):
        areas = {kind: _area(kind) for kind in kinds}
        registry = {"schema": "whyve-owner-registry/v1", "protocol": PROTOCOL, "areas": areas}
        disk.write(REGISTRY, json.dumps(registry, ensure_ascii=False, indent=1) + "\n")
    summary = "Catalog of shared project context areas"
    header = render_header({"schema": ROOT_SCHEMA, "protocol": PROTOCOL, "summary": summary})
    rows = [f"- [{k.title()}]({k}/{k}.index.md) · {k} · {KINDS[k]['summary']}" for k in kinds]
    before = disk.read(ROOT)
    root = _fill(
        ROOT, before or f"{header}\n# Context\n\n## Areas\n{_block('areas')}", "areas", rows
    )
    if root != before:
        disk.write(ROOT, root)


def area_path(kind: str) -> str:
    return f"context/{kind}/{kind}.index.md"


def area_index(disk: Disk, kind: str, records: Iterable[Record]) -> str:
    """The kind's index for these records. Text around the generated blocks is kept."""
    path = area_path(kind)
    text = disk.read(path) or _empty_area(kind)
    projected = sorted(_decode(disk, ".whyve/index-projections.json", _Projections).keys)
    ordered = sorted(records, key=lambda record: (record.header("created_at"), record.id))
    for state, current in (("current", True), ("history", False)):
        rows = [_row(record, state, projected) for record in ordered if record.current is current]
        text = _fill(path, text, state, rows)
    return text


def _decode(disk: Disk, path: str, shape: type[Any]) -> Any:
    try:
        return decode_json(disk.read(path) or "{}", shape)
    except msgspec.DecodeError as error:
        raise Conflict(f"{disk.where(path)}: {error}. Mend it, or delete it.") from None


def _area(kind: str) -> dict[str, Any]:
    descriptor = KINDS[kind]
    return {
        "schema": descriptor["schema"],
        "descriptor_digest": digest(msgspec.json.encode(descriptor, order="sorted").decode()),
        "descriptor": descriptor,
    }


def _empty_area(kind: str) -> str:
    about = {name: KINDS[kind][name] for name in ("authority", "summary")}
    return (
        render_header({"schema": AREA_SCHEMA, "area": kind, **about})
        + f"\n# {kind.title()}\n\n## Current\n{_block('current')}\n## History\n{_block('history')}"
    )


def _block(name: str) -> str:
    return f"<!-- BEGIN CONTEXT GENERATED:{name} -->\n<!-- END CONTEXT GENERATED:{name} -->\n"


def _fill(path: str, text: str, name: str, rows: Sequence[str]) -> str:
    begin, end = _block(name).splitlines()
    lines = text.split("\n")
    try:
        start = lines.index(begin) + 1
        lines[start : lines.index(end, start)] = rows
    except ValueError:
        raise Conflict(f"{path} lacks its '{name}' block. Move it away to rebuild it.") from None
    return "\n".join(lines)


def _escape(text: str, special: str) -> str:
    for character in "\\" + special:
        text = text.replace(character, "\\" + character)
    # A title may quote a block's marker, but a row must never look like one.
    return text.replace(" CONTEXT GENERATED:", " CONTEXT GENERATED\\:")


def _row(record: Record, state: str, projected: Sequence[str]) -> str:
    fields = {
        "id": [record.id],
        "kind": [record.kind],
        "state": [state],
        "scope": [record.scope],
        "key": [record.key],
        "created": record.values("created_at"),
        "updated": record.values("updated_at"),
        "keywords": record.values("keywords"),
    } | {f"header.{key}": record.values(key) for key in projected if key in record.headers}
    tail = "; ".join(
        f"{name}={','.join(_escape(value, '·;=,') for value in values)}"
        for name, values in fields.items()
    )
    link = re.sub(r"[% ()]", lambda match: f"%{ord(match[0]):02X}", record.name)
    return f"- [{_escape(record.title, '[]')}]({link}) · {_escape(record.summary, '·')} · {tail}"
