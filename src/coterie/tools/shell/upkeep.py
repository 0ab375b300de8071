"""Protection that a mount cannot give: for paths that do not exist yet, and for symlinks."""

import fcntl
import os
import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from coterie.tools.files.disk import replace_file
from coterie.tools.repository import small_text
from coterie.tools.sandbox.layout import Layout, is_placeholder

_SECTION = re.compile(r'\[(\w+)(?: "[^"\\]*")?\]')
_SETTING = re.compile(r"(\w+) = [^\\]*")
_HARMLESS = re.compile(
    r"core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode"
    r"|symlinks|autocrlf)|extensions\.(objectformat|refstorage)|user\.(name|email)"
    r"|remote\.(url|fetch)|branch\.(remote|merge)|init\.defaultbranch",
    re.IGNORECASE,
)


@contextmanager
def guarded(layout: Layout, roots: Iterable[Path], blank: Path) -> Iterator[list[str]]:
    """Hold while a command runs. Afterwards the list tells what had to be undone.

    `blank` holds the empty `folder` and `file` that show in place of absent paths.
    """
    notes: list[str] = []
    known = {repository.top for repository in layout.repositories}
    markers = (root / ".git" for root in roots if root not in known)
    new_markers = [git for git in markers if layout.writable(git) and git not in layout.links]
    redirects = [found.common / "commondir" for found in layout.repositories]
    redirects += [
        path
        for found in layout.repositories
        if not os.path.lexists(path := found.own / "config.worktree")
    ]
    with ExitStack() as stack:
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
            undone = [path for path in redirects if _set_aside(path)]
            undone += [link for link, target in layout.links.items() if _restore(link, target)]
            for marker in filter(os.path.lexists, new_markers):
                undone += _disarm(marker)
            notes += (f"{path} is protected, so the change to it was set aside." for path in undone)


@contextmanager
def _placeholder(path: Path, is_file: bool) -> Iterator[None]:
    """Something to mount over. Removing it lifts every mount on it, so its last user does that."""
    for _ in range(1000):
        with suppress(FileExistsError):
            mode = 0o1644 if is_file else 0o1755
            path.touch(mode, exist_ok=False) if is_file else path.mkdir(mode)
            path.chmod(mode)
        with suppress(FileNotFoundError):
            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            with suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
                if os.fstat(descriptor).st_nlink:
                    break
            os.close(descriptor)
    else:
        raise BlockingIOError(f"{path} is locked")
    try:
        yield
    finally:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if is_placeholder(path):
                path.rmdir() if path.is_dir() else path.unlink()
        os.close(descriptor)


def _set_aside(path: Path) -> bool:
    """Renamed, never deleted: a person may have made it while the command ran."""
    if not os.path.lexists(path):
        return False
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
    hooks, config = git / "hooks", git / "config"
    suspect = [git / "commondir", git / "config.worktree"]
    if hooks.is_symlink() or any(hook.suffix != ".sample" for hook in hooks.glob("*")):
        suspect.append(hooks)
    undone = [path for path in suspect if _set_aside(path)]
    text = "" if config.is_symlink() else small_text(config)
    kept = "".join(_harmless_lines(text))
    if os.path.lexists(config) and (not text or kept != text):
        _set_aside(config)
        replace_file(config, kept.encode())
        undone.append(config)
    return undone


def _harmless_lines(config: str) -> Iterator[str]:
    section = ""
    for line in config.removesuffix("\n").split("\n"):
        if header := _SECTION.fullmatch(line.strip()):
            section = header[1]
            yield f"{line}\n"
        elif (key := _SETTING.fullmatch(line.strip())) and _HARMLESS.fullmatch(
            f"{section}.{key[1]}"
        ):
            yield f"{line}\n"
