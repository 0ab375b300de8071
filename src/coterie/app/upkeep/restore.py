"""Brings a backup back. All is unpacked and checked before anything in the home is touched."""

import asyncio
import contextlib
import os
import socket
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from coterie.actions.memory import reindex
from coterie.app.application import load_settings
from coterie.app.upkeep.archive import REPLACED, Manifest, is_backed_up, unpack
from coterie.app.upkeep.backup import stamp
from coterie.app.upkeep.moving import filling, opened, stopped
from coterie.config.disk import read_text
from coterie.config.edit import Remove, Secret, edit
from coterie.config.home import create_home, find_home
from coterie.config.secrets import parse_dotenv
from coterie.domain.errors import Conflict, Invalid, Unavailable
from coterie.domain.home import Home
from coterie.store.database import Database, Tx, to_json
from coterie.store.snapshots import damage_in
from coterie.tools.worktrees.state import load

_SET_ASIDE = "restored-worktrees"


@dataclass(frozen=True)
class Restored:
    home: Home
    manifest: Manifest
    unfinished: int
    replaced: Path | None  # Holds what the home had before.
    worktrees: Path | None  # Holds the checkouts that their repositories no longer know.


async def restore(
    environ: Mapping[str, str], file: Path, *, force: bool = False, as_sqlite: bool = False
) -> Restored:
    home = find_home(environ)
    create_home(home)
    try:
        with stopped(home), TemporaryDirectory(dir=home.run) as folder:
            staged = Home(Path(folder))
            _in_the_way(home, staged, force)
            manifest = await asyncio.to_thread(unpack, file, staged.root)
            _in_the_way(home, staged, force)
            if damage := await asyncio.to_thread(damage_in, staged.database):
                raise Invalid(f"The backup's database is damaged ({damage}). Use another backup.")
            aside = await _set_worktrees_aside(staged, moved=manifest.home != str(home.root))
            async with contextlib.AsyncExitStack() as exits:
                async with opened(staged.database) as db:
                    unfinished = await db.write(partial(_prepare, manifest, home))
                    on_postgres = await _choose_store(
                        environ, staged, manifest, db, exits, as_sqlite
                    )
                if on_postgres:
                    staged.database.unlink()
                await asyncio.to_thread(os.sync)
                replaced = _swap(home, staged, _in_the_way(home, staged, force))
    except OSError as error:
        raise Unavailable(
            f"Cannot restore into {home.root}: {error}. Check its free space and permissions."
        ) from error
    return Restored(home, manifest, unfinished, replaced, home.root / _SET_ASIDE if aside else None)


def _in_the_way(home: Home, staged: Home, force: bool) -> list[Path]:
    own = (home.config, home.env, home.token, home.skills, home.worktrees, home.root / "agents")
    names = {path.name for path in own} | set(filter(is_backed_up, os.listdir(staged.root)))
    found = [
        path
        for path in sorted(home.root.iterdir())
        if path.name in names or path.name.startswith(home.database.name)
    ]
    if found and not force:
        raise Conflict(
            f"{home.root} already has {', '.join(path.name for path in found)}. Set COTERIE_HOME "
            "to a new folder, or add --force to move them aside and restore in their place."
        )
    return found


async def _set_worktrees_aside(staged: Home, moved: bool) -> bool:
    """A checkout works only at its old path, and while its repository still has it on record."""
    aside, strays = staged.root / _SET_ASIDE, []
    if staged.worktrees.is_symlink() or aside.is_symlink():
        return False
    for state in list(staged.worktrees.glob("*.state")):
        worktree = await load(folder := state.with_suffix(""))
        known = worktree and worktree.git_dir and worktree.git_dir.is_dir()
        if folder.exists() and (moved or not known):
            strays.append(folder)
        if moved:
            state.unlink()
    for folder in strays:
        aside.mkdir(exist_ok=True)
        folder.rename(mkdtemp(prefix=f"{folder.name}-", dir=aside))
    return bool(strays)


def _prepare(manifest: Manifest, home: Home, tx: Tx) -> int:
    """Returns how many tasks are unfinished."""
    if manifest.url_env:
        reindex(tx)
    # What was pinned to the old home would wait for it for ever.
    here, there = f"{socket.gethostname()}:{home.root}", f"{manifest.host}:{manifest.home}"
    tx.execute("UPDATE tasks SET pin = ? WHERE pin = ?", here, there)
    if manifest.home != str(home.root):
        # Tasks and schedules name their agents' own workspaces by absolute path.
        old, new = f"{manifest.home}/", f"{home.root}/"
        quoted = to_json(old)[:-1], to_json(new)[:-1]
        for table, column in (("tasks", "spec"), ("schedules", "spec"), ("projects", "linked")):
            tx.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", *quoted)
        tx.execute(
            "UPDATE projects SET path = ? || substr(path, ?) WHERE instr(path, ?) = 1",
            *(new, len(old) + 1, old),
        )
    return int(tx.value("SELECT count(*) FROM tasks WHERE settled_at IS NULL"))


async def _choose_store(
    environ: Mapping[str, str],
    staged: Home,
    manifest: Manifest,
    db: Database,
    exits: contextlib.AsyncExitStack,
    as_sqlite: bool,
) -> bool:
    """True once the rows are in PostgreSQL. A failure inside `exits` takes them out again."""
    if (variable := manifest.url_env) is None:
        return False
    settings = load_settings({**environ, "COTERIE_HOME": str(staged.root)})
    if as_sqlite:
        await edit(settings, Remove(("database", "url_env")))
        return False
    await exits.enter_async_context(filling(settings, variable, db))
    if variable in parse_dotenv(read_text(staged.env) or "", staged.env):
        # Or the next start without this environment would go back to the old database.
        await edit(settings, Secret(variable, settings.secrets.get(variable)))
    return True


def _swap(home: Home, staged: Home, old: list[Path]) -> Path | None:
    """Nothing is deleted, so a restore that is cut short can simply be run again."""
    replaced = None
    if old:
        replaced = Path(mkdtemp(prefix=f"{REPLACED}{stamp(time.time())}-", dir=home.root))
        for path in old:
            path.rename(replaced / path.name)
    for path in list(staged.root.iterdir()):
        if path == staged.database or is_backed_up(path.name):
            path.rename(home.root / path.name)
    return replaced
