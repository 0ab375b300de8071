"""The variables and private folders that a command gets."""

import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from coterie.domain.settings import Secrets
from coterie.domain.tools import Seat
from coterie.system.files import remove_tree
from coterie.tools.files.disk import replace_file
from coterie.tools.places import real
from coterie.tools.repository import small_text

TEMP_DAYS = 7
_UNATTENDED = {"GIT_TERMINAL_PROMPT": "0", "GIT_EDITOR": "true", "PAGER": "cat", "TERM": "dumb"}
# Signing keys are hidden, and a background gc would be killed halfway when the command ends.
_GIT_SETTINGS = {
    "commit.gpgsign": "false",
    "tag.gpgsign": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
}
# Looking for a newer version of itself would make each program ask for a host, or taint the task.
_NO_UPDATE_CHECKS = {
    "npm_config_update_notifier": "false",
    "NO_UPDATE_NOTIFIER": "1",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
}
# No `@` in a value, since a URL may hold a password.
_NPM_SETTING = re.compile(
    r"\s*((@[\w.-]+:)?registry|cafile|strict-ssl|ignore-scripts|audit|fund|before|min-release-age"
    r"|save-exact|save-prefix|legacy-peer-deps|engine-strict|package-lock)\s*=[^@]*"
)


def scrubbed(environ: Mapping[str, str], secrets: Secrets) -> dict[str, str]:
    """`environ` without the variables that are secret or that contain a secret."""
    names = secrets.names()
    return {
        name: value
        for name, value in environ.items()
        if name not in names and secrets.redact(value) == value
    }


def unattended(seat: Seat) -> dict[str, str]:
    return scrubbed(os.environ, seat.settings.secrets) | _UNATTENDED


def proxy_variables(port: int, proxy_loopback: bool) -> dict[str, str]:
    variables = {f"{name}_proxy": f"http://127.0.0.1:{port}" for name in ("http", "https", "all")}
    variables["no_proxy"] = "" if proxy_loopback else "localhost,127.0.0.1,::1,0.0.0.0"
    upper = {name.upper(): value for name, value in variables.items()}
    return variables | upper | {"NODE_USE_ENV_PROXY": "1"}


@dataclass(frozen=True)
class Scratch:
    """An agent's cache, and the temp folder of one of its sessions."""

    cache: Path
    temp: Path
    fixed: Path  # No command can write here.

    @classmethod
    def prepare(cls, seat: Seat) -> Scratch:
        base = real(seat.home.root) / "agents" / seat.agent.name / "sandbox"
        session = quote(seat.task.session_id or seat.task.id, safe="")[-200:]
        scratch = cls(base / "cache", base / "tmp" / f"_{session}", base / "fixed")
        for folder in (scratch.cache, scratch.temp, scratch.fixed / "folder"):
            if not folder.is_dir():
                folder.mkdir(parents=True, exist_ok=True)
        os.utime(scratch.temp)
        _remove_stale(scratch.temp.parent, scratch.fixed / "swept")
        if not (scratch.fixed / "gitconfig").exists():
            (scratch.fixed / "file").touch()
            # `git clean` and `git stash -u` leave a folder alone if its files are ignored.
            replace_file(scratch.fixed / "folder/.gitignore", b"*\n")
            identity = f"[user]\nname = {seat.agent.name}\nemail = agent@coterie.invalid\n"
            system = "[include]\npath = /etc/gitconfig\n"
            replace_file(scratch.fixed / "gitconfig", (identity + system).encode())
        return scratch

    def identity_variables(self) -> dict[str, str]:
        """The system's git config ranks lowest, so any identity of the user's own wins."""
        return {"GIT_CONFIG_SYSTEM": str(self.fixed / "gitconfig")}

    def npm_variables(self, npmrc: Path) -> dict[str, str]:
        """`.npmrc` is hidden for its tokens, but it also says which registry to use."""
        kept = "\n".join(filter(_NPM_SETTING.fullmatch, small_text(npmrc).splitlines()))
        copy = self.fixed / "npmrc"
        if kept != small_text(copy):
            replace_file(copy, kept.encode())
        return {"npm_config_userconfig": str(copy)}

    def variables(self, temp: Path) -> dict[str, str]:
        variables = _NO_UPDATE_CHECKS | {
            "TMPDIR": str(temp),
            "XDG_CACHE_HOME": str(self.cache),
            "PIP_CACHE_DIR": str(self.cache / "pip"),
            "UV_CACHE_DIR": str(self.cache / "uv"),
            "npm_config_cache": str(self.cache / "npm"),
            "GOMODCACHE": str(self.cache / "go-mod"),
            "GIT_CONFIG_COUNT": str(len(_GIT_SETTINGS)),
        }
        for index, (key, value) in enumerate(_GIT_SETTINGS.items()):
            variables |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
        return variables


def _remove_stale(temps: Path, swept: Path) -> None:
    """At most once an hour, since every session and sub-agent of the week has a folder."""
    now = time.time()
    with suppress(FileNotFoundError):
        if abs(now - swept.stat().st_mtime) < 3_600:
            return
    swept.touch()
    for folder in temps.iterdir():
        with suppress(OSError):
            if folder.stat().st_mtime < now - TEMP_DAYS * 86_400:
                remove_tree(folder)
