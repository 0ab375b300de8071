"""Answers for a page: once as HTML or, at the same address, as a stream of its changing parts."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Annotated, Any

import msgspec
from fastapi import Query, Request, Response
from starlette.responses import HTMLResponse, StreamingResponse

from coterie.actions.core import Core
from coterie.config.login import LINK_SECONDS
from coterie.domain.errors import CoterieError
from coterie.domain.events import Live
from coterie.domain.settings import Config
from coterie.queries.conversations import direct_address
from coterie.queries.sidebar import sidebar
from coterie.store.feed import News
from coterie.threads.threads import thread_id_for
from coterie.web.errors import status_of
from coterie.web.pages.drafts import Drafts
lazy from coterie.web.pages.templating import Templates

Cursor = Annotated[int | None, Query(ge=0, le=2**62)]

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self';"
    " img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none';"
    " frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_SCHEDULED = thread_id_for("web:schedules")
_SIGN_IN = (
    "Run `coterie`, or `coterie demo` for the demo, in a terminal on the server, and open the"
    f" sign-in link that it prints. A link works once, for {LINK_SECONDS // 60} minutes."
)
_NO_PAGE = "There is no page at this address."
_STAY_SECONDS = 300  # Then a tab connects again, and so shows its login again.
_SHORTEST_PAUSE = 0.06
_SHARE_OF_TIME = 0.15  # The most that one open tab may spend on rendering.


@dataclass(frozen=True)
class View:
    template: str
    title: str
    values: Mapping[str, Any] = field(default_factory=dict)
    place: str = ""  # Its entry in the sidebar.
    thread: str | None = None  # The one that it shows.
    every: float = 20  # Seconds between looks when nothing is heard.


Load = Callable[[], Awaitable[View]]


class Site:
    def __init__(self, core: Core) -> None:
        self.core = core
        self._drafts = Drafts(core.feed)
        self._templates: Templates | None = None
        self._loading = asyncio.Lock()
        self._tabs: set[_Tab] = set()
        core.settings.on_change(self._dismiss_tabs)

    async def page(self, request: Request, load: Load) -> Response:
        self._drafts.start()
        status = 200
        try:
            view = await load()
        except CoterieError as error:
            status = status_of(error)
            view = View("problem.html", _title_of(status), {"message": str(error)})
        if "text/event-stream" in request.headers.get("accept", "") and status == 200:
            headers = HEADERS | {"X-Accel-Buffering": "no"}
            return StreamingResponse(self._stream(load), 200, headers, "text/event-stream")
        context = await self._context(view) | {"theme": request.cookies.get("theme", "")}
        return HTMLResponse(await self.render(view.template, context), status, HEADERS)

    async def render(self, template: str, context: Mapping[str, Any]) -> str:
        return await asyncio.to_thread((await self._loaded()).page, template, context)

    async def _loaded(self) -> Templates:
        async with self._loading:
            if self._templates is None:
                self._templates = await asyncio.to_thread(_templates, lambda: self.core.config)
        return self._templates

    async def _context(self, view: View) -> dict[str, Any]:
        config = self.core.config
        chats = {name: thread_id_for(direct_address(name)) for name in config.team}
        listed = [*chats.values(), _SCHEDULED]
        return {
            "view": view,
            "config": config,
            "config_problem": self.core.settings.problem,
            "side": await self.core.db.read(lambda db: sidebar(db, listed, view.thread)),
            "chats": chats,
            "scheduled": _SCHEDULED,
            "drafts": self._drafts.texts(view.thread),
            "now": self.core.clock.now(),
            **view.values,
        }

    async def _look(self, source: Load | View) -> tuple[View, dict[str, Any]]:
        view = source if isinstance(source, View) else await source()
        return view, await self._context(view)

    def _dismiss_tabs(self) -> None:
        """The change may be a new token. Those who are still signed in come straight back."""
        for tab in self._tabs:
            tab.dismiss()

    async def _stream(self, load: Load) -> AsyncIterator[bytes]:
        tab, templates = _Tab(), await self._loaded()
        with contextlib.ExitStack() as exits:
            exits.enter_context(self.core.feed.listening(None, tab.hear))
            self._tabs.add(tab)
            exits.callback(self._tabs.discard, tab)
            exits.callback(asyncio.get_running_loop().call_later(_STAY_SECONDS, tab.dismiss).cancel)
            # The browser connects again, and is then told what is wrong.
            exits.enter_context(contextlib.suppress(CoterieError))
            view, context = await self._look(load)
            tab.thread = view.thread
            sent: dict[str, str] = {}
            started = time.monotonic()
            while True:
                parts = await asyncio.to_thread(_live_parts, templates, view, context)
                changed = "".join(html for name, html in parts.items() if sent.get(name) != html)
                yield b"data: %s\n\n" % msgspec.json.encode(changed) if changed else b":\n\n"
                sent = parts
                spent = time.monotonic() - started
                await asyncio.sleep(min(max(_SHORTEST_PAUSE, spent / _SHARE_OF_TIME), 1))
                outdated = await tab.changed(view.every)
                if tab.dismissed:
                    yield b"event: again\ndata:\n\n"
                    return
                started = time.monotonic()
                if outdated:
                    # A page whose only live part is the sidebar is not worked out again.
                    view, context = await self._look(load if len(parts) > 1 else view)
                else:
                    context["drafts"] = context["drafts"] | self._drafts.texts(view.thread)


class _Tab:
    def __init__(self) -> None:
        self.thread: str | None = None
        self.dismissed = False
        self._outdated = False
        self._stirred = asyncio.Event()

    def dismiss(self) -> None:
        self.dismissed = True
        self._stirred.set()

    def hear(self, news: News) -> None:
        if not isinstance(news, Live):
            self._outdated = True
            self._stirred.set()
        elif self.thread and news.thread_id == self.thread:
            self._stirred.set()

    async def changed(self, patience: float) -> bool:
        """Wait for news. False if only a reply in progress has grown."""
        try:
            await asyncio.wait_for(self._stirred.wait(), patience)
        except TimeoutError:
            self._outdated = True
        self._stirred.clear()
        outdated, self._outdated = self._outdated, False
        return outdated


async def error_page(request: Request, status: int, message: str) -> Response:
    """It shows nothing of the workspace, so it suits a browser that is not signed in."""
    context = {
        "view": View("", _title_of(status)),
        "message": _SIGN_IN if status == 401 else _NO_PAGE if message == "Not Found" else message,
        "signed_in": status not in (401, 403),
        "theme": request.cookies.get("theme", ""),
    }
    html = await asyncio.to_thread(lambda: _bare_templates().page("refusal.html", context))
    return HTMLResponse(html, status, HEADERS)


def _title_of(status: int) -> str:
    return {401: "Sign in to Coterie", 404: "Not found"}.get(status, "That did not work")


def _live_parts(templates: Templates, view: View, context: Mapping[str, Any]) -> dict[str, str]:
    frame = "".join(templates.live_parts("frame.html", context).values())
    return {"frame": frame, **templates.live_parts(view.template, context)}


def _templates(config: Callable[[], Config]) -> Templates:
    return Templates(config)


@cache
def _bare_templates() -> Templates:
    return _templates(Config)
