import asyncio
import re
import socket
import sys
from dataclasses import replace

import msgspec
import pytest
from aiohttp import web

from coterie.domain.settings import BrowserSettings, NetworkSettings
from coterie.domain.tools import Risk, ToolError
from coterie.tools.browser.toolset import BrowserTools
from tests.support.clock import FakeClock
from tests.support.outside import need_program
from tests.support.seats import make_call, make_seat
from tests.support.sites import offered, redirect, serving, use

FORM = """<title>Shop</title><form action=/order><input name=item aria-label=Item>
<select name=size aria-label=Size><option value=s>Small<option value=l>Large</select></form>
<button onclick="if (confirm('Sure?')) this.textContent = 'Deleted'">Delete</button>
<a href=/help target=_blank>Help</a>"""

# Each attempt ends in success or failure, so "finished" means that all were really made.
PROBES = """<body><script>
const inner = 'INNER', ended = (target, ...events) =>
  new Promise(done => events.forEach(event => target.addEventListener(event, done)));
const tag = (name, src) => ended(
  document.body.appendChild(Object.assign(document.createElement(name), {src})), 'load', 'error');
const worker = new Worker(URL.createObjectURL(new Blob(
  [`fetch('http://${inner}/worker').catch(() => {}).then(() => postMessage(0))`])));
const peer = new RTCPeerConnection({iceServers: [{urls: 'stun:127.0.0.1:UDP_PORT'}]});
peer.createDataChannel('x');
const gathered = new Promise(done => peer.onicecandidate = e => e.candidate || done());
const own = new WebSocket(`ws://${location.host}/socket`);
Promise.allSettled([
  fetch(`http://${inner}/fetch`), fetch('/away'), tag('img', `http://${inner}/img`),
  tag('iframe', `http://${inner}/frame`), tag('script', `http://localhost:INNER_PORT/script`),
  ended(new WebSocket(`ws://${inner}/socket`), 'error', 'open'), ended(worker, 'message'),
  peer.setLocalDescription().then(() => gathered), ended(own, 'message'),
]).then(() => document.body.append('finished'));
</script>"""


async def order(request):
    response = web.Response(text=f"Ordered {request.query_string}")
    response.set_cookie("buyer", "ada")
    return response


async def whoami(request):
    return web.Response(text=f"Buyer {request.cookies.get('buyer')}")


async def greet(request):
    connection = web.WebSocketResponse()
    await connection.prepare(request)
    await connection.send_str("hello")
    await connection.receive()
    return connection


@pytest.fixture
async def site():
    pages = {"/": FORM, "/order": order, "/whoami": whoami, "/help": "Ask us", "/socket": greet}
    async with serving(pages) as site:
        yield site


@pytest.fixture
def seat(tmp_path, site):
    return make_seat(tmp_path, network=NetworkSettings(allow_private=(site.address,)))


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
async def browser(clock):
    pytest.importorskip("playwright")
    need_program("chromium")
    tools = BrowserTools(clock)
    yield tools
    await tools.close()


def ref(output, label):
    return re.search(rf'"{label}".*?\[ref=(\w+)\]', output.text)[1]


async def read_until(browser, seat, text):
    seen = ""
    async with asyncio.timeout(60):
        while text not in seen:
            seen += (await use(browser, seat, "browser_read")).text
    return seen


async def test_a_visit_and_a_second_session_that_shares_nothing(browser, seat, site):
    page = await use(browser, seat, "browser_open", url=site.url())
    assert page.outside and page.text.startswith(f"Shop\n{site.url()}\n")

    click = (await offered(browser, seat))["browser_click"]
    intent = click.intent(make_call(seat), {"ref": ref(page, "Delete")})
    assert (intent.url, intent.preview) == (site.url(), f'Click button "Delete" on {site.url()}')
    page = await use(browser, seat, "browser_click", ref=ref(page, "Delete"))
    assert "Deleted" in page.text and "Accepted a dialog: Sure?" in page.text
    for wrong in ("e999", "e1 >> css=a"):
        with pytest.raises(ToolError, match="browser_read"):
            await use(browser, seat, "browser_click", ref=wrong)

    for full_page in (False, True):
        [image] = (await use(browser, seat, "browser_screenshot", full_page=full_page)).files
        assert image.data.startswith(b"\xff\xd8")

    page = await use(browser, seat, "browser_type", ref=ref(page, "Size"), text="Large")
    await use(browser, seat, "browser_type", ref=ref(page, "Item"), text="tea", submit=True)
    await read_until(browser, seat, "Ordered item=tea&size=l")

    other = replace(seat, task=msgspec.structs.replace(seat.task, session_id="s_2"))
    assert "Buyer None" in (await use(browser, other, "browser_open", url=site.url("/whoami"))).text
    assert "Buyer ada" in (await use(browser, seat, "browser_open", url=site.url("/whoami"))).text

    page = await use(browser, seat, "browser_open", url=site.url())
    await use(browser, seat, "browser_click", ref=ref(page, "Help"))
    await read_until(browser, seat, "Ask us")


async def test_a_page_reaches_no_private_address_by_any_means(browser, seat, site):
    async with serving({"/": "secret"}) as inner:
        with socket.socket(type=socket.SOCK_DGRAM) as udp:
            udp.bind(("127.0.0.1", 0))
            udp.setblocking(False)
            site.pages["/away"] = redirect(inner.url())
            site.pages["/probes"] = (
                PROBES.replace("INNER_PORT", str(inner.port))
                .replace("INNER", inner.address)
                .replace("UDP_PORT", str(udp.getsockname()[1]))
            )
            for url in (inner.url(), site.url("/away")):
                output = await use(browser, seat, "browser_open", url=url)
                assert output.error and f'"{inner.address}" to network.allow_private' in output.text
            await use(browser, seat, "browser_open", url=site.url("/probes"))
            await read_until(browser, seat, "finished")
            assert inner.seen == []
            with pytest.raises(BlockingIOError):
                udp.recv(1)

        # An edit of the config applies to the open window, both ways.
        network = NetworkSettings(allow_private=(inner.address,))
        seat.settings.config = msgspec.structs.replace(seat.settings.config, network=network)
        assert "secret" in (await use(browser, seat, "browser_open", url=inner.url())).text
        assert (await use(browser, seat, "browser_open", url=site.url("/help"))).error


async def test_it_closes_when_idle_and_starts_again(browser, seat, site, clock):
    await use(browser, seat, "browser_open", url=site.url())
    process = browser._chromium._browser
    closed = asyncio.Event()
    process.on("disconnected", lambda _: closed.set())
    clock.advance(200)
    await use(browser, seat, "browser_read")
    clock.advance(200)
    assert "Shop" in (await use(browser, seat, "browser_read")).text
    clock.advance(301)
    await asyncio.wait_for(closed.wait(), 60)
    with pytest.raises(ToolError, match="browser_open"):
        await use(browser, seat, "browser_read")
    assert "Shop" in (await use(browser, seat, "browser_open", url=site.url())).text

    await browser._chromium._browser.close()
    assert "Shop" in (await use(browser, seat, "browser_open", url=site.url())).text


async def test_a_page_that_spins_is_closed_and_the_next_opens(browser, seat, site, monkeypatch):
    site.pages["/spin"] = "<script>for (;;);</script>"
    await use(browser, seat, "browser_open", url=site.url())
    with monkeypatch.context() as patch, pytest.raises(ToolError, match="stopped responding"):
        patch.setattr("coterie.tools.browser.chromium._CALL_SECONDS", 1)
        await use(browser, seat, "browser_open", url=site.url("/spin"))
    assert "Shop" in (await use(browser, seat, "browser_open", url=site.url())).text


async def test_only_clicking_and_typing_have_effects(seat):
    tools = await offered(BrowserTools(), seat)
    effects = {name for name, tool in tools.items() if tool.risk is not Risk.WEB}
    assert effects == {"browser_click", "browser_type"}
    with pytest.raises(ToolError, match="Only http"):
        await tools["browser_open"].run(make_call(seat), {"url": f"file://{seat.workspace}"})


async def test_a_missing_chromium_is_explained(browser, tmp_path, site):
    seat = make_seat(tmp_path, browser=BrowserSettings(executable=str(tmp_path / "none")))
    with pytest.raises(ToolError, match=r"browser\.executable"):
        await use(browser, seat, "browser_open", url=site.url())


async def test_a_missing_extra_is_explained(seat, site, monkeypatch):
    monkeypatch.delitem(sys.modules, "coterie.tools.browser.chromium", raising=False)
    monkeypatch.setitem(sys.modules, "playwright.async_api", None)
    with pytest.raises(ToolError, match="`browser` extra"):
        await use(BrowserTools(), seat, "browser_open", url=site.url())
