"""Runs git so that a repository cannot make it start another program."""

import asyncio
import os
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from coterie.domain.errors import Conflict

_ALWAYS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "core.fsync": "committed",
    "core.quotePath": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "submodule.recurse": "false",
}
# Each of these would hide files or changes from a snapshot.
_WHOLE_TREE = ("core.sparseCheckout", "core.splitIndex", "core.ignoreStat", "core.untrackedCache")
_INHERITED = ("GIT_CONFIG_", "GIT_AUTHOR_", "GIT_COMMITTER_", "GIT_CEILING_", "GIT_EXEC_PATH")
IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "Coterie"), ("EMAIL", "coterie@localhost"))
}


class GitError(Conflict):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Git:
    cwd: Path
    locks: tuple[int, ...] = ()  # Git inherits them, so they outlast us if we are killed.
    env: Mapping[str, str] = field(default_factory=dict)
    config: Mapping[str, str] = field(default_factory=dict)

    def using(self, **env: str | Path) -> Self:
        return replace(self, env={**self.env, **{name: str(value) for name, value in env.items()}})

    async def unfiltered(self) -> Self:
        """For commands that read or write files, whose attributes may name a filter program."""
        config = dict.fromkeys(_WHOLE_TREE, "false")
        for name in await self.names("config", "-z", "--list", "--name-only"):
            if name.startswith("filter."):
                config[name] = "false" if name.endswith(".required") else ""
        return replace(self, config=config)

    async def __call__(self, *arguments: str | Path, paths: Iterable[str] = ()) -> str:
        """The command's output. `paths` go to its input, each ended by a zero byte."""
        try:
            # Not a pipe: uvloop raises on a write to one whose reader has already exited.
            with tempfile.TemporaryFile() as given:
                given.writelines(os.fsencode(path) + b"\0" for path in paths)
                given.seek(0)
                process = await asyncio.create_subprocess_exec(
                    "git",
                    *arguments,
                    cwd=self.cwd,
                    env=self._environment(),
                    pass_fds=self.locks,
                    stdin=given,
                    stdout=asyncio.subprocess.PIPE,
                    stderr=asyncio.subprocess.PIPE,
                )
        except OSError as error:
            raise Conflict(
                f"Cannot run git in {self.cwd}: {error.strerror}. "
                "Check that git is installed and that the folder exists."
            ) from None
        # Git is left to finish when we are cancelled: killing it would strand its lock files.
        output, errors = await asyncio.shield(process.communicate())
        if process.returncode:
            said = (errors or output).decode(errors="replace").strip()[-1000:]
            raise GitError(f"git {arguments[0]} failed: {said}", process.returncode)
        return os.fsdecode(output).removesuffix("\n")

    async def names(self, *arguments: str) -> list[str]:
        return (await self(*arguments)).split("\0")[:-1]

    async def answer(self, *arguments: str) -> str | None:
        """None when git says no. Any other failure raises, so it is never taken for a no."""
        try:
            return await self(*arguments)
        except GitError as error:
            if error.status != 1:
                raise
            return None

    async def commit(self, name: str) -> str | None:
        return await self.answer(
            "rev-parse", "--quiet", "--verify", "--end-of-options", f"{name}^{{commit}}"
        )

    async def contains(self, commit: str, ancestor: str) -> bool:
        return (
            commit == ancestor
            or await self.answer("merge-base", "--is-ancestor", ancestor, commit) is not None
        )

    async def changed(self, untracked: str) -> list[str]:
        """Uncommitted paths. Submodules are skipped, since git would run under their config."""
        lines = await self.names(
            "status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=all", untracked
        )
        return [line[3:] for line in lines]

    def _environment(self) -> dict[str, str]:
        env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("GIT_") or name.startswith(_INHERITED)
        }
        first = int(env.get("GIT_CONFIG_COUNT") or 0)
        config = {**_ALWAYS, **self.config}
        for number, (name, value) in enumerate(config.items(), first):
            env |= {f"GIT_CONFIG_KEY_{number}": name, f"GIT_CONFIG_VALUE_{number}": value}
        return env | {
            "GIT_CONFIG_COUNT": str(first + len(config)),
            "GIT_ALLOW_PROTOCOL": "none",  # A partial clone would start a transport.
            "GIT_OPTIONAL_LOCKS": "0",
            "GIT_TERMINAL_PROMPT": "0",
            **self.env,
        }
