"""Every database format that was released still opens, and its work goes on.

`scripts/freeze_format.py` writes the dumps. If one fails here, add a migration.
"""

from contextlib import closing
from pathlib import Path

import apsw
import asyncpg
import pytest
from pgqueuer import AsyncpgDriver, Queries

from bench.postgres import psql
from coterie.actions.approvals import answer
from coterie.queries.memory import search_memories
from coterie.queries.search import search_messages
from tests.engine.scripts import value
from tests.support.clock import FakeClock
from tests.support.scripts import obeying
from tests.support.team import eventually, running

FORMATS = Path(__file__).with_name("formats")
NUMBERS = sorted({dump.name[:4] for dump in FORMATS.iterdir()})
SHAPE = {
    "sqlite": "SELECT s.name, c.name, c.type FROM sqlite_schema s"
    " LEFT JOIN pragma_table_info(s.name) c ORDER BY 1, 2",
    "postgres": "SELECT CAST(relname AS TEXT), CAST(attname AS TEXT), format_type(atttypid, NULL)"
    " FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0 AND NOT attisdropped"
    " WHERE relnamespace = to_regnamespace('public') AND relname NOT LIKE '%pgqueuer%'"
    " ORDER BY 1, 2",
}


def shape(team):
    return team.core.db.read(lambda db: db.rows(SHAPE[db.dialect]))


async def queue_is_current(url):
    connection = await asyncpg.connect(url)
    try:
        return not (await Queries(AsyncpgDriver(connection)).plan_upgrade()).statements
    finally:
        await connection.close()


@pytest.mark.parametrize("number", NUMBERS)
async def test_an_old_database_finishes_its_waiting_task(
    tmp_path, either_store, number, request, monkeypatch
):
    (tmp_path / "new").mkdir()
    async with running(tmp_path / "new") as team:
        fresh = await shape(team)

    dump = (FORMATS / f"{number}.{either_store}.sql").read_text("utf-8")
    dump, config = dump.replace("$FOLDER", str(tmp_path)), {}
    if either_store == "postgres":
        monkeypatch.setenv("OLD_DATABASE", url := request.getfixturevalue("postgres_url"))
        psql(url, dump)
        config = {"database": {"url_env": "OLD_DATABASE"}}
    else:
        (tmp_path / "home").mkdir()
        with closing(apsw.Connection(str(tmp_path / "home/state.db"))) as db, db:
            db.execute(dump)

    async with running(tmp_path, obeying, clock=FakeClock(), **config) as team:
        core = team.core
        assert await shape(team) == fresh, "A migration was edited after its format was frozen."
        assert (await team.posts())[0].text == "An old message about herons"
        assert await core.db.scan(lambda db: search_messages(db, "herons", 5))
        assert await core.db.scan(lambda db: search_memories(db, "lead", "walrus"))
        (question,) = await team.inbox()
        waiting = await value(team, "SELECT waiter FROM waits WHERE target = ?", question.id)
        await answer(core, question.id, text="Teal")
        assert (await team.settled(waiting)).outcome.text == "Teal"
        assert "herons" in team.fake.requests[-1].user_texts[0]
        assert (await team.ask("More")).status == "done"
        if either_store == "postgres":  # A sweep would hide a queue that was left out of date.
            await eventually(lambda: queue_is_current(url))
