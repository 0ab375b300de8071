import contextlib
import time

import pytest
import pytest_asyncio

from coterie.config.login import login_link
from tests.support.browser import chromium, tab
from tests.support.scripts import obeying
from tests.support.server import in_process


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def browser():
    async with chromium() as shared:
        yield shared


@pytest.fixture
def workspace(browser, tmp_path):
    """`async with workspace(...) as (team, page)`: a server, and a tab that is signed in to it."""

    @contextlib.asynccontextmanager
    async def opened(script=obeying, at="/", **config):
        async with in_process(tmp_path, script, **config) as team:
            link = login_link(team.url, team.token, time.time(), at)
            async with tab(browser, team.url, link) as page:
                yield team, page

    return opened
