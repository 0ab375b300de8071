"""Web search providers. Their addresses are the owner's choice, so no guard applies."""

import asyncio
import html
from typing import Any

import aiohttp
import msgspec
lazy from ddgs import DDGS
lazy from ddgs.exceptions import DDGSException

from coterie.domain.settings import SearchSettings, Secrets
from coterie.domain.tools import ToolError
from coterie.tools.web.errors import RemoteError

RESULTS = 8
_KEY_NAMES = {"brave": "BRAVE_API_KEY", "tavily": "TAVILY_API_KEY"}
_ADVICE = {
    401: "Check the key that search.key_env names.",
    429: "Its rate limit was reached; try again later.",
    **dict.fromkeys((432, 433), "The owner's plan has reached its limit."),  # Tavily's.
}


class Hit(msgspec.Struct):
    url: str = ""
    title: str | None = None
    content: str | None = None
    description: str | None = None  # Brave's name for `content`.


class _Results(msgspec.Struct):
    results: list[Hit]


class _BraveAnswer(msgspec.Struct):
    web: _Results | None = None  # Absent when nothing was found.


async def search(query: str, settings: SearchSettings, secrets: Secrets) -> list[Hit]:
    provider, base = settings.provider, (settings.base_url or "").rstrip("/")
    if provider == "default":
        return await asyncio.to_thread(_keyless, query)
    if provider == "searxng":
        if not base:
            raise ToolError("Set search.base_url to the address of the SearXNG server.")
        params = {"q": query, "format": "json"}
        return (await _ask(provider, _Results, "GET", f"{base}/search", params=params)).results
    key_name = settings.key_env or _KEY_NAMES[provider]
    if not (key := secrets.get(key_name)):
        raise ToolError(f"Search with {provider} needs a key: set {key_name} in .env.")
    if provider == "tavily":
        found = await _ask(
            provider,
            _Results,
            "POST",
            f"{base or 'https://api.tavily.com'}/search",
            headers={"Authorization": f"Bearer {key}"},
            json={"query": query, "max_results": RESULTS},
        )
        return found.results
    answer = await _ask(
        provider,
        _BraveAnswer,
        "GET",
        f"{base or 'https://api.search.brave.com'}/res/v1/web/search",
        headers={"X-Subscription-Token": key, "Accept": "application/json"},
        params={"q": query, "count": RESULTS, "text_decorations": "false"},
    )
    return [
        Hit(hit.url, html.unescape(hit.title or ""), html.unescape(hit.description or ""))
        for hit in (answer.web.results if answer.web else ())
    ]


async def _ask[Shape](
    provider: str, shape: type[Shape], method: str, url: str, **options: Any
) -> Shape:
    try:
        async with (
            aiohttp.ClientSession(trust_env=url.startswith("https:")) as session,
            # A redirect would carry the key to another host.
            session.request(method, url, allow_redirects=False, **options) as response,
        ):
            body = await response.read()
    except aiohttp.ClientError as error:
        raise RemoteError(f"Could not reach {provider}: {error}") from None
    if response.status != 200:
        advice = _ADVICE.get(response.status, "")
        if (provider, response.status) == ("searxng", 403):
            advice = "Add json to search.formats in its settings.yml."
        elif b"SUBSCRIPTION_TOKEN_INVALID" in body:  # Brave's 422, which has other causes too.
            advice = _ADVICE[401]
        detail = body[:300].decode(errors="replace")
        raise RemoteError(f"{provider} answered HTTP {response.status}. {advice}\n{detail}")
    try:
        return msgspec.json.decode(body, type=shape)
    except msgspec.DecodeError:
        raise ToolError(f"The answer is not {provider}'s JSON. Check search.base_url.") from None


def _keyless(query: str) -> list[Hit]:
    try:
        found = DDGS(timeout=8).text(query, max_results=RESULTS)
    except DDGSException as error:
        # The library reports an engine that turned it away as "no results" too.
        raise RemoteError(
            f"The search gave nothing ({str(error)[:200]}). Try other words. If it keeps failing, "
            "the owner can set search.provider to brave, tavily or searxng."
        ) from None
    return [Hit(hit["href"], hit["title"], hit["body"]) for hit in found]
