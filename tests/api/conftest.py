import contextlib
import json

import httpx2
import pytest

from coterie.actions.access import create_token
from tests.support.server import bearer


@pytest.fixture
async def client_with():
    """A client of a team's server: with a new scoped token, or with no token at all."""
    async with contextlib.AsyncExitStack() as exits:

        async def client(team, name=None, agents=("lead",)):
            headers = {}
            if name:
                config = team.core.config
                secret = await team.core.db.write(lambda tx: create_token(tx, config, name, agents))
                headers = bearer(secret)
            made = httpx2.AsyncClient(base_url=team.url, headers=headers, timeout=90)
            return await exits.enter_async_context(made)

        yield client


@pytest.fixture
def events():
    """Each server-sent event of a response, as its id, name and data."""

    async def read(response):
        fields = {}
        async for line in response.aiter_lines():
            if line:
                name, _, value = line.partition(": ")
                fields[name] = value
            elif "data" in fields:
                yield fields.get("id"), fields["event"], json.loads(fields["data"])
                fields = {}

    return read
