import pytest
from ddgs.engines import ENGINES
from ddgs.engines.duckduckgo import Duckduckgo

from coterie.domain.settings import SearchSettings
from coterie.domain.tools import ToolError
from coterie.tools.web.toolset import WebTools
from tests.fakes import search as fake
from tests.support.seats import make_seat
from tests.support.sites import answer, redirect, serving, use

ROUTES = {
    "brave": ("/res/v1/web/search", fake.brave),
    "tavily": ("/search", fake.tavily),
    "searxng": ("/search", fake.searxng),
    "default": ("/html/", fake.duckduckgo),
}


@pytest.fixture
async def search(tmp_path, monkeypatch):
    async with serving() as site:
        # The real library, left with one engine, which points at the fake.
        monkeypatch.setitem(ENGINES, "text", {"duckduckgo": Duckduckgo})
        monkeypatch.setattr(Duckduckgo, "search_url", site.url("/html/"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")

        async def search(provider, query=fake.QUERY, key=fake.KEY, handler=None):
            path, usual = ROUTES[provider]
            site.pages[path] = handler or usual
            settings = SearchSettings(provider=provider, key_env="KEY", base_url=site.url())
            seat = make_seat(tmp_path, search=settings, secrets={"KEY": key} if key else {})
            return await use(WebTools(), seat, "web_search", query=query)

        yield search


@pytest.mark.parametrize("provider", ROUTES)
async def test_every_provider_reads_the_same(search, provider):
    output = await search(provider)
    assert (output.text, output.outside) == (f"Guide\n{fake.URL}\nIt's about tea", True)


@pytest.mark.parametrize("provider", ["brave", "tavily", "searxng"])
async def test_nothing_found(search, provider):
    assert (await search(provider, "coffee")).text == "No results."


async def test_failures_name_the_next_step(search):
    assert "search.provider" in (await search("default", "coffee")).text
    assert "search.key_env" in (await search("tavily", key="wrong")).text
    assert "search.key_env" in (await search("brave", key="wrong")).text
    assert "plan" in (await search("tavily", handler=answer(status=432))).text
    forbidden = await search("searxng", handler=answer(status=403))
    assert forbidden.error and forbidden.outside and "search.formats" in forbidden.text
    with pytest.raises(ToolError, match="set KEY in"):
        await search("brave", key=None)
    with pytest.raises(ToolError, match=r"search\.base_url"):
        await search("searxng", handler=answer(b"<html>"))
    with pytest.raises(ToolError, match="1 to 50 words"):
        await search("brave", " ")


async def test_the_key_follows_no_redirect(search):
    async with serving() as other:
        assert (await search("brave", handler=redirect(other.url()))).error
        assert other.seen == []


@pytest.mark.parametrize("provider", ["searxng", "default"])
async def test_a_search_over_https_goes_through_the_proxy(tmp_path, monkeypatch, provider):
    async with serving() as proxy, serving() as service:
        for name, value in (("https_proxy", proxy.url()), ("no_proxy", "")):
            monkeypatch.setenv(name, value)
            monkeypatch.setenv(name.upper(), value)
        monkeypatch.setitem(ENGINES, "text", {"duckduckgo": Duckduckgo})
        monkeypatch.setattr(Duckduckgo, "search_url", f"https://{service.address}/html/")
        settings = SearchSettings(provider=provider, base_url=f"https://{service.address}")
        await use(WebTools(), make_seat(tmp_path, search=settings), "web_search", query="tea")
        assert len(proxy.seen) == 1
