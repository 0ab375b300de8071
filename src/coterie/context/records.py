"""One record, and its Markdown file."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

import msgspec

from coterie.context.kinds import COMMON_HEADERS, KINDS, SOURCES, section_name
from coterie.domain.errors import Invalid
from coterie.domain.nesting import decode_json

Sections = tuple[tuple[str, str], ...]

_FENCE = re.compile(r"\s*(```|~~~)")
# JavaScript and Python disagree on whether these are spaces or line ends.
_DISPUTED = re.compile("[\x1c-\x1f\x85\ufeff\u2028\u2029]")
_TEXTS = ("id", "title", "summary", "scope", "created_at")


class Record(msgspec.Struct, frozen=True, kw_only=True):
    kind: str
    name: str  # Its path inside the kind's folder.
    headers: Mapping[str, Any]
    sections: Sections  # Each heading with its text.
    sources: tuple[str, ...] = ()  # Lines, as they are stored.

    @property
    def path(self) -> str:
        return f"context/{self.kind}/{self.name}"

    @property
    def current(self) -> bool:
        return not self.name.startswith("retired/")

    @property
    def id(self) -> str:
        return self.header("id")

    @property
    def title(self) -> str:
        return self.header("title")

    @property
    def summary(self) -> str:
        return self.header("summary")

    @property
    def scope(self) -> str:
        return self.header("scope")

    @property
    def key(self) -> str:
        return self.header("key")

    @property
    def created_at(self) -> datetime:
        return datetime.fromisoformat(self.header("created_at"))

    @property
    def author(self) -> str:
        """An agent's name or a person's member id. Empty when the writer left none."""
        named = self.header("coterie.author") or self.header("howse.author")
        return named.removeprefix("agent/")

    @property
    def tainted(self) -> bool:
        return self.header("coterie.tainted") == "true"

    @property
    def successor(self) -> str | None:
        links = (line for line in self.sources if line.startswith("- superseded-by: "))
        return next((line.split()[2] for line in links), None)

    @property
    def body(self) -> str:
        return "\n\n".join(f"## {heading}\n\n{text}" for heading, text in self.sections)

    def header(self, name: str) -> str:
        return ",".join(self.values(name))

    def values(self, name: str) -> list[str]:
        value = self.headers.get(name, [])
        return list(map(str, value)) if isinstance(value, list) else [str(value)]


def parse(kind: str, name: str, text: str) -> Record:
    headers, lines = split_header(text)
    if str(headers.get("schema")).endswith("/v1"):
        headers, sources = _from_older(kind, headers)
    else:
        sources = []
    if wrong := [key for key in _TEXTS if not isinstance(headers.get(key), str)]:
        raise Invalid(f"its header needs a text for {', '.join(wrong)}")
    try:
        if not datetime.fromisoformat(headers["created_at"]).tzinfo:
            raise ValueError
    except ValueError:
        raise Invalid("created_at is not a time such as 2026-09-26T06:05:03+00:00") from None
    sections = []
    for heading, body in split_sections(lines, headers.get("section_delimiter")):
        if heading in SOURCES:
            sources += [line.strip() for line in body.split("\n") if line.strip()]
        elif heading:
            sections.append((heading, body))
        elif body:
            raise Invalid("it has text outside any `## ` section")
    first = KINDS[kind]["sections"][0]["name"]
    if not any(body and section_name(kind, heading) == first for heading, body in sections):
        raise Invalid(f"it has no text under `## {first}`")
    return Record(
        kind=kind, name=name, headers=headers, sections=tuple(sections), sources=tuple(sources)
    )


def split_header(text: str) -> tuple[dict[str, Any], list[str]]:
    lines = text.lstrip().split("\n")
    rules = (number for number, line in enumerate(lines) if line.rstrip() == "---")
    if next(rules, None) != 0 or (end := next(rules, None)) is None:
        raise Invalid("it does not start with a header between two `---` lines")
    headers: dict[str, Any] = {}
    for line in filter(str.strip, lines[1:end]):
        key, _, value = line.partition(":")
        if (key := key.strip().lower()) in headers:
            raise Invalid(f"its header has `{key}` twice")
        try:
            headers[key] = decode_json(value, object)
        except msgspec.DecodeError:
            raise Invalid(
                f"its header `{key[:40]}` must be one JSON value, such as a text in double quotes"
            ) from None
    return headers, lines[end + 1 :]


def split_sections(lines: Sequence[str], delimiter: str | None) -> Iterator[tuple[str, str]]:
    """Each heading with its text. The text before the first has an empty heading."""
    heading, fence, framed = "", None, False
    body: list[str] = []
    exact: list[str] | None = None

    def text() -> str:
        loose = "\n".join(body).strip()
        return loose if exact is None else "\n".join([*exact, loose] if loose else exact)

    for line in lines:
        if framed and exact is not None:
            if framed := line.rstrip() != f"<!-- {delimiter} end -->":
                exact.append(line)
        elif delimiter and exact is None and line.rstrip() == f"<!-- {delimiter} begin -->":
            framed, exact = True, []
        elif not fence and line.startswith("## ") and line[3:]:
            yield heading, text()
            heading, body, exact = line[3:].strip(), [], None
        else:
            body.append(line)
            if (mark := _FENCE.match(line)) and fence in (None, mark[1]):
                fence = None if fence else mark[1]
    if framed:
        raise Invalid(f"its section `{heading}` lacks the end marker")
    yield heading, text()


def render(record: Record) -> str:
    headers = {key: value for key, value in record.headers.items() if key != "section_delimiter"}
    sections = record.sections
    if not _survives_plain(sections):
        options = (f"whyve-section-{number}" for number in itertools.count(1))
        used = set(re.findall(r"whyve-section-\d+", record.body))
        mark = headers["section_delimiter"] = next(name for name in options if name not in used)
        sections = tuple(
            (heading, f"<!-- {mark} begin -->\n{text}\n<!-- {mark} end -->")
            for heading, text in sections
        )
    if record.sources:
        sections += (("Sources", "\n".join(record.sources)),)
    order = [*COMMON_HEADERS, *(header["key"] for header in KINDS[record.kind]["headers"])]
    keys = [key for key in order if key in headers] + sorted(headers.keys() - set(order))
    return render_header({key: headers[key] for key in keys}) + _join(sections)


def render_header(headers: Mapping[str, Any]) -> str:
    lines = (f"{key}: {msgspec.json.encode(value).decode()}\n" for key, value in headers.items())
    return f"---\n{''.join(lines)}---\n"


def _join(sections: Sections) -> str:
    return "".join(f"\n## {heading}\n\n{text}\n" for heading, text in sections)


def _survives_plain(sections: Sections) -> bool:
    followed = (*sections, ("Sources", ""))
    text = _join(followed)
    read = tuple(split_sections(text.split("\n"), None))[1:]
    return read == followed and not _DISPUTED.search(text)


def _from_older(kind: str, old: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    renamed = {
        f"{kind}_key": "key",
        "search_terms": "keywords",
        "retired_reason": "lifecycle_reason",
    }
    headers = {"scope": "global"} | {renamed.get(key, key): value for key, value in old.items()}
    refs = old.get("source_refs")
    for ref in map(str, refs if isinstance(refs, list) else ()):
        if ref.startswith("howse:by:"):
            headers["howse.author"] = ref.removeprefix("howse:by:")
    successor = old.get("superseded_by")
    return headers, [f"- superseded-by: {successor}"] if successor else []
