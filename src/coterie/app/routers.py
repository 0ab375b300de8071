"""Every HTTP route. Apart from `server`, so that work resumes before FastAPI has loaded."""

from collections.abc import Callable

from fastapi import APIRouter, FastAPI

from coterie.actions.core import Core
from coterie.protocols.a2a import routes as a2a
from coterie.protocols.openai import routes as openai
from coterie.web import pages
from coterie.web.api import (
    agents,
    board,
    chat,
    inbox,
    memory,
    metrics,
    projects,
    schedules,
    tasks,
    terminal,
    usage,
)
from coterie.web.app import create_app

# Routes are tried in order, so the busiest come first.
ROUTERS: list[Callable[[Core], APIRouter]] = [
    openai.router,
    chat.router,
    tasks.router,
    inbox.router,
    usage.router,
    terminal.router,
    projects.router,
    agents.router,
    board.router,
    memory.router,
    schedules.router,
    a2a.router,
    metrics.router,
    pages.router,
]


def build_app(core: Core, *more: APIRouter) -> FastAPI:
    return create_app(core, [*(router(core) for router in ROUTERS), *more])
