"""Freeze today's database format in tests/ops/formats, for later versions to open.

.venv/bin/python -m scripts.freeze_format

Run it for a release that adds a migration. Never replace the files of a released format.
"""

import asyncio
import contextlib
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import apsw

from bench.postgres import Cluster, binaries
from coterie.actions.memory import remember
from coterie.actions.reading import index_messages
from coterie.actions.schedules import NewSchedule, create_schedule
from tests.support import postgres
from tests.support.clock import FakeClock
from tests.support.scripts import obeying, order
from tests.support.team import running

FORMATS = Path(__file__).parent.parent / "tests/ops/formats"


async def fill(folder: Path) -> tuple[int, Path]:
    """The latest migration, and where SQLite's file would be."""
    async with running(folder, obeying, clock=FakeClock()) as team:
        core = team.core
        await team.ask("An old message about herons")
        await team.ask(order("delegate", task="Look around"))
        await remember(core, "lead", "The walrus lives in Oslo")
        await create_schedule(core, NewSchedule(when="0 0 1 1 *", text="Happy new year"))
        await team.until(await team.say(order("ask", question="Which colour?")), "waiting")
        await index_messages(core)
        number = await core.db.read(lambda db: db.value("SELECT max(number) FROM migrations"))
        return number, core.home.database


def sqlite_lines(path: Path) -> Iterator[str]:
    """A search index makes its own tables, which are then filled like any other."""
    with contextlib.closing(apsw.Connection(str(path))) as db:
        kinds = dict(db.execute("SELECT name, type FROM pragma_table_list"))
        schema = (
            "SELECT name, sql FROM sqlite_schema WHERE sql NOT NULL AND name NOT GLOB 'sqlite*'"
        )
        for name, sql in db.execute(schema).fetchall():
            if kinds.get(name) != "shadow":
                yield f"{sql};"
            if kinds.get(name) in ("table", "shadow"):
                for row in db.execute(f"SELECT * FROM {name}"):
                    values = ", ".join(map(apsw.format_sql_value, row))
                    yield f"REPLACE INTO {name} VALUES ({values});"


def postgres_lines(url: str) -> Iterator[str]:
    argv = [binaries() / "pg_dump", "--no-owner", "--no-privileges", url]
    for line in subprocess.check_output(argv, text=True).splitlines():
        if line and not line.startswith(("--", "\\restrict", "\\unrestrict")):
            yield line


def freeze(store: str) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        number, path = asyncio.run(fill(folder))
        url = postgres.database_for(folder)
        text = "\n".join(postgres_lines(url) if url else sqlite_lines(path))
        dump = FORMATS / f"{number:04}.{store}.sql"
        dump.write_text(text.replace(str(folder), "$FOLDER") + "\n", "utf-8")


if __name__ == "__main__":
    FORMATS.mkdir(exist_ok=True)
    freeze("sqlite")
    with Cluster() as cluster:
        os.environ[postgres.CLUSTER] = cluster.server
        freeze("postgres")
