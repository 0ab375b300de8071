import contextlib
import itertools

import pytest

from tests.support.a2a import token_for, visiting
from tests.support.server import in_process


@pytest.fixture
async def exits():
    async with contextlib.AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def start(tmp_path, exits):
    """`await start(script, **config)` gives a server that serves A2A."""
    numbers = itertools.count()

    async def start(script=lambda seen: "ok", **config):
        folder = tmp_path / f"team-{next(numbers)}"
        folder.mkdir()
        config = {"a2a": {"serve": True}} | config
        return await exits.enter_async_context(in_process(folder, script, **config))

    return start


@pytest.fixture
def visit(exits):
    """`await visit(team)` gives the official client, with a new scoped token."""

    async def visit(team, *dialect, name="guest", agents=(), path=""):
        token = await token_for(team, name, *agents)
        return await exits.enter_async_context(visiting(team.url + path, token, *dialect))

    return visit
