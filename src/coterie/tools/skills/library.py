"""Finding the skills that a seat can see."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from coterie.domain import front_matter
from coterie.domain.errors import CoterieError
from coterie.domain.tools import Seat
from coterie.tools.guidance import read_guidance
from coterie.tools.places import places_of, real

MAX_FILE_BYTES = 200_000
_REMEMBERED = 20_000
_HEAD_BYTES, _MAX_NAME, _MAX_DESCRIPTION, _MAX_PER_SHELF = 16_000, 64, 1024, 5_000
# These end a description that runs over several lines.
_KEYS = ("name", "license", "compatibility", "metadata", "allowedtools", "disablemodelinvocation")

Allowed = Callable[[Path], bool]  # May this resolved path be read?


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    file: Path
    allowed: Allowed
    listed: bool = True

    def instructions(self) -> str:
        return _parse(read_guidance(self.file, self.allowed, MAX_FILE_BYTES))[1]

    def read(self, name: str) -> str:
        folder = real(self.file.parent)
        return read_guidance(
            folder / name,
            lambda target: target.is_relative_to(folder) and self.allowed(target),
            MAX_FILE_BYTES,
        )


def has_skills(seat: Seat) -> bool:
    return next(_skill_files(seat), None) is not None


class Library:
    """Remembers what each file said, because every new session lists all skills."""

    def __init__(self) -> None:
        self._known: dict[tuple[Path, int, int, int], Skill] = {}

    def find(self, seat: Seat) -> dict[str, Skill]:
        """By name, case folded. The owner's come first, so a repository cannot replace one."""
        if len(self._known) > _REMEMBERED:
            self._known = {}
        skills: dict[str, Skill] = {}
        for file, allowed in _skill_files(seat):
            try:
                skill = self._recall(file, allowed)
            except (CoterieError, OSError) as error:
                name = _line(file.parent.name, _MAX_NAME)
                skill = Skill(
                    name, _line(f"Cannot be read: {error}", _MAX_DESCRIPTION), file, allowed
                )
            skills.setdefault(skill.name.casefold(), skill)
        return skills

    def _recall(self, file: Path, allowed: Allowed) -> Skill:
        status = file.stat()
        key = (file, status.st_ino, status.st_ctime_ns, status.st_size)
        if known := self._known.get(key):
            return replace(known, allowed=allowed)
        skill = self._known[key] = _describe(file, allowed)
        return skill


def _skill_files(seat: Seat) -> Iterator[tuple[Path, Allowed]]:
    # Strings, not paths: this runs on every turn, and usually finds nothing.
    home, workspace = seat.home.root, seat.workspace
    for shelf, owners in (
        (f"{home}/agents/{seat.agent.name}/skills", True),
        (f"{home}/skills", True),
        (f"{workspace}/.claude/skills", False),
        (f"{workspace}/.agents/skills", False),
    ):
        names = _names(shelf)[:_MAX_PER_SHELF]
        if names and not owners and not _workspaces(seat, real(shelf)):
            continue
        for name in names:
            folder = f"{shelf}/{name}"
            if file := next((n for n in _names(folder) if n.lower() == "skill.md"), None):
                allowed = partial(_owners, seat, folder) if owners else partial(_workspaces, seat)
                if owners or not os.path.islink(folder) or allowed(real(folder)):
                    yield Path(folder, file), allowed


def _names(folder: str) -> list[str]:
    if not os.access(folder, os.F_OK):  # Several times faster than a listing that fails.
        return []
    try:
        return sorted(name for name in os.listdir(folder) if not name.startswith("."))
    except OSError:
        return []


def _owners(seat: Seat, folder: str, target: Path) -> bool:
    return target.is_relative_to(real(folder)) and not places_of(seat).hidden(target)


def _workspaces(seat: Seat, target: Path) -> bool:
    places = places_of(seat)
    return places.inside(target) and not places.hidden(target)


def _describe(file: Path, allowed: Allowed) -> Skill:
    fields, body = _parse(read_guidance(file, allowed, _HEAD_BYTES))
    first_line = body.partition("\n")[0].lstrip("# ")
    return Skill(
        _line(fields.get("name") or file.parent.name, _MAX_NAME),
        _line(fields.get("description") or first_line, _MAX_DESCRIPTION),
        file,
        allowed,
        listed=fields.get("disablemodelinvocation", "").lower() not in ("true", "yes"),
    )


def _parse(text: str) -> tuple[dict[str, str], str]:
    fields, body = front_matter.split(text, _KEYS) or ([], text.strip())
    named = {front_matter.normal(field.key): field for field in fields}
    return {key: field.text(prose=key == "description") for key, field in named.items()}, body


def _line(value: str | None, limit: int) -> str:
    return " ".join((value or "").split())[:limit].encode(errors="replace").decode()
