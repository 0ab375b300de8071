"""What a sandboxed command may do with each part of the file system."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

from coterie.tools.places import Places, real
from coterie.tools.repository import Repository
from coterie.tools.sandbox.nested import git_folders, suspects

ROOT = Path("/")
MAX_NESTED = 200  # Each takes four mounts, and bubblewrap takes 9,000 arguments.
_SHARED_FOLDERS = ("/tmp", "/var/tmp", "/run", "/var/run")
_WORKTREE_NEEDS = ("objects", "refs/heads/coterie", "logs/refs/heads/coterie")


class Access(Enum):
    WRITE = "write"
    READ = "read"
    HIDE = "hide"


@dataclass
class Layout:
    """The deepest rule over a path decides. A wide layout also keeps the machine's network."""

    wide: bool
    rules: dict[Path, Access] = field(default_factory=dict)
    sources: dict[Path, Path] = field(default_factory=dict)  # What shows at a path in its stead.
    absent: set[Path] = field(default_factory=set)  # Protected, and not there yet.
    links: dict[Path, str] = field(default_factory=dict)  # Symlinks on the way to protected paths.
    repositories: list[Repository] = field(default_factory=list)
    unmounted: list[Path] = field(default_factory=list)  # Protected and absent, with no stand-in.
    nested: list[Path] = field(default_factory=list)  # The `.git` folders below the roots.
    plain: list[Path] = field(default_factory=list)  # Those of them that run no programs.

    def writable(self, path: Path) -> bool:
        """Whether a command could change the real thing at this path."""
        nearest = self._nearest(path)
        return self.rules[nearest] is Access.WRITE and nearest not in self.sources

    def covered(self, path: Path) -> bool:
        nearest = self._nearest(path)
        return self.rules[nearest] is Access.HIDE or nearest in self.sources

    def ordered(self) -> list[tuple[Path, Access]]:
        return sorted(self.rules.items(), key=lambda rule: len(rule[0].parts))

    def allow_writing(self, path: Path) -> None:
        self.rules[path] = Access.WRITE
        self.sources.pop(path, None)

    def reveal(self, paths: Iterable[Path]) -> None:
        for path in paths:
            if self.covered(path) and path not in self.rules and os.path.exists(path):
                self.rules[path] = Access.READ

    def hide(self, paths: Iterable[Path]) -> None:
        for path in paths:
            if os.path.exists(path) and not os.path.islink(path) and not self.covered(path):
                self.rules[path] = Access.HIDE

    def protect(self, spelled: Path) -> None:
        path = real(spelled)
        if path != spelled:
            for link in filter(os.path.islink, (spelled, *spelled.parents)):
                if self.writable(real(link.parent)):
                    self.links[real(link.parent) / link.name] = os.readlink(link)
        if not self.writable(path):
            return
        while _is_vacant(path.parent) or not os.path.isdir(path.parent):
            path = path.parent
        if _is_vacant(path):
            self.absent.add(path)
        if not os.path.islink(path):
            self.rules[path] = Access.READ

    def pin(self) -> None:
        """Give each folder above a rule a rule too, or renaming it would carry the rule away."""
        for path in list(self.rules):
            for up in path.parents:
                if up not in self.rules and self.writable(up):
                    self.rules[up] = Access.WRITE

    def _nearest(self, path: Path) -> Path:
        while path not in self.rules:
            path = path.parent
        return path


def is_placeholder(path: Path) -> bool:
    """Placeholders are empty and carry the sticky bit, so one that a crash left is known again."""
    return _is_vacant(path, if_absent=False)


def _is_vacant(path: Path, if_absent: bool = True) -> bool:
    """Absent or a placeholder, in one look: other commands turn either into the other."""
    try:
        status = os.lstat(path)
    except OSError:
        return if_absent
    if stat.S_IMODE(status.st_mode) not in (0o1755, 0o1644):
        return False
    try:
        return not (os.listdir(path) if stat.S_ISDIR(status.st_mode) else status.st_size)
    except OSError as error:
        return if_absent and isinstance(error, FileNotFoundError)


def without_secrets(places: Places) -> Layout:
    """Coterie's home is hidden, but for the seat's own folders and skills."""
    layout = Layout(True, {ROOT: Access.WRITE}, repositories=places.repositories())
    _open_workspace(layout, places)
    layout.pin()
    return layout


def for_command(places: Places, wide: bool, cache: Path, temp: Path) -> Layout:
    layout = Layout(wide, {ROOT: Access.WRITE if wide else Access.READ})
    layout.repositories = places.repositories()
    if not wide:
        # Other programs keep their sockets and scratch files here.
        layout.hide(map(real, _SHARED_FOLDERS))
        layout.rules[real("/tmp")] = Access.WRITE
        layout.sources[real("/tmp")] = temp
        layout.reveal([places.user, Path("/run/current-system")])
        layout.allow_writing(cache)
    _open_workspace(layout, places)
    if not wide:
        layout.hide(places.credentials.paths)
        layout.hide(_listening_sockets())
    roots = list(filter(layout.writable, places.roots.paths))
    _find_nested(layout, roots)
    # `git clone URL .` and project generators refuse a folder that holds anything.
    empty = list(filter(_is_empty, roots))
    for path in dict.fromkeys(places.controls(layout.repositories)):
        if any(root in path.parents for root in empty):
            layout.unmounted.append(path)
        else:
            layout.protect(path)
    for repository in layout.repositories:
        _protect_pointers(layout, repository)
    for marker in (root / ".git" for root in places.roots.paths):
        if marker.is_symlink() or marker.is_file():
            layout.protect(marker)
    layout.pin()
    return layout


def _open_workspace(layout: Layout, places: Places) -> None:
    layout.rules[places.home.root] = Access.HIDE
    for root in places.roots.paths:
        if places.inside(root) and root.is_dir():
            layout.allow_writing(root)
    for repository in layout.repositories:
        layout.reveal([repository.top, repository.common])
        layout.allow_writing(repository.own)
        if repository.own == repository.common:
            continue
        if repository.top.is_relative_to(places.home.worktrees):
            # A sub-agent can commit to its branch, and cannot move the owner's branches.
            for name in _WORKTREE_NEEDS:
                needed = repository.common / name
                if real(needed) == needed:
                    needed.mkdir(parents=True, exist_ok=True)
                    layout.allow_writing(needed)
        else:
            layout.allow_writing(repository.common)
    layout.reveal(places.skills.paths)
    layout.hide(places.secrets.paths)


def _is_empty(folder: Path) -> bool:
    with suppress(OSError), os.scandir(folder) as entries:
        return not any(entries)
    return False


def _find_nested(layout: Layout, roots: list[Path]) -> None:
    """A mount would stop a command from removing its own clone, so a plain one gets none."""
    layout.nested = sorted({git for root in roots for git in git_folders(root)})
    for git in filter(layout.writable, layout.nested):
        if (repository := Repository(git.parent, git, git)) in layout.repositories:
            continue
        if not suspects(git):
            layout.plain.append(git)
        elif len(layout.repositories) < MAX_NESTED:
            layout.repositories.append(repository)


def _protect_pointers(layout: Layout, repository: Repository) -> None:
    """These files tell git where its config is."""
    pointers = [repository.own / "config.worktree", repository.common / "worktrees"]
    if repository.own != repository.top / ".git":
        pointers += [repository.top / ".git", repository.own / "gitdir"]
    if repository.own != repository.common:
        pointers.append(repository.own / "commondir")
    for path in filter(os.path.lexists, pointers):
        layout.protect(path)


def _listening_sockets() -> Iterator[Path]:
    """A read-only mount does not stop a connection to a Unix socket."""
    with suppress(OSError), open("/proc/net/unix", errors="surrogateescape") as table:
        rows = (row.rstrip("\n").split(None, 7) for row in table)
        for name in {row[7] for row in rows if len(row) == 8 and row[7].startswith("/")}:
            with suppress(OSError):
                if stat.S_ISSOCK(os.stat(name).st_mode):
                    yield real(name)
