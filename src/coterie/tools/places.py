"""What each path is to a seat. The policy, the searches and the sandbox all ask here."""

import os
import re
import sys
import time
from collections.abc import Callable, Iterable
from functools import cache, cached_property, lru_cache
from pathlib import Path

from coterie.domain.home import Home
from coterie.domain.subagents import AGENT_FOLDERS
from coterie.domain.tools import Seat
from coterie.tools.repository import Repository, find_repository

CREDENTIALS = (
    ".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".oci", ".password-store",
    ".netrc", ".npmrc", ".pypirc", ".pgpass", ".git-credentials", ".vault-token",
    ".bash_history", ".zsh_history", ".claude.json", ".claude/.credentials.json",
    ".codex/auth.json", ".gemini", ".cargo/credentials.toml", ".gem/credentials",
    ".terraform.d/credentials.tfrc.json", ".cache/huggingface/token", ".config/gcloud",
    ".config/gh", ".config/glab-cli", ".config/git/credentials", ".config/op", ".config/rclone",
    ".config/sops", ".config/google-chrome", ".config/chromium", ".mozilla",
    ".local/share/keyrings", "Library/Keychains", "Library/Cookies",
    "Library/Application Support/Google/Chrome", "Library/Application Support/Firefox",
)  # fmt: skip

_PROTECTED_ANYWHERE = re.compile(
    f"/(?:{'|'.join(map(re.escape, ('.git', *AGENT_FOLDERS)))})(?:/|$)", re.IGNORECASE
)


class Folders:
    """Some paths, and everything below them."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self.paths = tuple(dict.fromkeys(paths))
        self._prefixes = tuple(map(_prefix, self.paths))

    def __contains__(self, path: Path | str) -> bool:
        return _prefix(path).startswith(self._prefixes)


class Places:
    """Every method takes an absolute path whose symlinks are resolved."""

    def __init__(self, home: Home, agent: str, folders: tuple[Path, ...], user: Path) -> None:
        self.home = Home(real(home.root))
        self.user = real(user)
        self._coterie = Folders([self.home.root])
        self.roots = Folders(map(real, folders))
        self.own_roots = Folders(filter(self._is_work_folder, self.roots.paths))
        self.skills = Folders(map(real, (home.skills, home.agent(agent) / "skills")))
        self.settings = Folders(map(real, (home.config, home.soul(agent))))
        # Each may be a symlink that leads out of the home.
        database = real(home.database)
        journals = (Path(f"{database}-{end}") for end in ("wal", "shm", "journal"))
        self.secrets = Folders((real(home.env), real(home.token), database, *journals))
        named = [self.user / name for name in CREDENTIALS]
        self.credentials = Folders(named + [real(p) for p in named if os.access(p, os.F_OK)])

    def hidden(self, path: Path | str) -> bool:
        """No tool may read or write it, whoever agrees."""
        # /proc shows this process's environment, memory and open files.
        if path in self.secrets or _prefix(path).startswith("/proc/"):
            return True
        return path in self._coterie and not (
            path in self.own_roots or path in self.skills or path in self.settings
        )

    def inside(self, path: Path | str) -> bool:
        """It is the seat's to work on. A workspace that holds Coterie's home does not own it."""
        if path in self._coterie:
            return path in self.own_roots
        return path in self.roots and path not in self.credentials

    def readable(self, path: Path | str) -> bool:
        return self.inside(path) or path in self.skills

    def protected(self, path: Path) -> bool:
        """Only a person may let it change."""
        return bool(_PROTECTED_ANYWHERE.search(str(path))) or path in self._protected

    def repositories(self) -> list[Repository]:
        found = (find_repository(root, self.home.root) for root in self.roots.paths)
        return list(dict.fromkeys(filter(None, found)))

    def controls(self, repositories: Iterable[Repository]) -> list[Path]:
        """The protected paths as their readers spell them, so some may be symlinks or absent."""
        paths = [*self.settings.paths, self.user / ".gitconfig", self.user / ".config/git"]
        folders = [*self.roots.paths, self.user]
        for repository in repositories:
            paths += repository.controls()
            for root in self.roots.paths:
                folders += (up for up in root.parents if up.is_relative_to(repository.top))
        return paths + [folder / name for folder in folders for name in AGENT_FOLDERS]

    @cached_property
    def _protected(self) -> Folders:
        return Folders(map(real, self.controls(self.repositories())))

    def _is_work_folder(self, root: Path) -> bool:
        if not root.is_relative_to(self.home.root):
            return False
        match root.relative_to(self.home.root).parts:
            case ("agents", _, "workspace", *_) | ("worktrees", _, *_):
                return True
            case () | ("agents" | "worktrees" | "run", *_):
                return False
        return True


def places_of(seat: Seat) -> Places:
    # Resolving the paths costs more than reading a small file, so it is done once a second.
    agent, linked = seat.agent.name, seat.task.spec.grant.linked
    user = os.path.expanduser("~")
    return _places_during(int(time.monotonic()))(seat.home, agent, seat.workspace, linked, user)


def real(path: Path | str) -> Path:
    return Path(os.path.realpath(path))


@lru_cache(maxsize=1)  # What an earlier second resolved is never used again.
def _places_during(second: int) -> Callable[..., Places]:
    return cache(_places)


def _places(home: Home, agent: str, workspace: Path, linked: tuple[str, ...], user: str) -> Places:
    return Places(home, agent, (workspace, *map(Path, linked)), Path(user))


def _prefix(path: Path | str) -> str:
    text = f"{str(path).rstrip('/')}/"
    return text.casefold() if sys.platform == "darwin" else text
