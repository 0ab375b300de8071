"""`web_fetch` and `web_search`."""

import asyncio
from collections import OrderedDict
from collections.abc import Sequence

from coterie.domain.tools import Call, Intent, Output, Risk, Seat, Tool, ToolError, Toolset
from coterie.system.lazy import preload
from coterie.tools.define import bind_all, tool
from coterie.tools.web.errors import RemoteError
from coterie.tools.web.guard import AddressGuard, Lookup, system_lookup
from coterie.tools.web.urls import web_url
lazy from coterie.tools.web.documents import Document, read_document
lazy from coterie.tools.web.download import download
lazy from coterie.tools.web.search import RESULTS, search

_KEPT_PAGES = 2_000
_CONVERSIONS = 4
_QUERY_CHARACTERS, _QUERY_WORDS = 400, 50  # Brave's limits, the tightest.
_ERROR_PAGE_CHARACTERS = 2_000


class WebTools(Toolset):
    def __init__(self, *, seconds: float = 30, lookup: Lookup = system_lookup):
        self._seconds = seconds
        self._lookup = lookup
        self._converting = asyncio.Semaphore(_CONVERSIONS)
        # Long documents, so that later pages continue the text that page 1 began.
        self._kept: OrderedDict[tuple[str | None, str], Document] = OrderedDict()
        self._tools = bind_all(self)

    async def tools(self, seat: Seat) -> Sequence[Tool]:
        return self._tools

    def _fetch_intent(self, call: Call, url: str, page: int) -> Intent:
        return Intent(tool="web_fetch", risk=Risk.WEB, url=web_url(url), preview=f"Fetch {url}")

    @tool(Risk.WEB, _fetch_intent)
    async def web_fetch(self, call: Call, url: str, page: int = 1) -> Output:
        """Read a web page, PDF or image."""
        if page < 1:
            raise ToolError("Pages start at 1.")
        url = web_url(url)
        key = (call.seat.task.session_id, url)
        try:
            document = (page > 1 and self._kept.get(key)) or await self._fetch(call.seat, url)
        except RemoteError as error:
            return Output(str(error), error=True, outside=True)
        if document.status >= 400:
            text = f"HTTP {document.status}\n\n{document.pages[0][:_ERROR_PAGE_CHARACTERS]}"
            return Output(text, error=True, outside=True)
        self._keep(key, document)
        count = len(document.pages)
        if page > count:
            raise ToolError(f"There is no page {page}: the last is {count}.")
        text = document.pages[page - 1]
        if document.url != url:
            text = f"[Redirected to {document.url}]\n\n{text}"
        if count > 1:
            text += f"\n\n[Page {page} of {count}]"
        return Output(text, files=document.files, outside=True)

    @tool(Risk.WEB)
    async def web_search(self, call: Call, query: str) -> Output:
        """Search the web."""
        if not 0 < len(query.split()) <= _QUERY_WORDS or len(query) > _QUERY_CHARACTERS:
            raise ToolError(
                f"A query takes 1 to {_QUERY_WORDS} words, {_QUERY_CHARACTERS} characters at most."
            )
        await preload("coterie.tools.web.search")
        settings = call.seat.settings
        try:
            async with asyncio.timeout(self._seconds):
                hits = await search(query, settings.config.search, settings.secrets)
        except TimeoutError:
            raise ToolError(f"The search took over {self._seconds:g} seconds.") from None
        except RemoteError as error:
            return Output(str(error), error=True, outside=True)
        entries = [
            f"{_line(hit.title)}\n{hit.url}\n{_line(hit.content)}".strip() for hit in hits[:RESULTS]
        ]
        return Output("\n\n".join(entries) or "No results.", outside=bool(entries))

    async def _fetch(self, seat: Seat, url: str) -> Document:
        await preload("coterie.tools.web.documents")
        guard = AddressGuard(seat.settings.config.network.allow_private, self._lookup)
        found = await download(url, guard, self._seconds)
        async with self._converting:
            return await read_document(found, self._seconds)

    def _keep(self, key: tuple[str | None, str], document: Document) -> None:
        self._kept.pop(key, None)
        if len(document.pages) > 1:
            self._kept[key] = document
            while sum(len(kept.pages) for kept in self._kept.values()) > _KEPT_PAGES:
                self._kept.popitem(last=False)


def _line(text: str | None) -> str:
    return " ".join((text or "").split())[:600]
