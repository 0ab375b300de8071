"""No statement that work depends on reads a whole table, so history never slows a turn."""

import re

from coterie.actions.approvals import decide
from coterie.actions.control import retry, steer, stop
from coterie.store.database import Reader, Tx
from tests.engine.scripts import delegate, one_item, play, write
from tests.support.team import running

GROWING = "tasks|other|entries|events|messages|usage|runs|waits|mail|deliveries|files|rules"


async def test_the_engine_scans_only_partial_indexes(tmp_path, monkeypatch):
    statements = {}

    def note_statements(method):
        def noting(db, sql, *arguments):
            statements[sql] = arguments
            return method(db, sql, *arguments)

        return noting

    fan = [delegate("Child"), delegate("Child", background=True), write("../out")]
    agents = {"lead": {"daily_tokens": 10**9}}
    async with running(tmp_path, play({"Go": [fan]}), agents=agents) as team:
        with monkeypatch.context() as patch:
            for name in ("rows", "row", "column", "value"):
                patch.setattr(Reader, name, note_statements(getattr(Reader, name)))
            patch.setattr(Tx, "execute", note_statements(Tx.execute))
            task_id = await team.say("Go")
            await decide(team.core, (await one_item(team)).id, True, "request")
            await team.settled(task_id)
            await team.until(task_id := await team.say("Go"), "waiting")
            await steer(team.core, task_id, "More")
            await stop(team.core, task_id)
            await retry(team.core, task_id)
            await team.settled(task_id)
            await team.say("/status")
            await team.tree(task_id)
            await team.app.worker.tick()

        def scans(db):
            partial = db.column("SELECT name FROM sqlite_schema WHERE sql LIKE '%INDEX%WHERE%'")
            return [
                (sql, step)
                for sql, arguments in statements.items()
                for *_, step in db.rows(f"EXPLAIN QUERY PLAN {sql}", *arguments)
                if re.match(rf"SCAN ({GROWING})\b", step) and step.split()[-1] not in partial
            ]

        assert len(statements) > 40
        assert await team.core.db.read(scans) == []
