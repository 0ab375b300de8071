"""The web workspace."""

from fastapi import APIRouter

from coterie.actions.core import Core
from coterie.web.pages import agents, assets, board, projects, search, setup, tasks, threads, usage
from coterie.web.pages.site import Site, error_page

__all__ = ["error_page", "router"]


def router(core: Core) -> APIRouter:
    site, routes = Site(core), assets.router()
    for module in (threads, tasks, board, search, usage, projects, agents, setup):
        routes.routes.extend(module.router(site).routes)
    return routes
