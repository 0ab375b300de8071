"""Every HTTP route. Apart from `server`, so that work resumes before FastAPI has loaded."""

from collections.abc import Callable

from fastapi import APIRouter, FastAPI

from coterie.actions.core import Core
from coterie.web.api import agents, board, memory, projects, schedules, terminal
from coterie.web.app import create_app

# Routes are tried in order, so the busiest come first.
ROUTERS: list[Callable[[Core], APIRouter]] = [
    terminal.router,
    projects.router,
    agents.router,
    board.router,
    memory.router,
    schedules.router,
]


def build_app(core: Core) -> FastAPI:
    return create_app(core, [router(core) for router in ROUTERS])
