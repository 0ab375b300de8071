"""One file that holds a whole home. Its database is a SQLite file, whichever store it came from."""

import asyncio
import socket
import time
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from coterie.app.storage import open_postgres
from coterie.app.upkeep.archive import Manifest, pack
from coterie.app.upkeep.moving import opened
from coterie.config.live import LiveSettings
from coterie.domain.errors import Conflict, Unavailable
from coterie.store.copying import copy_rows, tables_of
from coterie.store.snapshots import save_snapshot


def stamp(moment: float) -> str:
    return time.strftime("%Y%m%d-%H%M%S", time.gmtime(moment))


async def back_up(
    settings: LiveSettings, where: Path | None = None, *, force: bool = False
) -> tuple[Path, list[str]]:
    """The file, which appears only once it is whole, and the paths that could not be read."""
    home, variable = settings.home, settings.config.database.url_env
    manifest = Manifest(
        version=version("coterie"),
        made_at=time.time(),
        host=socket.gethostname(),
        home=str(home.root),
        url_env=variable,
    )
    try:
        if where is None:
            (where := home.root / "backups").mkdir(mode=0o700, exist_ok=True)
        file = where / f"coterie-{stamp(manifest.made_at)}.tar.gz" if where.is_dir() else where
        if not force and (file.exists() or file.is_symlink()):
            raise Conflict(f"{file} exists. Choose another name, or add --force to replace it.")
        with TemporaryDirectory(prefix=".coterie-", dir=file.parent.resolve()) as folder:
            database, draft = Path(folder, "state.db"), Path(folder, "draft")
            # The database first: the files are then at least as new as anything that it records.
            await _copy_database(settings, database)
            unread = await asyncio.to_thread(pack, home, manifest, database, draft)
            draft.replace(file)
    except OSError as error:
        raise Unavailable(
            f"Cannot write a backup to {where}: {error.strerror}. "
            "Check that its folder exists and has room."
        ) from error
    return file, unread


async def _copy_database(settings: LiveSettings, file: Path) -> None:
    variable = settings.config.database.url_env
    if variable is None and settings.home.database.exists():
        await asyncio.to_thread(save_snapshot, settings.home.database, file)
        return
    async with opened(file) as copy:
        if variable:
            source = await open_postgres(settings, variable)
            try:
                await copy_rows(source, copy, await copy.read(tables_of))
            finally:
                await source.close()
