"""What pages do with more than they show at once."""

import random

import lxml.html

from coterie.queries.usage import Spent, spent_by, spent_over
from tests.fakes.provider import HttpError, Reply, call
from tests.support.server import in_process
from tests.support.team import running


async def test_the_days_add_up_to_what_the_database_sums(tmp_path, either_store):
    chance = random.Random(1)

    def spend(tx):
        for at in range(100, 300):
            model, usd = chance.choice([("free", 0.0), ("unknown", None), ("paid", at / 4)])
            agent = chance.choice(["a", "b"]) if usd is not None else chance.choice(["a", "c"])
            tx.execute(
                "INSERT INTO usage (at, task_id, root_id, agent, model, input, output, cache_read,"
                " cache_write, usd) VALUES (?, 't', 't', ?, ?, ?, ?, ?, ?, ?)",
                *(float(at), agent, model, *chance.choices(range(999), k=4), usd),
            )

    async with running(tmp_path) as team:
        db = team.core.db
        await db.write(spend)
        found = await db.scan(lambda db: spent_over(db, [0.0, 100.0, 150.0, 300.0]))
        assert [period.calls for period in found.periods] == [0, 50, 150]
        for table, by in ((found.agents, "agent"), (found.models, "model")):
            summed = await db.scan(lambda db, by=by: spent_by(db, by, 0.0))
            assert list(table.items()) == list(summed.items())
        assert found.models["unknown"].usd is None and found.models["free"].usd == 0
        everything = await db.scan(lambda db: spent_by(db, "request", 0.0))
        assert sum(found.periods, Spent()) == everything["t"]


async def test_a_wide_tree_folds_only_what_needs_no_look(tmp_path, monkeypatch):
    monkeypatch.setattr("coterie.web.pages.tasks._NODES", 3)

    def script(seen):
        if seen.last_user.startswith("Part"):
            return HttpError(401) if seen.last_user.startswith("Part 5.") else "Read"
        parts = [call("delegate", task=f"Part {n}.") for n in range(8)]
        return "Done" if seen.results else Reply(calls=parts)

    async with in_process(tmp_path, script) as team:
        root = (await team.ask("Split it")).id
        parts = (await team.http.get(f"/api/tasks/{root}")).json()["children"]

        async def shown(path):
            page = lxml.html.fromstring((await team.http.get(path)).text)
            assert "8 done" in page.text_content()
            ids = [node.get("id").removeprefix("node-") for node in page.find_class("node")]
            return ids, page.xpath("//a[@href='?whole=1']/text()")

        assert await shown(f"/tasks/{parts[7]}") == (
            [root, *(parts[n] for n in (0, 1, 5, 7))],
            ["Show 4 more, done or queued"],
        )
        assert await shown(f"/tasks/{root}?whole=1") == ([root, *parts], [])
