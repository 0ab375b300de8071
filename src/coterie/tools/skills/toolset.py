"""Toolset `skills`: names and descriptions in the prompt, the rest on demand."""

import asyncio
import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from coterie.domain.errors import CoterieError
from coterie.domain.listings import best_matches, fitting_lines
from coterie.domain.names import suggest
from coterie.domain.tools import Call, Risk, Seat, Tool, ToolError, Toolset
from coterie.tools.allowlist import permits
from coterie.tools.define import bind_all, tool
from coterie.tools.skills.library import Library, Skill, has_skills

LISTING_BYTES = 4_000
_DESCRIPTION_LENGTHS = (1024, 400, 200, 100)
_MATCHES, _FILES = 10, 50


class SkillTools(Toolset):
    def __init__(self) -> None:
        self._library = Library()
        self._tools = bind_all(self)

    async def tools(self, seat: Seat) -> Sequence[Tool]:
        return self._tools if has_skills(seat) else ()

    async def briefing(self, seat: Seat) -> str:
        subagent = seat.task.spec.subagent
        preloaded = subagent.skills if subagent else ()
        if not preloaded and not has_skills(seat):
            return ""
        return await asyncio.to_thread(_briefing, self._library, seat, preloaded)

    @tool(Risk.READ)
    async def skill(self, call: Call, name: str, file: str | None = None) -> str:
        """Load a skill, or one of its files. Any other name searches skills."""
        if "\0" in (file or ""):
            raise ToolError("A file's name cannot hold a NUL character.")
        return await asyncio.to_thread(_load, self._library, call.seat, name, file)


def _briefing(library: Library, seat: Seat, preloaded: Sequence[str]) -> str:
    skills = library.find(seat)
    wanted = dict.fromkeys(name.casefold() for name in preloaded)
    parts = []
    if permits(seat.task.spec.subagent, "skill"):
        parts.append(_listing([s for key, s in skills.items() if s.listed and key not in wanted]))
    for name in wanted:
        try:
            parts.append(_whole(_named(skills, name)))
        except CoterieError as error:
            parts.append(f"Skill {name} was meant to be loaded here, but is missing: {error}")
    return "\n\n".join(filter(None, parts))


def _listing(skills: Sequence[Skill]) -> str:
    shown = fitting_lines(
        lambda length: (f"- {skill.name}: {skill.description[:length]}" for skill in skills),
        _DESCRIPTION_LENGTHS,
        len(skills),
        LISTING_BYTES,
    )
    if unlisted := len(skills) - len(shown):
        shown.append(f"{unlisted} more: search with `skill`.")
    heading = "Skills. When one fits the work, load it first with `skill`:"
    return "\n".join((heading, *shown)) if shown else ""


def _load(library: Library, seat: Seat, name: str, file: str | None) -> str:
    subagent = seat.task.spec.subagent
    preloaded = {each.casefold() for each in subagent.skills} if subagent else ()
    skills = {key: s for key, s in library.find(seat).items() if s.listed or key in preloaded}
    if not file and name.strip().casefold() not in skills:
        descriptions = {skill.name: skill.description for skill in skills.values()}
        if found := best_matches(name, descriptions, _MATCHES):
            lines = (f"- {match}: {descriptions[match]}" for match in found)
            return "\n".join(("Matching skills; load one by its name:", *lines))
    skill = _named(skills, name)
    return skill.read(file) if file else _whole(skill)


def _named(skills: Mapping[str, Skill], name: str) -> Skill:
    if skill := skills.get(name.strip().casefold()):
        return skill
    raise ToolError(f"There is no skill {name!r}. {suggest(name, skills)}")


def _whole(skill: Skill) -> str:
    text = f"Skill {skill.name}, in {skill.file.parent}\n\n{skill.instructions()}"
    files = list(islice(_files(skill), _FILES + 1))
    if files[_FILES:]:
        files[_FILES] = "..."
    return f"{text}\n\nIts files: {', '.join(files)}" if files else text


def _files(skill: Skill) -> Iterator[str]:
    for folder, inner, names in os.walk(skill.file.parent):
        inner[:] = sorted(
            name for name in inner if not name.startswith((".", "__", "node_modules"))
        )
        for name in sorted(names):
            path = os.path.relpath(os.path.join(folder, name), skill.file.parent)
            if not name.startswith(".") and path != skill.file.name:
                yield path.encode(errors="replace").decode()
