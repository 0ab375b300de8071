import contextlib

import pytest

from tests.support.projects import Room
from tests.support.team import running


@pytest.fixture
def room(tmp_path):
    """`async with room(script, max_runs=1, **config) as room`."""

    @contextlib.asynccontextmanager
    async def open_room(script=lambda seen: "ok", *, max_runs=4, agents=None, **config):
        agents = agents or {"lead": {}, "builder": {}, "reviewer": {}}
        async with running(tmp_path, script, agents=agents, **config) as team:
            yield await Room.open(team, max_runs=max_runs)

    return open_room
