"""The order in which a backlog of messages becomes searchable."""

from coterie.actions.reading import _index_batch, index_messages
from coterie.queries.search import search_messages, unindexed
from tests.pages.test_views import say_all
from tests.support.team import running


async def test_a_first_search_starts_at_the_newest_and_later_messages_go_first(
    tmp_path, either_store
):
    async with running(tmp_path) as team:
        db = team.core.db

        async def found(word):
            return len(await db.read(lambda db: search_messages(db, word, 5)))

        await db.write(say_all(("web:a", f"word{n}") for n in range(350)))
        await db.write(_index_batch)
        assert [await found("word349"), await found("word0")] == [1, 0]
        assert await db.read(unindexed) == 250
        await team.ask("Latecomer")
        await db.write(_index_batch)
        assert [await found("latecomer"), await found("word0")] == [1, 0]
        await index_messages(team.core)
        assert await db.read(lambda db: db.value("SELECT count(*) FROM message_words")) == 352
        assert await db.read(unindexed) == 0
