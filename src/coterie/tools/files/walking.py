"""The files under a folder that git would not ignore."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pathspec import GitIgnoreSpec

from coterie.tools.repository import find_repository, small_text

# The rules of each .gitignore, deepest first, with the length of its folder's path.
_Rules = tuple[tuple[int, GitIgnoreSpec], ...]


def walk(
    root: Path, stop: Path, visible: Callable[[str], bool], depth: int | None = None
) -> Iterator[os.DirEntry[str]]:
    """Files, symlinks and folders, in order. No symlink is followed.

    `root` is searched even if it is ignored itself, since it was asked for by name.
    """
    pending = [(str(root), _inherited(root, stop), 1)]
    while pending:
        folder, rules, level = pending.pop()
        try:
            with os.scandir(folder) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError:
            continue
        if any(entry.name == ".gitignore" for entry in entries):
            rules = _added(rules, folder, Path(folder, ".gitignore"))
        below = []
        for entry in entries:
            is_folder = entry.is_dir(follow_symlinks=False)
            if entry.name == ".git" or _ignored(rules, entry.path + "/" * is_folder):
                continue
            if visible(entry.path):
                yield entry
                if is_folder and level != depth:
                    below.append((entry.path, rules, level + 1))
        pending += reversed(below)


def _inherited(root: Path, stop: Path) -> _Rules:
    repository = find_repository(root, stop)
    if not repository:
        return ()
    rules = _added((), str(repository.top), repository.common / "info/exclude")
    for folder in reversed(root.parents):
        if folder.is_relative_to(repository.top):
            rules = _added(rules, str(folder), folder / ".gitignore")
    return () if root != repository.top and _ignored(rules, f"{root}/") else rules


def _added(rules: _Rules, folder: str, file: Path) -> _Rules:
    patterns: list[Any] = []
    for line in [] if file.is_symlink() else small_text(file).splitlines():
        # Git passes over a line that it cannot read.
        with suppress(Exception):
            patterns += GitIgnoreSpec.from_lines([line], backend="simple").patterns
    if not any(pattern.include is not None for pattern in patterns):
        return rules
    return ((len(folder.rstrip("/")) + 1, GitIgnoreSpec(patterns)), *rules)


def _ignored(rules: _Rules, path: str) -> bool:
    for start, spec in rules:
        name = os.fsencode(path[start:]).decode(errors="replace")
        if (verdict := spec.check_file(name).include) is not None:
            return verdict
    return False
