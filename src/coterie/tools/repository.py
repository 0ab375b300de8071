"""Where a folder's git repository keeps its data, and which of its files make git run programs."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

SMALL_TEXT = 1 << 20
_SETTING = re.compile(r'^\s*(?:\[([\w.]+)[^\]]*\])?\s*(?:([\w-]+)\s*=\s*"?([^"#;\n]*))?', re.M)


@dataclass(frozen=True)
class Repository:
    top: Path  # The root of the working tree.
    own: Path  # This working tree's HEAD and index.
    common: Path  # Objects, refs, config and hooks, which worktrees share.

    def controls(self) -> Iterator[Path]:
        """The config files and hook folders, whether or not they exist."""
        for folder in (self.common, *_submodules(self.common / "modules")):
            yield folder / "config"
            yield folder / "hooks"
        for config in (self.common / "config", Path.home() / ".gitconfig"):
            for name, value in settings(config):
                if name == "core.hookspath":
                    yield Path(os.path.normpath(self.top / os.path.expanduser(value)))
                elif name in ("include.path", "includeif.path"):
                    yield Path(os.path.normpath(config.parent / os.path.expanduser(value)))


def find_repository(folder: Path, stop: Path | None = None) -> Repository | None:
    """The repository that holds `folder`, looking no higher than just below `stop`."""
    for top in (folder, *folder.parents):
        if top == stop:
            break
        marker = top / ".git"
        if os.path.islink(marker):
            break
        if os.path.isfile(marker / "HEAD"):
            return Repository(top, marker, marker)
        if os.path.isfile(marker):
            return _linked(top)
    return None


def settings(config: Path) -> Iterator[tuple[str, str]]:
    """`section.key` and value for each setting of a git config file. Subsections are left out."""
    section = ""
    for header, key, value in _SETTING.findall(small_text(config)):
        section = header or section
        if key and value.strip():
            yield f"{section}.{key}".lower(), value.strip()


def small_text(path: Path) -> str:
    """The first `SMALL_TEXT` characters of a regular file, or nothing."""
    with suppress(OSError):
        if path.is_file():
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                return file.read(SMALL_TEXT)
    return ""


def _linked(top: Path) -> Repository | None:
    # A command may have written this `.git` file, so the folder that it names must point back.
    own = _resolved(top, small_text(top / ".git").removeprefix("gitdir:"))
    if own.is_relative_to(top):
        return None
    if own.parent.name == "worktrees" and os.path.isdir(own.parents[1] / "objects"):
        if _resolved(own, small_text(own / "gitdir")) == top / ".git":
            return Repository(top, own, own.parents[1])
    elif _resolved(own, dict(settings(own / "config")).get("core.worktree", "")) == top:
        return Repository(top, own, own)
    return None


def _resolved(base: Path, text: str) -> Path:
    return Path(os.path.realpath(base / text.strip().replace("\0", "")))


def _submodules(modules: Path) -> Iterator[Path]:
    for folder, children, files in os.walk(modules):
        if "HEAD" in files:
            children[:] = [child for child in children if child == "modules"]
            yield Path(folder)
