"""Projects: their settings, and the Context screen."""

from functools import partial
from itertools import chain, zip_longest
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from coterie.actions.records import RecordView, project_context
from coterie.context.kinds import KINDS
from coterie.domain.errors import CoterieError
from coterie.queries.projects import channels, projects
from coterie.store.database import Reader
from coterie.threads.projects import get_project
from coterie.web.pages.site import Cursor, Site, View

_RECORDS = 50
_LISTED = 1000


def router(site: Site) -> APIRouter:
    routes, core = APIRouter(include_in_schema=False), site.core

    @routes.get("/settings/projects")
    async def all_projects(request: Request) -> Response:
        def view(db: Reader) -> View:
            values = {"projects": projects(db, None, _LISTED)}
            return View("settings/projects.html", "Settings", values, "settings")

        return await site.page(request, partial(core.db.read, view))

    @routes.get("/projects/{project_id}")
    async def settings(request: Request, project_id: str) -> Response:
        async def load() -> View:
            project = await core.db.read(partial(get_project, project=project_id))
            try:
                context = await project_context(core, project.id, limit=0)
                mode, problem = context.mode, context.read_only
            except CoterieError as error:  # This page is where a wrong folder is put right.
                mode, problem = None, str(error)
            values = {
                "project": project,
                "api": f"/api/projects/{project.id}",
                "channels": await core.db.read(lambda db: channels(db, project.id, None, _LISTED)),
                "mode": mode,
                "problem": problem,
            }
            return View("settings/project.html", project.name, values, project.id)

        return await site.page(request, load)

    @routes.get("/context")
    async def context(
        request: Request,
        q: str = "",
        project: str = "",
        agent: str = "",
        kind: Annotated[str, Query(alias="type")] = "",
        state: Literal["current", "past", "all"] = "current",
        offset: Cursor = None,
    ) -> Response:
        start, end = offset or 0, (offset or 0) + _RECORDS
        current = None if state == "all" else state == "current"
        find = partial(project_context, core, query=q, agent=agent, kind=kind, current=current)

        async def load() -> View:
            known = await core.db.read(lambda db: projects(db, None, _LISTED))
            found: list[list[RecordView]] = []
            problems: list[str] = []
            for each in known:
                if each.id == project or not (project or each.archived):
                    try:
                        listing = await find(each.id, limit=end + 1)
                    except CoterieError as error:
                        problems.append(f"{each.name}: {error}")
                    else:
                        found.append(listing.records)
                        problems += (f"{each.name}: {line}" for line in listing.problems[:5])
            # Ranks of different projects do not compare, so their best matches take turns.
            records = list(filter(None, chain.from_iterable(zip_longest(*found))))
            if not q:
                records.sort(key=lambda record: record.created_at, reverse=True)
            filters = {"q": q, "project": project, "agent": agent, "type": kind, "state": state}
            values = {
                "projects": {each.id: each.name for each in known},
                "kinds": sorted(KINDS),
                "filters": filters,
                "records": records[start:end],
                "following": end if len(records) > end else None,
                "problems": problems,
            }
            return View("context.html", "Context", values, "context")

        return await site.page(request, load)

    return routes
