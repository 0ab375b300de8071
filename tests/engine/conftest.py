import contextlib
import itertools

import pytest

from tests.support.team import running


@pytest.fixture
def storage(either_store):
    """A function that gives the config of a fresh, empty database. Every test here uses it."""
    return dict


@pytest.fixture
async def start(tmp_path, storage):
    """`await start(script, **config)` gives a running `Team`, which stops with the test."""
    numbers = itertools.count()
    async with contextlib.AsyncExitStack() as exits:

        async def start(script=lambda seen: "ok", **config):
            folder = tmp_path / f"team-{next(numbers)}"
            folder.mkdir()
            return await exits.enter_async_context(running(folder, script, **storage(), **config))

        yield start
