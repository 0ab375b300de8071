"""Repositories that a command may make or remove, and which of their files could run programs."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from coterie.tools.repository import SMALL_TEXT, small_text

LEVELS = 2
MAX_ENTRIES = 500  # A larger folder is not searched.
CONFIGS = ("config", "config.worktree")

_SECTION = re.compile(r'\[(\w+)(?: "[^"\\]*")?\]')
_SETTING = re.compile(r"(\w+) = [^\\]*")
_HARMLESS = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode"
    r"|symlinks|autocrlf|sparsecheckout(cone)?)|user\.(name|email)|init\.defaultbranch"
    r"|extensions\.(objectformat|refstorage|partialclone|worktreeconfig)|index\.sparse"
    r"|remote\.(url|fetch|tagopt|promisor|partialclonefilter)|branch\.(remote|merge)"
    r"|submodule\.(active|url)|lfs\.repositoryformatversion",
    re.IGNORECASE,
)


def git_folders(folder: Path | str, levels: int = LEVELS) -> Iterator[Path]:
    """The `.git` folders of the repositories below this one. No symlink is followed."""
    children = []
    with suppress(OSError), os.scandir(folder) as listing:
        if len(entries := list(islice(listing, MAX_ENTRIES + 1))) <= MAX_ENTRIES:
            children = [
                entry.path
                for entry in entries
                if entry.is_dir(follow_symlinks=False)
                and not entry.name.startswith((".", "node_modules", "__pycache__"))
            ]
    for child in children:
        git = f"{child}/.git"
        if os.access(git, os.F_OK) and os.path.isdir(git) and not os.path.islink(git):
            yield Path(git)
        if levels > 1:
            yield from git_folders(child, levels - 1)


def suspects(git: Path) -> list[Path]:
    """What in this `.git` folder could make git run a program. A plain repository has nothing."""
    found = [git / "commondir"] if os.path.lexists(git / "commondir") else []
    hooks = git / "hooks"
    if os.path.islink(hooks) or _has_hooks(hooks):
        found.append(hooks)
    for config in filter(os.path.lexists, (git / name for name in CONFIGS)):
        text = small_text(config)
        if config.is_symlink() or not 0 < len(text) < SMALL_TEXT or harmless_part(text) != text:
            found.append(config)
    return found


def harmless_part(config: str) -> str:
    section, kept = "", []
    for line in config.removesuffix("\n").split("\n"):
        if header := _SECTION.fullmatch(line.strip()):
            section = header[1]
            kept.append(f"{line}\n")
        elif (key := _SETTING.fullmatch(line.strip())) and _HARMLESS.fullmatch(
            f"{section}.{key[1]}"
        ):
            kept.append(f"{line}\n")
    return "".join(kept)


def _has_hooks(hooks: Path) -> bool:
    try:
        return any(not name.endswith(".sample") for name in os.listdir(hooks))
    except OSError:
        return os.path.lexists(hooks)
