"""The one Chromium process and its windows, started on demand and closed when idle."""

import asyncio
import contextlib
import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from playwright.async_api import Browser, Error, Playwright, async_playwright

from coterie.domain.clock import Clock
from coterie.domain.settings import Config
from coterie.domain.tools import Output, ToolError
from coterie.tools.browser.programs import find_chromium
from coterie.tools.browser.window import Window

MAX_WINDOWS = 16
_CALL_SECONDS = 60
_FLAGS = (
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    # These close the ways around the proxy: UDP, and Chromium's own name look-ups.
    "--disable-quic",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)
_INHERITED = ("HOME", "LANG", "PATH", "TMPDIR", "TZ", "XDG_RUNTIME_DIR")

Step = Callable[[Window], Awaitable[Output]]


@dataclass
class _Slot:
    window: Window
    idle_at: float
    users: int = 0
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)


class Chromium:
    def __init__(self, clock: Clock):
        self._clock = clock
        self._driver: Playwright | None = None
        self._browser: Browser | None = None
        self._slots: dict[str, _Slot] = {}
        self._changing = asyncio.Lock()
        self._reaper: asyncio.Task[None] | None = None

    def window(self, session: str) -> Window | None:
        return slot.window if (slot := self._slots.get(session)) else None

    async def use(self, session: str, config: Config, step: Step, *, create: bool) -> Output:
        try:
            # Shielded: a launch that is given up halfway would leave its processes running.
            slot = await asyncio.shield(self._slot(session, config, create))
        except Error as error:
            raise ToolError(f"Chromium did not start: {error.message[:1000]}") from None
        slot.users += 1
        try:
            async with slot.turn, asyncio.timeout(_CALL_SECONDS):
                slot.window.allow(config.network.allow_private)
                return await step(slot.window)
        except Error as error:
            text = slot.window.take_notes() + error.message[:600]
            return Output(text, error=True, outside=True)
        except TimeoutError:
            async with self._changing:
                await self._close_window(session)
            raise ToolError("The page stopped responding, so it was closed.") from None
        finally:
            slot.users -= 1
            slot.idle_at = self._clock.now() + config.browser.idle_seconds

    async def close(self) -> None:
        async with self._changing:
            if self._reaper:
                self._reaper.cancel()
            await self._stop()

    async def _slot(self, session: str, config: Config, create: bool) -> _Slot:
        async with self._changing:
            if self._browser and not self._browser.is_connected():
                await self._stop()
            idle_at = self._clock.now() + config.browser.idle_seconds
            if slot := self._slots.get(session):
                slot.idle_at = idle_at
                return slot
            if not create:
                raise ToolError("No page is open; an idle one is closed. Call browser_open.")
            if len(self._slots) >= MAX_WINDOWS:
                await self._make_room()
            if self._reaper is None or self._reaper.done():
                self._reaper = asyncio.create_task(self._reap(config.browser.idle_seconds))
            window = Window(config.network.allow_private)
            await window.start(self._browser or await self._launch(config.browser.executable))
            slot = self._slots[session] = _Slot(window, idle_at)
            return slot

    async def _make_room(self) -> None:
        unused = {session: slot.idle_at for session, slot in self._slots.items() if not slot.users}
        if not unused:
            raise ToolError(f"All {MAX_WINDOWS} browser windows are busy. Try again shortly.")
        await self._close_window(min(unused, key=unused.__getitem__))

    async def _launch(self, executable: str | None) -> Browser:
        program = find_chromium(executable)
        self._driver = self._driver or await async_playwright().start()
        self._browser = await self._driver.chromium.launch(
            executable_path=program,
            args=_FLAGS,
            chromium_sandbox=os.geteuid() != 0,  # Its sandbox refuses to run as root.
            env={name: os.environ[name] for name in _INHERITED if name in os.environ},
        )
        return self._browser

    async def _reap(self, seconds: float) -> None:
        wait = seconds
        while True:
            await self._clock.sleep(max(wait, 1))
            async with self._changing:
                now = self._clock.now()
                for session, slot in list(self._slots.items()):
                    if slot.idle_at <= now and not slot.users:
                        await self._close_window(session)
                if not self._slots:
                    return await self._stop()
                wait = min(slot.idle_at for slot in self._slots.values()) - now

    async def _close_window(self, session: str) -> None:
        if slot := self._slots.pop(session, None):
            await slot.window.close()

    async def _stop(self) -> None:
        for session in list(self._slots):
            await self._close_window(session)
        browser, driver, self._browser, self._driver = self._browser, self._driver, None, None
        if browser:
            with contextlib.suppress(Error):
                await browser.close()
        if driver:
            await driver.stop()
