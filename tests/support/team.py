"""A whole Coterie in this process, on a fake provider.

async with running(tmp_path, script, agents={"lead": {"permission": "ask"}}) as team:
    task = await team.ask("Hello")        # says it and waits for the outcome
    task_id = await team.say("Hello")     # only says it
    await team.until(task_id, "waiting")
    await team.restart()                  # as after SIGTERM
"""

import asyncio
import contextlib
import json
import os

from coterie.actions.conversations import Utterance, say
from coterie.app.application import load_settings, open_core, open_worker
from coterie.queries.inbox import inbox
from coterie.queries.tasks import request_tree
from coterie.tasks.rows import get_task
from coterie.threads.messages import latest_posts
from coterie.threads.threads import thread_id_for
from tests.fakes.provider import FakeProvider
from tests.support import postgres


def write_home(folder, fake, agents=None, wire="openai", **config):
    """Write a config whose agents use `fake` and work in `folder/work`; return the environment."""
    home, workspace = folder / "home", folder / "work"
    home.mkdir(exist_ok=True)
    workspace.mkdir(exist_ok=True)
    defaults = {"model": "local/m", "workspace": str(workspace)}
    agents = {
        name: {key: value for key, value in (defaults | fields).items() if value is not None}
        for name, fields in (agents or {"lead": {}}).items()
    }
    local = {"type": wire, "base_url": fake.url, "models": config.pop("models", {})}
    providers = {"local": local, **config.pop("providers", {})}
    settings = {"providers": providers, "agents": agents, **config}
    environ = {**os.environ, "COTERIE_HOME": str(home)}
    if url := postgres.database_for(folder):
        settings["database"] = {"url_env": postgres.URL, **settings.get("database", {})}
        environ[postgres.URL] = url
    (home / "config.yaml").write_text(json.dumps(settings, indent=2))
    return environ


async def eventually(probe, seconds=60):
    """The first truthy result of `probe`, which may be async."""
    async with asyncio.timeout(seconds):
        while True:
            result = probe()
            if result := await result if asyncio.iscoroutine(result) else result:
                return result
            await asyncio.sleep(0.01)


class Team:
    def __init__(self, folder, fake, environ, clock=None):
        self.fake, self.environ, self.clock = fake, environ, clock
        self.home, self.workspace = folder / "home", folder / "work"
        self._exits = contextlib.AsyncExitStack()

    async def start(self):
        settings = load_settings(self.environ)
        self.core = await self._exits.enter_async_context(open_core(settings, self.clock))
        self.app = await self._exits.enter_async_context(open_worker(self.core))

    async def stop(self):
        await self._exits.aclose()

    async def restart(self):
        await self.stop()
        await self.start()

    async def say(self, text, address="web:main", **fields):
        """The task's id, or a chat command's reply."""
        said = await say(self.core, Utterance(address=address, text=text, **fields))
        return said.task_id or said.reply

    async def ask(self, text, address="web:main", **fields):
        return await self.settled(await self.say(text, address, **fields))

    async def settled(self, task_id):
        return await asyncio.wait_for(self.core.engine.settled(task_id), 60)

    async def task(self, task_id):
        return await self.core.db.read(lambda db: get_task(db, task_id))

    async def tree(self, task_id):
        return list((await self.core.db.read(lambda db: request_tree(db, task_id))).values())

    async def until(self, task_id, status):
        async def reached():
            task = await self.task(task_id)
            return task.status == status and task

        return await eventually(reached)

    async def posts(self, address="web:main"):
        return await self.core.db.read(lambda db: latest_posts(db, thread_id_for(address), 10_000))

    async def inbox(self):
        return await self.core.db.read(inbox)

    async def idle(self):
        """Wait until nothing is queued or running."""
        sql = "SELECT count(*) = 0 FROM tasks WHERE status IN ('queued', 'running')"
        await eventually(lambda: self.core.db.read(lambda db: db.value(sql)))


@contextlib.asynccontextmanager
async def running(folder, script=lambda seen: "ok", *, clock=None, window=None, **config):
    with FakeProvider(script, window=window) as fake:
        team = Team(folder, fake, write_home(folder, fake, **config), clock)
        try:
            await team.start()
            yield team
        finally:
            await team.stop()
