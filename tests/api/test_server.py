import asyncio
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx2
import openai
import pytest

from coterie.app.application import load_settings
from coterie.app.server import open_server, supervise
from coterie.config.home import find_home
from coterie.config.serving import server_url
from coterie.domain.errors import Conflict
from tests.fakes.provider import Gate, Reply, in_order
from tests.support.clock import FakeClock
from tests.support.server import bearer, serving


def test_a_real_server_stops_and_dies_without_losing_or_repeating_work(tmp_path, on_sqlite):
    gate = Gate()
    with (
        serving(tmp_path, in_order(Reply("Once", hold=gate))) as server,
        ThreadPoolExecutor() as pool,
    ):
        second = server.command("serve", "--listen", "127.0.0.1:0")
        assert second.returncode == 1
        assert f"already running on {server.home} at {server.url}" in second.stderr

        token = server.command("tokens", "create", "bot", "-a", "lead").stdout.strip()
        client = openai.OpenAI(base_url=f"{server.url}/v1", api_key=token, max_retries=30)
        asking = pool.submit(client.responses.create, model="coterie/lead", input="Hi")
        gate.wait()
        events = f"{server.url}/api/chat/main/events"
        with httpx2.stream("GET", events, headers=bearer(server.token)):
            assert server.stop() == 0
        server.start()
        gate.wait(2)
        server.kill()
        assert server_url(find_home(server.environ)) is None
        server.start()
        gate.release()
        assert asking.result().output_text == "Once"
        (task,) = server.get("/api/tasks")["tasks"]
        assert [run["ending"] for run in task["runs"]] == ["handed_back", "crashed", "answered"]
        assert "Traceback" not in server.log
        client.close()


async def test_it_starts_with_no_agents_and_says_so():
    settings = load_settings(os.environ)
    async with open_server(settings, listen="127.0.0.1:0") as (_, url):
        assert server_url(settings.home) == url
        token = settings.home.token.read_text().strip()
        async with httpx2.AsyncClient(base_url=url, headers=bearer(token)) as http:
            refused = await http.post("/api/chat", json={"conversation": "a", "text": "Hi"})
            assert "no agents yet" in refused.json()["error"]["message"]
            document = (await http.get("/openapi.json")).json()
            assert "requestBody" in document["paths"]["/v1/chat/completions"]["post"]
    assert server_url(settings.home) is None


async def test_a_taken_port_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        listen = f"127.0.0.1:{taken.getsockname()[1]}"
        with pytest.raises(Conflict, match=f"Cannot listen on {listen}.*http.listen"):
            async with open_server(load_settings(os.environ), listen=listen):
                pass


async def test_a_service_that_crashes_is_restarted_ever_more_slowly():
    clock = FakeClock(auto=True)

    async def service(core):
        if len(clock.slept) < 8:
            raise RuntimeError("broken")

    await asyncio.wait_for(supervise(service, SimpleNamespace(clock=clock)), 60)
    assert clock.slept == [1, 2, 4, 8, 16, 32, 60, 60]
