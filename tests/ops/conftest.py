import pytest

from coterie.actions.board import NewCard, create_card
from coterie.actions.memory import remember
from coterie.actions.posting import Posting, start_thread
from coterie.actions.projects import create_channel, create_project
from coterie.actions.schedules import NewSchedule, create_schedule
from coterie.domain.files import File
from tests.support.scripts import order


@pytest.fixture
def fill():
    """Gives a team on the `obeying` script some of everything. Returns a task left waiting."""

    async def fill(team):
        core = team.core
        file = File("a.bin", "application/octet-stream", bytes(range(256)))
        await team.ask("Odd text: \0 \uffff 한글 🙂", files=[file])
        await team.ask(order("delegate", task="Look around"))
        await remember(core, "lead", "The walrus lives in Oslo")
        await team.settled((await create_card(core, NewCard(title="A card"))).id)
        await create_schedule(core, NewSchedule(when="0 0 1 1 *", text="Happy new year"))
        project = await create_project(core, "Shop", str(team.workspace))
        channel = await create_channel(core, project.id, "ideas")
        posted = await start_thread(core, channel.id, Posting("@lead hello"))
        await team.settled(posted.tasks[0])
        waiting = await team.say(order("ask", question="Which colour?"), "web:asking")
        await team.until(waiting, "waiting")
        return waiting

    return fill
