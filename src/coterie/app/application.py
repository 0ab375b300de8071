"""Builds a running Coterie out of its parts."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from functools import partial

from coterie.actions.a2a import keep_standing
from coterie.actions.a2a_errands import cancel_abandoned
from coterie.actions.board import keep_history
from coterie.actions.core import Core
from coterie.actions.project_work import keep_to_project
from coterie.actions.roles import Roles
from coterie.actions.schedules import tell_conversation
from coterie.agent.compaction import Compactor
from coterie.agent.loop import AgentLoop
from coterie.agent.reviewer import Reviewer
from coterie.app.storage import open_postgres
from coterie.app.telemetry.calls import Calls, WatchedModels, WatchedProgram
from coterie.app.telemetry.setup import exporting
from coterie.app.telemetry.tasks import LabelledRunner, TaskSpans, count_task
from coterie.app.toolsets import Toolsets, toolset_names
from coterie.chats.platforms import channel_types
from coterie.chats.reports import HomeReports
from coterie.coders import coding_executors
from coterie.config.agent_files import AgentFiles
from coterie.config.home import create_home, find_home, owner_token, user_home
from coterie.config.known import Known
from coterie.config.live import LiveSettings
from coterie.domain.clock import Clock, SystemClock
from coterie.domain.execution import Executor
from coterie.domain.spans import Export
from coterie.domain.tally import Tally
from coterie.models.presets import PRESETS, plugin_names
from coterie.models.provider import Provider
from coterie.models.router import Router
from coterie.protocols.a2a.executor import PeerExecutor
from coterie.store.database import Database
from coterie.store.events import latest_cursor
from coterie.store.feed import Feed
from coterie.store.sqlite import SqliteDatabase
from coterie.tasks.engine import Engine, Observer
from coterie.tools.shell.upkeep import finish_interrupted_checks
from coterie.worker.checks import run_check
from coterie.worker.jobs import Jobs
from coterie.worker.worker import Worker
lazy from coterie.worker.cluster.membership import Membership


@dataclass(frozen=True)
class Application:
    core: Core
    worker: Worker
    models: Router


def load_settings(environ: Mapping[str, str]) -> LiveSettings:
    home = find_home(environ)
    create_home(home)
    owner_token(home, environ)
    known = Known([*PRESETS, *plugin_names()], toolset_names(), channel_types())
    return LiveSettings(home, environ, known)


@contextlib.asynccontextmanager
async def open_core(
    settings: LiveSettings, clock: Clock | None = None, *, lasting: bool = False
) -> AsyncIterator[Core]:
    """Storage and the engine, with nothing that runs tasks."""
    db: Database
    postgres = cluster = None
    if variable := settings.config.database.url_env:
        db = postgres = await open_postgres(settings, variable, clock)
        clock = postgres.clock
    else:
        clock = clock or SystemClock()
        db = SqliteDatabase(settings.home.database, clock, lasting=lasting)
    async with contextlib.AsyncExitStack() as exits:
        exits.push_async_callback(db.close)
        tally = Tally()
        export = await exits.enter_async_context(exporting(settings))
        feed = Feed(db, await db.read(latest_cursor))
        exits.callback(feed.close)
        engine = Engine(db, feed)
        engine.observers += _observers(settings, tally, export)
        if postgres:
            cluster = Membership(postgres, engine, settings)
            await exits.enter_async_context(cluster.joined(feed))
        yield Core(
            home=settings.home,
            settings=settings,
            agent_files=AgentFiles(user_home(settings.environ), clock),
            clock=clock,
            db=db,
            feed=feed,
            engine=engine,
            started=clock.now(),
            tally=tally,
            export=export,
            cluster=cluster,
        )


def _observers(settings: LiveSettings, tally: Tally, export: Export | None) -> list[Observer]:
    """What hears of each change to a task, in this order and in the change's transaction."""
    observers: list[Observer] = [
        keep_to_project,
        keep_history,
        tell_conversation,
        Roles(settings),
        HomeReports(settings),
        keep_standing,
        cancel_abandoned,
        partial(count_task, tally),
    ]
    if export:
        observers.append(TaskSpans(export))
    return observers


@contextlib.asynccontextmanager
async def open_worker(
    core: Core, *, adopted_only: bool = False, providers: Mapping[str, Provider] | None = None
) -> AsyncIterator[Application]:
    """Runs tasks until it exits, and then hands the unfinished ones back."""
    await asyncio.to_thread(finish_interrupted_checks, core.home)
    async with contextlib.AsyncExitStack() as exits:
        models = Router(core.settings, core.clock, providers or {})
        exits.push_async_callback(models.close)
        toolsets = Toolsets(core)
        exits.push_async_callback(toolsets.close)
        calls = Calls(core)
        watched = WatchedModels(models, calls)
        programs = coding_executors(core.clock).items()
        executors: dict[str, Executor] = {
            "model": AgentLoop(watched),
            "compact": Compactor(watched),
            "peer": await exits.enter_async_context(PeerExecutor(core)),
            "reviewer": Reviewer(watched),
            **{name: WatchedProgram(program, calls) for name, program in programs},
        }
        jobs = Jobs(core, models, executors, toolsets.for_seat, run_check, calls.invoke)
        runner = LabelledRunner(core, jobs)
        exits.callback(asyncio.create_task(runner.leftovers.run()).cancel)
        worker = Worker(core, runner, adopted_only=adopted_only)
        exits.push_async_callback(worker.stop)
        await worker.start()
        if core.cluster:
            await exits.enter_async_context(core.cluster.working(worker))
        exits.callback(asyncio.create_task(core.settings.watch()).cancel)
        yield Application(core, worker, models)
