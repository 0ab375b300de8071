"""The kinds of record. Whyve compares a digest of each descriptor, so every value is fixed."""

from typing import Any

from coterie.domain.errors import Invalid
from coterie.domain.names import suggest

Descriptor = dict[str, Any]

PROTOCOL = "context-common/v3"
ROOT_SCHEMA = "context-root-index/v2"
AREA_SCHEMA = "context-area-index/v2"
ALWAYS_ON = ("archive", "observation", "snapshot")
SOURCES = ("Sources", "출처")
COMMON_HEADERS = (
    "title", "summary", "kind", "scope", "key", "keywords", "tags", "created_at", "updated_at",
    "quality_flags", "id", "schema", "state", "authorization_source", "retired_at",
    "lifecycle_reason", "section_delimiter",
)  # fmt: skip
BODY_BYTES = 256 * 1024
ARCHIVE_BYTES = 512 * 1024
MAX_SOURCES = 100


def _text(name: str, alias: str, field: str = "", flag: str | None = None) -> Descriptor:
    field = field or name.lower().replace(" ", "_")
    return {
        "name": name,
        "alias": alias,
        "field": field,
        "required": False,
        "list": False,
        "flag": flag,
    }


def _list(name: str, alias: str, field: str = "", flag: str | None = None) -> Descriptor:
    return _text(name, alias, field, flag) | {"list": True}


def _header(key: str, type: str, level: str, rule: str, **bounds: Any) -> Descriptor:
    return {"key": key, "type": type, **bounds, "class": level, "rule": rule}


def _kind(
    name: str,
    authority: str,
    summary: str,
    sections: list[Descriptor],
    *headers: Descriptor,
    key: str = "none",
    slot: str = "none",
    update: str = "supplement",
    filename: str = "dated",
    retire: tuple[str, ...] = (),
) -> tuple[str, Descriptor]:
    return name, {
        "schema": f"context-{name}/v2",
        "authority": authority,
        "key": key,
        "slot": slot,
        "update": update,
        "filename": filename,
        "retire": ["superseded", *retire],
        "summary": summary,
        "headers": list(headers),
        "sections": [sections[0] | {"required": True}, *sections[1:]],
    }


_NAMES = {"max_items": 12, "max_item_chars": 120}
KINDS = dict([
    _kind(
        "archive", "evidence", "Immutable source material adopted as evidence.",
        [_text("Content", "원문")],
        _header("original_format", "string", "S",
                "Media type or format label of the original.", max=80),
        _header("content_digest", "digest", "D", "SHA-256 of the exact Content bytes."),
        update="metadata",
    ),
    _kind(
        "assumption", "provisional",
        "Working assumptions with confirmation and refutation conditions.",
        [
            _text("Assumption", "가정"),
            _list("Basis", "근거", flag="evidence_missing"),
            _list("Confirmation conditions", "확정 조건", "confirm_conditions"),
            _list("Refutation conditions", "반증 조건", "refute_conditions"),
        ],
        _header("assumption_status", "enum", "D", "unverified while current.",
                values=["unverified", "confirmed", "refuted"]),
        retire=("confirmed", "refuted"),
    ),
    _kind(
        "decision", "authoritative",
        "Decisions, rationale, rejected alternatives and current validity.",
        [
            _text("Decision", "결정"),
            _text("Rationale", "취지", flag="rationale_missing"),
            _list("Rejected alternatives", "반려대안", flag="alternatives_missing"),
            _list("Evidence and constraints", "근거와 제약", "constraints", "evidence_missing"),
            _list("Trade-offs", "트레이드오프", "tradeoffs"),
            _list("Revisit conditions", "재평가 조건", "revisit_when"),
        ],
        _header("revisit_on", "date", "S", "Date to reassess."),
        key="required", slot="decision-overlap", retire=("withdrawn",),
    ),
    _kind(
        "document", "authoritative", "Project-scoped living documents with stable slots.",
        [_text("Content", "내용")],
        key="required", slot="exact-scope-key", update="content", filename="plain",
    ),
    _kind(
        "intent", "authoritative", "Desired project directions that can guide later decisions.",
        [
            _text("Intent", "의도"),
            _list("Success criteria", "성공 기준", flag="success_criteria_missing"),
            _list("Constraints", "제약"),
            _list("Revisit conditions", "재검토 조건"),
        ],
        key="required", slot="exact-scope-key",
    ),
    _kind(
        "observation", "evidence", "Non-authoritative findings and evidence.",
        [
            _text("Observation", "관찰"),
            _list("Evidence", "근거", flag="evidence_missing"),
            _text("Impact", "영향"),
            _text("Current handling", "현재 처리"),
            _list("Follow-up conditions", "후속 조건", "followup_conditions"),
        ],
        _header("verified_at", "timestamp", "S", "Last verification time."),
        _header("kind_hint", "enum", "S",
                "A decision-like fallback that may later be imported as a decision.",
                values=["decision"]),
        retire=("invalidated",),
    ),
    _kind(
        "snapshot", "staging", "Session handoff staging.",
        [
            _text("Current context", "현재 맥락"),
            _list("Open items", "열린 항목"),
            _list("Next steps", "다음 단계"),
            _list("Decided", "정해진 것"),
            _list("References", "참조"),
            _list("Capture candidates", "capture 후보"),
        ],
        _header("anchors", "id_list", "S", "Records this memo is anchored to.", max=12),
        update="content",
    ),
    _kind(
        "term", "definitional", "Project-specific terms and their definitions.",
        [_text("Definition", "정의")],
        _header("term", "string", "H", "The term; the key is derived from it.", max=120),
        _header("aliases", "string_list", "S", "Other names for the same term.", **_NAMES),
        _header("deprecated_terms", "string_list", "S", "Names that must not be used.", **_NAMES),
        _header("project_signal", "enum", "S", "Missing value adds project_signal_missing.",
                values=["project-specific", "project-special-meaning"]),
        key="derived", slot="term-overlap", filename="plain", retire=("deprecated",),
    ),
])  # fmt: skip


def known(kind: str) -> str:
    name = kind.strip().lower()
    if name not in KINDS:
        raise Invalid(f"'{kind}' is not a kind of record. {suggest(kind, KINDS)}")
    return name


def section_name(kind: str, heading: str) -> str | None:
    """The English name of one of the kind's own sections, from either of its headings."""
    for section in KINDS[kind]["sections"]:
        if heading.strip().casefold() in (section["name"].casefold(), section["alias"]):
            return str(section["name"])
    return None
