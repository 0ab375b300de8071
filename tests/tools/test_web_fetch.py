import asyncio
import gzip
import subprocess
import sys

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coterie.domain.settings import NetworkSettings
from coterie.domain.tools import Risk, ToolError
from coterie.tools.web.documents import paginate
from coterie.tools.web.download import MAX_BYTES
from coterie.tools.web.guard import Refused
from coterie.tools.web.toolset import WebTools
from tests.support.seats import make_call, make_seat
from tests.support.sites import answer, offered, redirect, serving, use

ARTICLE = """<!doctype html><html><head><title>Tea guide</title><style>p{}</style></head><body>
<nav><a href="/">Menu item</a></nav><script>tracking()</script>
<form><main><h2>Brewing</h2><p>Use <b>soft</b> water. <a href="../more?a=1&amp;b=2">More</a></p>
<img alt="pot" src="data:image/png;base64,AAAA"><pre><code>steep(3)\n  pour()</code></pre>
<table><tr><th>Tea</th><th>°C</th></tr><tr><td>緑茶</td><td>70</td></tr></table></main></form>
<footer>Copyright</footer></body></html>"""


def pdf(*texts):
    objects = ["<</Type/Catalog/Pages 2 0 R>>", "", "<</Type/Font/Subtype/Type1/BaseFont/Courier>>"]
    kids = ""
    for text in texts:
        stream, number = f"BT /F 12 Tf 9 9 Td ({text}) Tj ET", len(objects) + 1
        kids += f"{number} 0 R "
        objects += [
            f"<</Type/Page/Parent 2 0 R/Contents {number + 1} 0 R/MediaBox[0 0 99 99]"
            "/Resources<</Font<</F 3 0 R>>>>>>",
            f"<</Length {len(stream)}>>\nstream\n{stream}\nendstream",
        ]
    objects[1] = f"<</Type/Pages/Kids[{kids}]/Count {len(texts)}>>"
    body, table = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    trailer = f"trailer\n<</Root 1 0 R/Size {len(objects) + 1}>>\nstartxref\n{len(body)}\n%%EOF"
    return (body + table + trailer).encode()


@pytest.fixture
async def site():
    async with serving() as site:
        yield site


@pytest.fixture
def seat(tmp_path, site):
    return make_seat(tmp_path, network=NetworkSettings(allow_private=(site.address,)))


@pytest.fixture
def fetch(site, seat):
    async def fetch(page, **options):
        site.pages["/a/doc"] = page
        return await use(WebTools(**options), seat, "web_fetch", url=site.url("/a/doc"))

    return fetch


async def test_html_becomes_markdown_without_the_page_furniture(fetch, site):
    output = await fetch(ARTICLE)
    assert output.outside and not output.error
    assert output.text.startswith("# Tea guide\n\n## Brewing\n\nUse **soft** water.")
    for kept in (f"[More]({site.url('/more?a=1&b=2')})", "steep(3)\n  pour()", "| 緑茶 | 70 |"):
        assert kept in output.text
    for dropped in ("Menu item", "tracking", "Copyright", "AAAA"):
        assert dropped not in output.text


@pytest.mark.parametrize(
    ("body", "content_type", "expected"),
    [
        ("<p>Grüße".encode(), "text/html", "Grüße"),
        ("<meta charset=shift_jis><p>緑茶".encode("shift_jis"), "text/html", "緑茶"),
        ("<?xml version='1.0' encoding='utf-8'?><p>é</p>".encode(), "application/xhtml+xml", "é"),
        ("Grüße <b>".encode("latin-1"), "text/plain; charset=iso-8859-1", "Grüße <b>"),
        (b'{"a": 1}', "application/json", '{"a": 1}'),
        (b"<div>" * 1000 + b"deep", "text/html", "deep"),
        (b"", "text/html", "(No text. The page may need JavaScript.)"),
    ],
    ids=["unlabelled", "meta", "xhtml", "latin-1", "json", "nested", "empty"],
)
async def test_text_as_sites_send_it(fetch, body, content_type, expected):
    assert (await fetch(answer(body, content_type))).text == expected


@pytest.mark.parametrize("depth", [1500, 5000])
async def test_a_page_that_the_parser_gives_up_on_says_so(fetch, depth):
    text = (await fetch("<p>top</p>" + "<div>" * depth + "bottom")).text
    assert text.startswith("top") and "Part of the page is missing" in text


async def test_a_pdf_is_read_whatever_its_label(fetch):
    output = await fetch(answer(pdf("First", "Second"), "application/octet-stream"))
    assert output.text == "[PDF page 1]\nFirst\n\n[PDF page 2]\nSecond"


@pytest.mark.parametrize(
    ("body", "media_type"),
    [(b"\x89PNG", "image/png"), (pdf(""), "application/pdf")],
    ids=["a", "b"],
)
async def test_images_and_scans_come_as_files(fetch, body, media_type):
    [file] = (await fetch(answer(body, media_type))).files
    assert (file.media_type, file.data) == (media_type, body)


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        (answer(b"Slow down", status=429), "HTTP 429\n\nSlow down"),
        (answer(b"%PDF-1.4 broken", "application/pdf"), "Could not read this PDF"),
        (answer(b"PK\3\4\0\0", "application/zip"), "application/zip"),
        (redirect("file:///etc/hostname"), "Only http and https"),
    ],
)
async def test_errors_that_quote_the_site_are_outside_text(fetch, page, expected):
    output = await fetch(page)
    assert output.error and output.outside and expected in output.text


async def test_private_addresses_are_refused_directly_and_after_a_redirect(fetch, seat):
    async with serving({"/": "secret"}) as inner:
        with pytest.raises(Refused, match=inner.address):
            await use(WebTools(), seat, "web_fetch", url=inner.url())
        output = await fetch(redirect(inner.url()))
        assert output.error and "Refused" in output.text
        assert inner.seen == []


async def test_limits_of_size_time_and_redirects(fetch):
    bomb = answer(gzip.compress(bytes(MAX_BYTES + 1), 1), **{"Content-Encoding": "gzip"})
    with pytest.raises(ToolError, match="larger than 20 MB"):
        await fetch(bomb)
    with pytest.raises(ToolError, match="did not finish"):
        await fetch(lambda request: asyncio.Event().wait(), seconds=0.05)
    with pytest.raises(ToolError, match="more than 10 times"):
        await fetch(redirect("/a/doc"))


async def test_later_pages_continue_the_same_download(site, seat):
    text = "".join(f"line {number}\n" for number in range(6000))
    site.pages["/"] = answer(text.encode())
    tools = WebTools()
    pages = [await use(tools, seat, "web_fetch", url=site.url(), page=n) for n in (1, 2, 3)]
    assert pages[1].text.endswith("[Page 2 of 3]")
    assert "".join(page.text.rpartition("\n\n[Page")[0] for page in pages) == text
    assert site.seen == ["/"]
    with pytest.raises(ToolError, match="the last is 3"):
        await use(tools, seat, "web_fetch", url=site.url(), page=4)
    assert await use(WebTools(), seat, "web_fetch", url=site.url(), page=2) == pages[1]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text("ab\né緑🍵"), st.integers(4, 30))
def test_pages_lose_nothing_and_fit(text, size):
    pages = paginate(text, size)
    assert "".join(pages) == text
    assert all(len(page.encode()) <= size for page in pages)


async def test_files_in_the_current_folder_are_never_imported(fetch, tmp_path, monkeypatch):
    (tmp_path / "lxml.py").write_text("raise SystemExit(1)")
    monkeypatch.chdir(tmp_path)
    assert (await fetch("<p>fine")).text == "fine"


async def test_schemas_are_small_and_the_policy_sees_the_url(seat):
    tools = await offered(WebTools(), seat)
    assert len(msgspec.json.encode([tool.spec for tool in tools.values()])) < 550
    intent = tools["web_fetch"].intent(make_call(seat), {"url": "a.test/x"})
    assert (intent.risk, intent.url) == (Risk.WEB, "https://a.test/x")


def test_importing_the_toolsets_loads_no_heavy_library():
    code = (
        "import sys, coterie.tools.web.toolset, coterie.tools.browser.toolset,"
        " coterie.tools.mcp.servers, coterie.tools.skills.toolset; print(*sys.modules)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"aiohttp", "ddgs", "lxml", "mcp", "playwright", "pydantic", "pypdf"}
