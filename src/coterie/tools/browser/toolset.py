"""Toolset `browser`."""

from collections.abc import Sequence

from coterie.domain.clock import Clock, SystemClock
from coterie.domain.tools import Call, Intent, Output, Risk, Seat, Tool, ToolError, Toolset
from coterie.system.lazy import preload
from coterie.tools.define import bind_all, tool
from coterie.tools.web.urls import web_url
lazy from coterie.tools.browser.chromium import Chromium, Step
lazy from coterie.tools.browser.window import Window


class BrowserTools(Toolset):
    def __init__(self, clock: Clock | None = None):
        self._clock = clock or SystemClock()
        self._chromium: Chromium | None = None
        self._tools = bind_all(self)

    async def tools(self, seat: Seat) -> Sequence[Tool]:
        return self._tools

    async def close(self) -> None:
        if self._chromium:
            await self._chromium.close()

    def _open_intent(self, call: Call, url: str) -> Intent:
        return Intent(tool="browser_open", risk=Risk.WEB, url=web_url(url), preview=f"Open {url}")

    @tool(Risk.WEB, _open_intent)
    async def browser_open(self, call: Call, url: str) -> Output:
        """Open a URL in a browser. Returns the page, with a ref for each element."""
        url = web_url(url)

        async def step(window: Window) -> Output:
            await window.open(url)
            return await _read(window)

        return await self._use(call, step, create=True)

    @tool(Risk.WEB)
    async def browser_read(self, call: Call) -> Output:
        """Read the open page as it is now."""
        return await self._use(call, _read)

    @tool(Risk.WEB)
    async def browser_screenshot(self, call: Call, full_page: bool = False) -> Output:
        """See the open page."""

        async def step(window: Window) -> Output:
            image = await window.screenshot(full_page)
            return Output(f"Screenshot of {window.url}", files=(image,), outside=True)

        return await self._use(call, step)

    def _click_intent(self, call: Call, ref: str) -> Intent:
        return self._acting_intent(call, "browser_click", "Click", ref)

    @tool(Risk.EXTERNAL, _click_intent)
    async def browser_click(self, call: Call, ref: str) -> Output:
        """Click an element by its ref, such as e5."""
        return await self._act(call, ref)

    def _type_intent(self, call: Call, ref: str, text: str, submit: bool) -> Intent:
        action = f"Type {text!r}{' and Enter' if submit else ''} into"
        return self._acting_intent(call, "browser_type", action, ref)

    @tool(Risk.EXTERNAL, _type_intent)
    async def browser_type(self, call: Call, ref: str, text: str, submit: bool = False) -> Output:
        """Replace a field's text, or choose a list's option. submit presses Enter."""
        return await self._act(call, ref, text, submit)

    def _acting_intent(self, call: Call, name: str, action: str, ref: str) -> Intent:
        window = self._chromium.window(_session(call)) if self._chromium else None
        if not window or not window.url:
            raise ToolError("No page is open; an idle one is closed. Call browser_open.")
        preview = f"{action} {window.describe(ref)} on {window.url}"
        return Intent(tool=name, risk=Risk.EXTERNAL, url=window.url, preview=preview)

    async def _act(
        self, call: Call, ref: str, text: str | None = None, submit: bool = False
    ) -> Output:
        async def step(window: Window) -> Output:
            await window.act(ref, text, submit)
            return await _read(window)

        return await self._use(call, step)

    async def _use(self, call: Call, step: Step, *, create: bool = False) -> Output:
        if self._chromium is None:
            try:
                await preload("coterie.tools.browser.chromium")
            except ImportError:
                raise ToolError(
                    "The browser needs Playwright. Install Coterie with its `browser` extra."
                ) from None
            self._chromium = self._chromium or Chromium(self._clock)
        config = call.seat.settings.config
        return await self._chromium.use(_session(call), config, step, create=create)


async def _read(window: Window) -> Output:
    return Output(await window.read(), outside=True)


def _session(call: Call) -> str:
    return call.seat.task.session_id or call.seat.task.id
