"""`coterie serve` and `coterie worker`."""

import asyncio
import contextlib
import gc
import logging
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping
from typing import Any

import uvloop

from coterie.actions.core import Core
from coterie.actions.retention import keep_pruning
from coterie.app.application import Application, open_core, open_worker
from coterie.app.listening import listen_on, serving, url_of
from coterie.app.telemetry.setup import serving_metrics
from coterie.chats.service import run_chats
from coterie.config.live import LiveSettings
from coterie.config.routes import is_coding_agent
from coterie.config.serving import announced, sole_server
from coterie.domain.clock import Clock
from coterie.models.provider import Provider
from coterie.protocols.a2a.services import run_webhooks
from coterie.system.background import LONGEST_PAUSE, backoff, in_background
from coterie.system.lazy import preload
from coterie.worker.scheduler import run_scheduler
lazy from coterie.app.demo.beside import demo_routes

Service = Callable[[Core], Awaitable[None]]
"""Runs until it is cancelled. One that raises is started again; one that returns is not."""

# HTTP routes are listed in `app/routers.py`.
SERVICES: list[Service] = [
    run_webhooks,
    run_chats,
    keep_pruning,
    run_scheduler,
]

log = logging.getLogger(__name__)


def serve(
    settings: LiveSettings,
    *,
    listen: str | None = None,
    providers: Mapping[str, Provider] | None = None,
    on_ready: Callable[[Application, str], Awaitable[None] | None] | None = None,
) -> None:
    """Until SIGTERM or SIGINT. `on_ready` gets the URL, once requests are being answered."""

    async def main() -> None:
        async with open_server(settings, listen=listen, providers=providers) as (application, url):
            if on_ready and (pending := on_ready(application, url)):
                await pending
            await _settle_in()

    uvloop.run(_until_signalled(main()))


def work(
    settings: LiveSettings,
    *,
    metrics_listen: str | None = None,
    on_ready: Callable[[Application], None] | None = None,
) -> None:
    """Run tasks and nothing else, until SIGTERM or SIGINT."""

    async def main() -> None:
        async with (
            open_core(settings, lasting=True) as core,
            serving_metrics(core, metrics_listen),
            open_worker(core) as application,
        ):
            await _warm(application)
            if on_ready:
                on_ready(application)
            await _settle_in()

    uvloop.run(_until_signalled(main()))


@contextlib.asynccontextmanager
async def open_server(
    settings: LiveSettings,
    *,
    listen: str | None = None,
    providers: Mapping[str, Provider] | None = None,
    clock: Clock | None = None,
) -> AsyncIterator[tuple[Application, str]]:
    """The whole server and its URL, on the running loop."""
    async with contextlib.AsyncExitStack() as exits:
        if settings.config.database.url_env is None:
            exits.enter_context(sole_server(settings.home))
        listener = exits.enter_context(listen_on(listen or settings.config.http.listen))
        url = url_of(listener)
        core = await exits.enter_async_context(open_core(settings, clock, lasting=True))
        application = await exits.enter_async_context(open_worker(core, providers=providers))
        # Interrupted work is running again by now, and needs its models before anything else.
        await _warm(application)
        routers = await preload("coterie.app.routers")
        await exits.enter_async_context(in_background(supervise(each, core) for each in SERVICES))
        demo = await exits.enter_async_context(demo_routes(core, open_server))
        await exits.enter_async_context(serving(routers.build_app(core, demo), listener))
        await exits.enter_async_context(serving_metrics(core))
        exits.enter_context(announced(settings.home, url))
        yield application, url


async def supervise(service: Service, core: Core) -> None:
    failures = 0
    while True:
        started = core.clock.now()
        try:
            return await service(core)
        except Exception:
            failures = 1 if core.clock.now() - started > LONGEST_PAUSE else failures + 1
            pause = backoff(failures)
            log.exception("A background service failed, and starts again in %d s", pause)
        await core.clock.sleep(pause)


async def _warm(application: Application) -> None:
    config = application.core.config
    models = [model for agent in config.team.values() for model in agent.chain]
    models += filter(None, [config.subagents.model])
    await application.models.warm(m for m in dict.fromkeys(models) if not is_coding_agent(m))


async def _settle_in() -> None:
    """Wait for ever. What is loaded by now stays, so the collector need not walk it again."""
    gc.freeze()
    gc.set_threshold(10_000)  # A turn's objects then die before a collection looks at them.
    await asyncio.Event().wait()


async def _until_signalled(main: Coroutine[Any, Any, None]) -> None:
    loop = asyncio.get_running_loop()
    running = asyncio.create_task(main)
    signals = (signal.SIGTERM, signal.SIGINT)

    def stop() -> None:
        running.cancel()
        for number in signals:  # A second one ends the process, which loses nothing either.
            loop.remove_signal_handler(number)
            signal.signal(number, signal.SIG_DFL)

    for number in signals:
        loop.add_signal_handler(number, stop)
    with contextlib.suppress(asyncio.CancelledError):
        await running
