"""Search services, as handlers for `tests.support.sites`. Only the query "tea & 緑茶" has a hit."""

from aiohttp import web

KEY, QUERY, URL = "search-key-123", "tea & 緑茶", "https://tea.test/guide"


async def brave(request):
    query = request.query
    if request.method != "GET" or request.headers.get("X-Subscription-Token") != KEY:
        return web.json_response({"error": {"code": "SUBSCRIPTION_TOKEN_INVALID"}}, status=422)
    if not 0 < len(query.get("q", "")) <= 400 or not 1 <= int(query.get("count", 20)) <= 20:
        return web.json_response({"error": {"code": "VALIDATION"}}, status=422)
    word = "tea" if query.get("text_decorations") == "false" else "<strong>tea</strong>"
    hit = {"title": "Guide", "url": URL, "description": f"It&#x27;s about {word}"}
    found = {"web": {"results": [hit]}} if query["q"] == QUERY else {}
    return web.json_response({"type": "search", **found})


async def tavily(request):
    if request.headers.get("Authorization") != f"Bearer {KEY}":
        return web.json_response({"detail": {"error": "Unauthorized"}}, status=401)
    if request.method != "POST" or request.content_type != "application/json":
        return web.Response(status=405)
    body = await request.json()
    if not 0 < len(body["query"]) <= 400 or not 0 <= body.get("max_results", 5) <= 20:
        return web.json_response({"detail": {"error": "Bad request"}}, status=400)
    return _results(body["query"])


async def searxng(request):
    if request.query.get("format") != "json":
        return web.Response(text="<html>", content_type="text/html")
    return _results(request.query["q"])


async def duckduckgo(request):
    hit = f"<div class=result__body><h2>Guide</h2><a href={URL}>It's about tea</a></div>"
    found = hit if request.query.get("q") == QUERY else ""
    return web.Response(text=f"<html><body>{found}</body></html>", content_type="text/html")


def _results(query):
    hit = {"title": "Guide", "url": URL, "content": "It's about\ntea", "score": 0.9}
    return web.json_response({"query": query, "results": [hit] if query == QUERY else []})
