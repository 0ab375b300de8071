"""Protection that a mount cannot give: for paths that do not exist yet, and for symlinks."""

import fcntl
import json
import logging
import os
import secrets
import stat
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from coterie.domain.home import Home
from coterie.system.files import try_lock
from coterie.tools.files.disk import replace_file
from coterie.tools.repository import small_text
from coterie.tools.sandbox.layout import Layout, is_placeholder
from coterie.tools.sandbox.nested import CONFIGS, git_folders, harmless_part, suspects


@dataclass(frozen=True)
class _Check:
    """What to look at when a command has ended. It is on disk meanwhile, to outlast a crash."""

    placeholders: list[str]
    forbidden: list[str]  # These were absent, and must stay so.
    links: dict[str, str]
    plain: list[str]  # Each `.git` that was absent or ran no programs.
    roots: list[str]  # A repository that appears below one must be plain too.
    known: list[str]

    def undo(self) -> list[str]:
        paths = (self._up_to_symlink(Path(path)) for path in self.forbidden)
        undone = [path for path in paths if not is_placeholder(path) and _set_aside(path)]
        undone += [Path(link) for link, to in self.links.items() if _restore(Path(link), to)]
        below = {str(git) for root in self.roots for git in git_folders(root)}
        for git in map(Path, sorted({*self.plain, *below.difference(self.known)})):
            # Through a symlink, this would change a repository that the command could not.
            if os.path.lexists(git) and git.parent.resolve() == git.parent:
                undone += _disarm(git)
        return [f"{path} is protected, so the change to it was set aside." for path in undone]

    def _up_to_symlink(self, path: Path) -> Path:
        """A symlink that the command put on the way is set aside, rather than what it leads to."""
        links = filter(os.path.islink, reversed(path.parents))
        return next((up for up in links if any(Path(r) in up.parents for r in self.roots)), path)


@contextmanager
def guarded(layout: Layout, roots: Iterable[Path], blank: Path) -> Iterator[list[str]]:
    """Hold while a command runs. Afterwards the list tells what had to be undone.

    `blank` holds the empty `folder` and `file` that show in place of absent paths.
    """
    notes: list[str] = []
    check = _plan_check(layout, list(filter(layout.writable, roots)))
    with ExitStack() as stack:
        record = stack.enter_context(open(blank / f"{secrets.token_hex(8)}.check", "x"))
        stack.callback(os.unlink, record.name)
        fcntl.flock(record, fcntl.LOCK_EX)
        print(json.dumps(vars(check)), file=record, flush=True)
        for path in layout.absent:
            is_file = bool(path.suffix) or path.name in ("config", ".gitconfig")
            try:
                stack.enter_context(_placeholder(path, is_file))
                layout.sources[path] = blank / ("file" if is_file else "folder")
            except OSError:
                # The folder is not ours to write in, so all of it is read-only.
                del layout.rules[path]
                layout.protect(path.parent)
        try:
            yield notes
        finally:
            notes += check.undo()


def finish_interrupted_checks(home: Home) -> None:
    """Do for the commands of a process that was killed what it would have done when they ended."""
    log = logging.getLogger(__name__)
    for path in home.root.glob("agents/*/sandbox/fixed/*.check"):
        try:
            # A record that is gone, locked or still empty belongs to a process that is alive.
            with suppress(FileNotFoundError), path.open() as record:
                orphaned = try_lock(record) and os.fstat(record.fileno()).st_nlink
                if not (orphaned and (text := record.read())):
                    continue
                path.unlink()
                check = _Check(**json.loads(text))
                for left in filter(is_placeholder, map(Path, check.placeholders)):
                    with _placeholder(left, left.is_file()):
                        pass
                for note in check.undo():
                    log.warning("After an interrupted command: %s", note)
        except (OSError, ValueError) as error:
            log.warning("Could not clean up after an interrupted command: %s", error)


def _plan_check(layout: Layout, roots: list[Path]) -> _Check:
    tops = {repository.top for repository in layout.repositories}
    markers = (root / ".git" for root in roots if root not in tops)
    plain = [git for git in markers if layout.writable(git) and git not in layout.links]
    plain += layout.plain
    forbidden = [*layout.unmounted, *(found.common / "commondir" for found in layout.repositories)]
    forbidden += [
        path
        for found in layout.repositories
        if not os.path.lexists(path := found.own / "config.worktree")
    ]
    return _Check(
        placeholders=list(map(str, layout.absent)),
        forbidden=list(map(str, forbidden)),
        links={str(link): target for link, target in layout.links.items()},
        plain=list(map(str, plain)),
        roots=list(map(str, roots)),
        known=list(map(str, layout.nested)),
    )


@contextmanager
def _placeholder(path: Path, is_file: bool) -> Iterator[None]:
    """Something to mount over. Removing it lifts every mount on it, so its last user does that."""
    for _ in range(1000):
        with suppress(FileExistsError):
            mode = 0o1644 if is_file else 0o1755
            path.touch(mode, exist_ok=False) if is_file else path.mkdir(mode)
            with suppress(FileNotFoundError):  # Another command has used and removed it already.
                path.chmod(mode)
        with suppress(FileNotFoundError):
            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            if try_lock(descriptor, shared=True) and os.fstat(descriptor).st_nlink:
                break
            os.close(descriptor)
    else:
        raise BlockingIOError(f"{path} is locked")
    try:
        yield
    finally:
        with suppress(OSError):
            if try_lock(descriptor) and is_placeholder(path):
                path.rmdir() if path.is_dir() else path.unlink()
        os.close(descriptor)


def _set_aside(path: Path) -> bool:
    """Renamed, never deleted: a person may have made it while the command ran."""
    if not os.path.lexists(path):
        return False
    if not os.access(path.parent, os.W_OK):  # The command may have taken that right away.
        path.parent.chmod(path.parent.stat().st_mode | stat.S_IWUSR)
    path.rename(f"{path}.set-aside-{secrets.token_hex(3)}")
    return True


def _restore(link: Path, target: str) -> bool:
    if link.is_symlink() and os.readlink(link) == target:
        return False
    _set_aside(link)
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(target)
    return True


def _disarm(git: Path) -> list[Path]:
    """`git init` works, but the new repository keeps no hooks and no settings that run programs."""
    if git.is_symlink() or not git.is_dir():
        _set_aside(git)
        return [git]
    if not os.access(git, os.X_OK):  # Its hooks would be out of sight until the owner mends that.
        git.chmod(git.stat().st_mode | stat.S_IRWXU)
    undone = suspects(git)
    for path in undone:
        text = small_text(path) if path.name in CONFIGS and not path.is_symlink() else ""
        _set_aside(path)
        if kept := harmless_part(text):
            replace_file(path, kept.encode())
    return undone
