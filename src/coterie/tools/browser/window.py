"""One session's share of the browser: its own cookies, tabs and proxy."""

import asyncio
import contextlib
import re

from playwright.async_api import Browser, BrowserContext, Dialog, Error, Locator, Page

from coterie.domain.files import File
from coterie.domain.tools import ToolError
from coterie.tools.browser.links import with_absolute_links
from coterie.tools.browser.proxy import GuardProxy
from coterie.tools.web.guard import AddressGuard

_ACTION_MS, _LOAD_MS, _SETTLE_SECONDS, _QUIET_SECONDS = 10_000, 30_000, 3, 0.1
_MAX_TABS, _MAX_NOTES, _MAX_SNAPSHOT = 5, 5, 1_000_000
_WIDTH, _HEIGHT, _MAX_HEIGHT = 1280, 800, 7_000  # Providers refuse images over 8,000 pixels.


class Window:
    _context: BrowserContext

    def __init__(self, allow_private: tuple[str, ...]):
        self._allowed = allow_private
        self._proxy = GuardProxy(AddressGuard(allow_private), self._note)
        self._notes: list[str] = []
        self._snapshot = ""
        self._acting = False
        self._loading: set[object] = set()

    async def start(self, browser: Browser) -> None:
        server = await self._proxy.start()
        try:
            self._context = await browser.new_context(
                # Without this rule Chromium reaches loopback and link-local addresses directly.
                proxy={"server": server, "bypass": "<-loopback>"},
                viewport={"width": _WIDTH, "height": _HEIGHT},
                accept_downloads=False,
                service_workers="block",
            )
        except BaseException:
            await self._proxy.close()
            raise
        self._context.set_default_timeout(_ACTION_MS)
        self._context.set_default_navigation_timeout(_LOAD_MS)
        self._context.on("dialog", self._answer)
        self._context.on("page", self._limit_tabs)
        self._context.on("request", lambda request: self._loading.add(request))
        self._context.on("requestfinished", lambda request: self._loading.discard(request))
        self._context.on("requestfailed", lambda request: self._loading.discard(request))

    async def close(self) -> None:
        await self._proxy.close()
        with contextlib.suppress(Error):
            await self._context.close()

    def allow(self, allow_private: tuple[str, ...]) -> None:
        if allow_private != self._allowed:
            self._allowed = allow_private
            self._proxy.guard = AddressGuard(allow_private)
            self._proxy.drop_connections()

    @property
    def url(self) -> str | None:
        return self._context.pages[-1].url if self._context.pages else None

    def describe(self, ref: str) -> str:
        """The element as the last snapshot showed it."""
        found = re.search(rf"^\s*- '?(.*?)\[ref={re.escape(ref)}\]", self._snapshot, re.MULTILINE)
        return found[1].strip()[:200] if found else ref

    def take_notes(self) -> str:
        notes, self._notes = self._notes, []
        return "".join(f"[{note}]\n" for note in notes)

    async def open(self, url: str) -> None:
        page = self._page if self._context.pages else await self._context.new_page()
        self._loading.clear()
        try:
            response = await page.goto(url, wait_until="domcontentloaded")
        except Error:
            await page.close()  # Its error page would interrupt the next navigation.
            raise
        if response and response.status >= 400:
            self._note(f"HTTP {response.status}")
        await self._settle()

    async def read(self) -> str:
        page = self._page
        self._snapshot = await page.aria_snapshot(mode="ai")
        if len(self._snapshot) > _MAX_SNAPSHOT:
            self._snapshot = self._snapshot[:_MAX_SNAPSHOT] + "\n[The rest is cut off.]"
        self._snapshot = await with_absolute_links(self._snapshot, page)
        return f"{await page.title()}\n{page.url}\n{self.take_notes()}\n{self._snapshot}"

    async def act(self, ref: str, text: str | None = None, submit: bool = False) -> None:
        """Click the element or, given `text`, fill it in."""
        element = await self._element(ref)
        self._acting = True
        try:
            if text is None:
                await element.click()
            elif await element.evaluate("element => element.localName") == "select":
                await element.select_option(text)
            else:
                await element.fill(text)
            if submit:
                await element.press("Enter")
            await self._settle()
        finally:
            self._acting = False

    async def screenshot(self, full_page: bool) -> File:
        data = await self._page.screenshot(
            type="jpeg",
            quality=80,
            full_page=full_page,
            clip={"x": 0, "y": 0, "width": _WIDTH, "height": _MAX_HEIGHT},
        )
        return File("screenshot.jpg", "image/jpeg", data)

    @property
    def _page(self) -> Page:
        """The newest tab, so that a link which opens one is followed."""
        if not self._context.pages:
            raise ToolError("No page is open. Call browser_open.")
        return self._context.pages[-1]

    async def _element(self, ref: str) -> Locator:
        # Checked first, so that the model's text cannot become a selector of another kind.
        if re.fullmatch(r"(f\d+)?e\d+", ref):
            element = self._page.locator(f"aria-ref={ref}")
            with contextlib.suppress(Error):
                if await element.count():
                    return element
        raise ToolError(f"No element has ref {ref!r} now. Call browser_read for current refs.")

    async def _settle(self) -> None:
        """Give the page a moment to load what it asked for. Some pages never stop asking."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_SETTLE_SECONDS):
                quiet = 0
                while quiet < 2:
                    await asyncio.sleep(_QUIET_SECONDS)
                    quiet = 0 if self._loading else quiet + 1
        self._loading.clear()

    async def _answer(self, dialog: Dialog) -> None:
        # Only a click or typing has leave to change things, so only they confirm.
        accept = self._acting or dialog.type == "beforeunload"
        self._note(f"{'Accepted' if accept else 'Dismissed'} a dialog: {dialog.message[:300]}")
        with contextlib.suppress(Error):
            await (dialog.accept() if accept else dialog.dismiss())

    async def _limit_tabs(self, page: Page) -> None:
        for old in self._context.pages[:-_MAX_TABS]:
            with contextlib.suppress(Error):
                await old.close()

    def _note(self, note: str) -> None:
        if note not in self._notes and len(self._notes) < _MAX_NOTES:
            self._notes.append(note)
