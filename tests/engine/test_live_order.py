"""Live text keeps its place among the events, which take longer to arrive."""

import asyncio

from coterie.domain.events import Live
from coterie.store.feed import Feed
from tests.fakes.provider import Reply, call, in_order
from tests.support.team import eventually, running


class Lagging:
    """Storage as a busy process sees it."""

    def __init__(self, db):
        self.db, self.on_events, self.caught_up = db, db.on_events, asyncio.Event()

    async def read(self, view):
        await self.caught_up.wait()
        return await self.db.read(view)


async def test_a_reply_does_not_overtake_the_step_before_it(tmp_path):
    script = in_order(Reply("Looking.", [call("glob", pattern="*")]), "Found.")
    async with running(tmp_path, script) as team:
        lagging, own, heard = Lagging(team.core.db), team.core.feed, []
        elsewhere = Feed(lagging, own.cursor)
        own.relay = elsewhere.receive
        with elsewhere.listening(None, heard.append):
            await team.ask("Go")
            lagging.caught_up.set()
            await eventually(lambda: elsewhere.cursor >= own.cursor)
        elsewhere.close()
    shown = [n.delta.text if isinstance(n, Live) else "|" * (n.type == "step") for n in heard]
    assert "".join(shown) == "Looking.|Found."
