"""What goes over the wire besides the body: credentials, proxies, redirects and compression."""

import asyncio
import base64

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from coterie.domain.entries import User
from coterie.domain.models import ModelError
from tests.models.rig import WIRES


@pytest.fixture
async def gateway(rig):
    """Passes each call on to the fake provider, and sends back its reply compressed."""

    async def handle(request):
        server.seen.append(request)
        if server.redirect:
            return web.Response(status=307, headers={"Location": f"{rig.fake.url}/elsewhere"})
        headers = {name: value for name, value in request.headers.items() if name != "Host"}
        url = rig.fake.url.removesuffix("/v1") + request.path
        async with aiohttp.request("POST", url, headers=headers, data=await request.read()) as got:
            reply = web.Response(body=await got.read(), content_type=got.content_type)
        reply.enable_compression(web.ContentCoding.gzip)
        return reply

    server = RawTestServer(handle)
    server.seen, server.redirect = [], False
    async with server:
        yield server


@pytest.mark.parametrize("name", WIRES)
async def test_calls_made_together_each_send_their_own_body(rig, gateway, name):
    rig.fake.script = lambda seen: str(len(seen.last_user))
    rig.configure(name, base_url=f"http://127.0.0.1:{gateway.port}/v1")
    sizes = (5, 50_000, 1)
    replies = await asyncio.gather(*(rig.ask(f"{name}/m", User("x" * size)) for size in sizes))
    assert [reply.text for reply in replies] == list(map(str, sizes))
    sent = {header.lower() for request in gateway.seen for header in request.headers}
    assert not [header for header in sent if "idempotency" in header or "stainless" in header]


@pytest.mark.parametrize("name", WIRES)
async def test_a_password_in_the_address_is_sent_as_basic_authentication(rig, gateway, name):
    rig.configure(name, base_url=f"http://ann:p%40ss@127.0.0.1:{gateway.port}/v1")
    await rig.ask(f"{name}/m")
    (request,) = gateway.seen
    assert request.headers["Authorization"] == f"Basic {base64.b64encode(b'ann:p@ss').decode()}"


@pytest.mark.parametrize("name", WIRES)
async def test_the_environments_proxy_is_used_for_all_but_loopback(rig, gateway, name, monkeypatch):
    for variable in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{gateway.port}")
    await rig.ask(f"{name}/m")
    assert not gateway.seen
    rig.configure(name, base_url="http://127.0.0.2:9/v1")  # Not one of the usual loopback names.
    await rig.ask(f"{name}/m")
    assert [request.headers["Host"] for request in gateway.seen] == ["127.0.0.2:9"]


@pytest.mark.parametrize("name", WIRES)
async def test_a_redirect_is_not_followed(rig, gateway, name):
    gateway.redirect = True
    rig.configure(name, base_url=f"http://127.0.0.1:{gateway.port}/v1")
    with pytest.raises(ModelError, match="Redirect"):
        await rig.ask(f"{name}/m")
    assert not rig.fake.requests
