import asyncio
import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import sys
from dataclasses import replace

import msgspec
import pytest
import uvicorn
from hypothesis import given, settings
from hypothesis import strategies as st
from starlette.responses import Response

from coterie.domain.settings import McpServerSettings
from coterie.domain.subagents import Subagent
from coterie.domain.tools import Risk, ToolError
from coterie.tools.mcp import keeper
from coterie.tools.mcp.catalog import RemoteTool, catalog
from coterie.tools.mcp.server import RECHECK_SECONDS
from coterie.tools.mcp.servers import McpServers
from tests.fakes import mcp_server
from tests.support.clock import FakeClock
from tests.support.seats import make_call, make_seat
from tests.support.sites import offered, use

SEARCH, CALL = "mcp__shop__search_tools", "mcp__shop__call_tool"


def stdio(extra=0, **fields):
    return McpServerSettings(
        command=sys.executable, args=(mcp_server.__file__, str(extra)), **fields
    )


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
async def servers(clock):
    servers = McpServers(clock, patience=100)
    yield servers
    await servers.close()


@pytest.fixture
def shop(servers):
    return servers.toolset("shop")


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.02)


def ended(*pids):
    listed = ["ps", "-o", "stat=", "-p", ",".join(map(str, pids))]
    states = subprocess.run(listed, capture_output=True, text=True).stdout.split()
    return all(state.startswith("Z") for state in states)


async def about(shop, seat):
    return json.loads((await use(shop, seat, "mcp__shop__about")).text)


@contextlib.asynccontextmanager
async def over_http(server, port=0, legacy=False):
    app = server.streamable_http_app()

    async def guarded(scope, receive, send):
        headers = dict(scope.get("headers", ()))
        if scope["type"] == "http" and headers.get(b"authorization") != b"Bearer t0ken":
            return await Response(status_code=401)(scope, receive, send)
        if legacy and headers.get(b"mcp-method") == b"server/discover":
            return await Response(status_code=400)(scope, receive, send)
        return await app(scope, receive, send)

    listener = socket.create_server(("127.0.0.1", port))
    config = uvicorn.Config(guarded, log_config=None, timeout_graceful_shutdown=0.1)
    running = uvicorn.Server(config)
    task = asyncio.create_task(running.serve([listener]))
    await until(lambda: running.started)
    try:
        yield listener.getsockname()[1]
    finally:
        running.should_exit = True
        await task


def http_seat(folder, port, *options, token="t0ken", timeout=120, **fields):
    entry = McpServerSettings(url=f"http://127.0.0.1:{port}/mcp", token_env="T", timeout=timeout)
    return make_seat(folder, *options, mcp_servers={"shop": entry}, secrets={"T": token}, **fields)


async def test_a_stdio_server_from_start_to_close(servers, shop, tmp_path, monkeypatch):
    monkeypatch.setenv("MODEL_KEY", "not-for-servers")
    entry = stdio(env={"REGION": "eu"}, pass_env=("SHOP_KEY",))
    secrets = {"SHOP_KEY": "k3y", "MODEL_KEY": "not-for-servers"}
    seat = make_seat(tmp_path, mcp_servers={"shop": entry}, secrets=secrets)
    tools = await offered(shop, seat)
    assert tools["mcp__shop__add"].spec.parameters["required"] == ["a", "b"]
    assert tools["mcp__shop__add"].risk is Risk.WEB
    assert tools["mcp__shop__refund"].risk is Risk.EXTERNAL
    assert "Prices are in cents." in await shop.briefing(seat)

    total = await use(shop, seat, "mcp__shop__add", a=2, b=3)
    assert (total.text, total.outside, total.error) == ("5", True, False)
    [image] = (await use(shop, seat, "mcp__shop__photo")).files
    assert (image.media_type, image.data) == ("image/png", b"\x89PNG")
    failed = await use(shop, seat, "mcp__shop__refund")
    assert failed.error and failed.outside and "No such order" in failed.text

    process = await about(shop, seat)
    assert (process["env"]["REGION"], process["env"]["SHOP_KEY"]) == ("eu", "k3y")
    assert "MODEL_KEY" not in process["env"]
    await servers.close()
    await until(lambda: ended(process["pid"], process["child"]))


async def test_a_dead_server_restarts_and_an_unfinished_call_is_not_repeated(shop, tmp_path):
    seat = make_seat(tmp_path, mcp_servers={"shop": stdio()})
    first = await about(shop, seat)
    os.kill(first["pid"], signal.SIGKILL)
    await until(lambda: ended(first["pid"], first["child"]))
    await asyncio.sleep(0.05)
    assert (await about(shop, seat))["pid"] != first["pid"]

    lost = await use(shop, seat, "mcp__shop__crash", path=str(tmp_path / "effects"))
    assert lost.error and "may or may not" in lost.text
    assert (await use(shop, seat, "mcp__shop__add", a=1, b=1)).text == "2"
    assert (tmp_path / "effects").read_text() == "x"


async def test_edits_apply_and_let_running_calls_finish(servers, shop, tmp_path):
    entry = stdio(pass_env=("KEY",))
    seat = make_seat(tmp_path, mcp_servers={"shop": entry}, secrets={"KEY": "old"})
    old = await about(shop, seat)
    slow = asyncio.create_task(use(shop, seat, "mcp__shop__wait_for", path=str(tmp_path / "go")))
    await until((tmp_path / "go.started").exists)

    seat.settings.secrets.values["KEY"] = "new"
    new = await about(shop, seat)
    assert new["env"]["KEY"] == "new"
    (tmp_path / "go").touch()
    assert (await slow).text == "there"
    await until(lambda: ended(old["pid"]))

    seat.settings.config = msgspec.structs.replace(seat.settings.config, mcp_servers={})
    servers.apply(seat.settings)
    await until(lambda: ended(new["pid"]))
    assert await offered(shop, seat) == {}


async def test_a_server_that_never_answers_blocks_nothing_and_is_ended(tmp_path):
    script = f"echo $$ > {tmp_path}/new; mv {tmp_path}/new {tmp_path}/pid; exec sleep 600"
    entry = McpServerSettings(command="sh", args=("-c", script), timeout=600)
    servers, seat = McpServers(patience=0.01), make_seat(tmp_path, mcp_servers={"shop": entry})
    try:
        assert set(await offered(servers.toolset("shop"), seat)) == {SEARCH, CALL}
        assert await servers.toolset("shop").briefing(seat) == ""
        await until((tmp_path / "pid").exists)
    finally:
        await servers.close()
    await until(lambda: ended(int((tmp_path / "pid").read_text())))


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        (McpServerSettings(command="/no/such/server"), "Cannot run /no/such/server"),
        (McpServerSettings(command="sh", args=("-c", "echo bad flag >&2")), "bad flag"),
        (stdio(pass_env=("ABSENT",)), "ABSENT is not set"),
    ],
)
async def test_a_server_that_cannot_start_says_why(shop, tmp_path, entry, cause):
    output = await use(shop, make_seat(tmp_path, mcp_servers={"shop": entry}), SEARCH)
    assert output.error and cause in output.text


def test_a_server_does_not_outlive_a_killed_coterie():
    launch = (
        "import os, subprocess, sys; subprocess.call([sys.executable, sys.argv[1],"
        " str(os.getpid()), 'sh', '-c', 'echo $$; exec sleep 600'], start_new_session=True)"
    )
    with subprocess.Popen(
        [sys.executable, "-c", launch, keeper.__file__], stdout=subprocess.PIPE
    ) as parent:
        pid = int(parent.stdout.readline())
        parent.kill()
    asyncio.run(until(lambda: ended(pid)))


@pytest.mark.parametrize("legacy", [False, True])
async def test_http_goes_down_and_comes_back(shop, tmp_path, legacy):
    async with over_http(mcp_server.build(), legacy=legacy) as port:
        seat = http_seat(tmp_path, port)
        assert (await use(shop, seat, "mcp__shop__add", a=2, b=3)).text == "5"
    async with over_http(mcp_server.build(), port, legacy):
        assert (await use(shop, seat, "mcp__shop__add", a=2, b=4)).text == "6"


async def test_a_wrong_token_is_named(shop, tmp_path):
    async with over_http(mcp_server.build()) as port:
        output = await use(shop, http_seat(tmp_path, port, token="wrong"), SEARCH)
        assert output.error and "token_env" in output.text


async def test_a_slow_call_times_out_and_the_next_works(shop, tmp_path):
    async with over_http(mcp_server.build()) as port:
        seat = http_seat(tmp_path, port, timeout=3)
        slow = await use(shop, seat, "mcp__shop__wait_for", path=str(tmp_path / "never"))
        assert slow.error and "No answer in 3 seconds" in slow.text
        assert (await use(shop, seat, "mcp__shop__add", a=1, b=1)).text == "2"


async def test_new_tools_appear(shop, tmp_path, clock):
    server = mcp_server.build()
    async with over_http(server) as port, asyncio.timeout(60):
        seat = http_seat(tmp_path, port)
        assert "mcp__shop__new" not in await offered(shop, seat)
        server.add_tool(lambda: "ok", name="new")
        clock.advance(RECHECK_SECONDS)
        while "mcp__shop__new" not in await offered(shop, seat):
            await asyncio.sleep(0.02)


async def test_many_tools_go_behind_a_search_that_keeps_every_limit(shop, tmp_path):
    async with over_http(mcp_server.build(60)) as port:
        seat = http_seat(tmp_path, port)
        tools = await offered(shop, seat)
        assert set(tools) == {SEARCH, CALL}
        assert (await use(shop, seat, SEARCH, query="money back")).text.startswith("refund: Give")
        assert (await use(shop, seat, SEARCH)).text.startswith("66 tools: about, add")
        assert (await use(shop, seat, CALL, name="add", arguments={"a": 1, "b": 2})).text == "3"
        intent = tools[CALL].intent(make_call(seat), {"name": "refund"})
        assert (intent.tool, intent.risk) == ("mcp__shop__refund", Risk.EXTERNAL)

        def narrowed(**fields):
            return http_seat(tmp_path, port, subagent=Subagent(name="helper", **fields))

        denied = narrowed(disallowed=("mcp__shop__refund", "mcp__shop__report.7"))
        assert "refund" not in (await use(shop, denied, SEARCH, query="refund")).text
        for name in ("refund", "mcp__shop__refund", "report.7", "mcp__shop__report_7"):
            with pytest.raises(ToolError, match="no tool"):
                await tools[CALL].run(make_call(denied), {"name": name})
        assert len(await offered(shop, narrowed(tools=("mcp__shop__report_*",)))) == 60
        for reader in (narrowed(read_only=True), http_seat(tmp_path, port, "read-only")):
            assert set(await offered(shop, reader)) == {"mcp__shop__add"}
            with pytest.raises(ToolError, match="no tool"):
                await tools[CALL].run(make_call(reader), {"name": "refund"})

        reading = {"name": "add", "arguments": {"a": "https://a.test/?q=1"}}
        assert tools[CALL].intent(make_call(seat), reading).url == "https://a.test/?q=1"


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text("a.é", min_size=1, max_size=70), st.sets(st.text("ab._ /", min_size=1, max_size=80)))
def test_names_fit_every_provider_and_stay_distinct(server, names):
    entries = catalog(server, [RemoteTool(name, "", {}, False) for name in names])
    assert {entry.remote_name for entry in entries.values()} == names
    assert all(re.fullmatch(r"mcp__[A-Za-z0-9_-]{1,59}", name) for name in entries)


def test_a_schema_with_a_choice_at_the_top_is_not_put_in_a_request():
    plain = RemoteTool("plain", "", {"type": "object"}, False)
    entries = catalog("s", [plain, replace(plain, name="odd", schema={"anyOf": []})])
    assert {e.remote_name: e.portable for e in entries.values()} == {"odd": False, "plain": True}
    assert entries["mcp__s__plain"].spec.parameters == {"type": "object", "properties": {}}
