"""A real `coterie serve` process, on a fake provider.

with serving(tmp_path, script, agents={"lead": {"permission": "ask"}}) as server:
    task_id = server.say("Hello")         # POST /api/chat
    server.kill(); server.start()         # kill -9, then the same port; `stop` is SIGTERM
    server.settled(task_id)["result"]
    server.http.get("/api/inbox")         # httpx2, with the owner's token
    server.login_link()                   # for a browser

`async with in_process(...) as team` is quicker: a `Team` that also has `.url`, `.token` and an
async `.http`.
"""

import contextlib
import subprocess
import sys
import time

import httpx2

from coterie.app.application import load_settings
from coterie.app.server import open_server
from coterie.config.home import find_home, owner_token
from coterie.config.login import login_link
from coterie.config.serving import server_url
from tests.fakes.provider import FakeProvider
from tests.support.team import Team, write_home

_MAIN = "from coterie.cli.main import main; main()"


def wait_for(probe, seconds=90):
    """The first truthy result of `probe`."""
    deadline = time.monotonic() + seconds
    while not (result := probe()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


class Server:
    def __init__(self, folder, fake, environ):
        self.fake, self.environ = fake, environ
        self.home, self.workspace = folder / "home", folder / "work"
        self.token = owner_token(find_home(environ), environ)
        self.url = self.process = self.http = None
        self._log = folder / "server.log"

    def start(self):
        listen = self.url.removeprefix("http://") if self.url else "127.0.0.1:0"
        with self._log.open("a") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-c", _MAIN, "serve", "--listen", listen],
                env=self.environ,
                cwd=self.workspace,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

        def ready():
            assert self.process.poll() is None, self.log
            return server_url(find_home(self.environ))

        self.url = wait_for(ready)
        self.http = httpx2.Client(base_url=self.url, headers=bearer(self.token), timeout=90)

    def stop(self):
        """SIGTERM. Returns the exit code."""
        self.process.terminate()
        return self._reap()

    def kill(self):
        self.process.kill()
        self._reap()

    def restart(self):
        self.stop()
        self.start()

    def _reap(self):
        code = self.process.wait(60)
        if self.http:
            self.http.close()
        return code

    @property
    def log(self):
        return self._log.read_text()

    def command(self, *arguments, **options):
        """Run another `coterie` command on the same home."""
        options = {"env": self.environ, "cwd": self.workspace, "timeout": 120} | options
        argv = [sys.executable, "-c", _MAIN, *arguments]
        return subprocess.run(argv, capture_output=True, text=True, **options)

    def login_link(self, page="/"):
        return login_link(self.url, self.token, time.time(), page)

    def get(self, path, **params):
        return self.http.get(path, params=params or None).raise_for_status().json()

    def post(self, path, /, **body):
        return self.http.post(path, json=body).raise_for_status().json()

    def say(self, text, conversation="main", **fields):
        return self.post("/api/chat", conversation=conversation, text=text, **fields)["task"]

    def until(self, task_id, *statuses):
        def reached():
            task = self.get(f"/api/tasks/{task_id}")
            return task["status"] in statuses and task

        return wait_for(reached)

    def settled(self, task_id):
        return self.until(task_id, "done", "failed", "cancelled")


@contextlib.contextmanager
def serving(folder, script=lambda seen: "ok", *, env=None, **config):
    with FakeProvider(script) as fake:
        server = Server(folder, fake, write_home(folder, fake, **config) | (env or {}))
        try:
            server.start()
            yield server
        finally:
            server.kill()


class ServedTeam(Team):
    url = "http://127.0.0.1:0"
    providers = None

    async def start(self):
        settings, listen = load_settings(self.environ), self.url.removeprefix("http://")
        self.app, self.url = await self._exits.enter_async_context(
            open_server(settings, listen=listen, providers=self.providers, clock=self.clock)
        )
        self.core = self.app.core
        self.token = owner_token(settings.home, self.environ)
        self.http = await self._exits.enter_async_context(
            httpx2.AsyncClient(base_url=self.url, headers=bearer(self.token), timeout=90)
        )


@contextlib.asynccontextmanager
async def in_process(folder, script=lambda seen: "ok", *, clock=None, **config):
    with FakeProvider(script) as fake:
        team = ServedTeam(folder, fake, write_home(folder, fake, **config), clock)
        try:
            await team.start()
            yield team
        finally:
            await team.stop()
