"""Fills the demo's workspace. It only asks: the engine and the tools produce all that is shown."""

import asyncio
from pathlib import Path

from coterie.actions.agents import create_agent
from coterie.actions.board import NewCard, create_card
from coterie.actions.core import Core
from coterie.actions.memory import remember
from coterie.actions.posting import Posting, start_thread
from coterie.actions.projects import create_channel, create_project
from coterie.actions.schedules import NewSchedule, create_schedule, run_now
from coterie.app.demo import shop
from coterie.config.disk import read_text, write_text
from coterie.queries.projects import projects

_NAME = "Corner shop"


async def seed(core: Core) -> str:
    """Returns the page to open. A seeding that was cut short carries on, and doubles nothing."""
    finished = core.home.root / "sample-page"
    if page := await asyncio.to_thread(read_text, finished):
        return page
    project = await _project(core)
    if "builder" not in core.config.agents:
        about = "Makes changes, and asks before each one."
        await create_agent(core, "builder", {"description": about, "permission": "ask"})
    general, releases = [await create_channel(core, project, n) for n in ("general", "releases")]
    await start_thread(core, general.id, Posting(f"@lead {shop.DECIDE}", "decide"))
    fix = await start_thread(core, general.id, Posting(f"@lead {shop.FIX}", "fix"))
    await start_thread(core, releases.id, Posting(f"@builder {shop.CHANGELOG}", "changelog"))

    async def file(title: str, assignee: str, *after: str) -> str:
        card = NewCard(title=title, assignee=assignee, after=after, project=project, key=title)
        return (await create_card(core, card)).id

    listed = await file(shop.LIST_CODES, "researcher")
    await file(shop.FIND_TESTS, "reviewer")
    await file(shop.LOAD_TEST, "researcher")
    documented = await file(shop.DOCUMENT, "builder", listed)
    await file(shop.PROOFREAD, "reviewer", documented)
    when = "every weekday at 09:00"
    new = NewSchedule(when=when, text=shop.REPORT, agent="researcher", project=project, key="daily")
    await run_now(core, (await create_schedule(core, new)).id, key="first")
    await remember(core, "lead", "The shop keeps every price in whole cents.", key="cents")
    await asyncio.to_thread(write_text, finished, page := f"/threads/{fix.thread}")
    return page


async def _project(core: Core) -> str:
    for project in await core.db.read(projects):
        if project.name == _NAME:
            return project.id
    folder = core.home.workspace("lead") / "corner-shop"
    await asyncio.to_thread(_write_files, folder)
    return (await create_project(core, _NAME, str(folder))).id


def _write_files(folder: Path) -> None:
    for name, text in shop.FILES.items():
        write_text(folder / name, text)
