"""What the fake chat platforms share. Each serves loopback HTTP on a thread of its own.

    with FakeTelegram() as fake:      # Leaving the block fails if a request was malformed.
        fake.channel, fake.env        # The config entry and its secrets.
        fake.say("hello")             # A direct message from `fake.owner`.
        await fake.posted(1)          # The `Post`s so far, once there are that many.

`fake.faults` lists what happens to the next sends: "busy" and "refused" are the platform's own
errors, "lost" fails without saying whether it posted (it did not), "unanswered" posts and then
drops the connection, a `Gate` posts and holds the answer, and None lets one through.
"""

import asyncio
import itertools
import socket
import threading
import time
from collections import defaultdict
from dataclasses import dataclass, field

from aiohttp import web

from coterie.domain.clock import SystemClock


@dataclass
class Post:
    conversation: str
    thread: str | None
    text: str = ""
    file: tuple | None = None  # Name and bytes.
    buttons: dict = field(default_factory=dict)  # Label to value.
    id: str = ""
    raw: dict = field(default_factory=dict)


class Failure(Exception):
    """Ends a request with this JSON answer."""

    def __init__(self, status, body, headers=None):
        self.response = web.json_response(body, status=status, headers=headers)


def utf16(text):
    return len(text.encode("utf-16-le")) // 2


async def until(condition, timeout=60):
    """The condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        await asyncio.sleep(0.01)
    return value


class FakeChat:
    def __init__(self, clock=None):
        self.clock = clock or SystemClock()
        self.posts = []
        self.faults = []
        self.rejections = []
        self.throttled = 0  # Requests over a rate limit.
        self.working = []  # Each time that progress was shown.
        self.downloads = 0
        self.serial = itertools.count(1)
        self._calls = defaultdict(list)
        self._socket = socket.create_server(("127.0.0.1", 0))
        self.port = self._socket.getsockname()[1]
        self.origin = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.come_up()
        return self

    def __exit__(self, kind, *_):
        self.go_down()
        self._socket.close()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        assert kind or not self.rejections, f"The platform refused: {self.rejections}"

    def come_up(self):
        self.run(self._serve())

    def go_down(self):
        """Drop every connection and refuse new ones, keeping the port."""
        self.run(self._stop())

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def posted(self, count=1):
        await until(lambda: len(self.posts) >= count)
        return list(self.posts)

    async def posted_with(self, text):
        return await until(lambda: next((post for post in self.posts if text in post.text), None))

    @property
    def texts(self):
        return [post.text for post in self.posts]

    async def _serve(self):
        @web.middleware
        async def failures(request, handler):
            try:
                return await handler(request)
            except Failure as failure:
                return failure.response
            except ConnectionError:
                raise
            except Exception as error:
                self.rejections.append(f"{request.method} {request.path}: {error!r}")
                raise

        app = web.Application(middlewares=[failures], client_max_size=64 << 20)
        app.add_routes(self.routes())
        self._runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.01
        )
        await self._runner.setup()
        await web.SockSite(self._runner, self._socket).start()

    async def _stop(self):
        if self._runner:
            await self._runner.cleanup()
            self._runner = None
            self._socket = socket.socket()
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            self._socket.bind(("127.0.0.1", self.port))

    def require(self, holds, why):
        """Refuse a request that no correct client sends."""
        if not holds:
            self.rejections.append(why)
            raise self.error("refused")

    def limit(self, key, count, seconds):
        now = self.clock.now()
        if sum(then > now - seconds for then in self._calls[key]) >= count:
            self.throttled += 1
            raise self.error("busy")
        self._calls[key].append(now)

    async def accept(self, request, post):
        fault = self.faults.pop(0) if self.faults else None
        if fault in ("busy", "refused", "lost"):
            raise self.error(fault)
        self.posts.append(post)
        if fault == "unanswered":
            request.transport.abort()
        elif fault:
            await fault.enter()

    async def poll(self, ready, seconds):
        deadline = time.monotonic() + seconds
        while not (found := ready()) and time.monotonic() < deadline:
            await asyncio.sleep(0.005)
        return found
