"""Which toolsets there are, and which of them a seat gets."""

from collections.abc import Sequence
from importlib.metadata import entry_points

from coterie.actions.core import Core
from coterie.domain.tools import Seat, Toolset
from coterie.protocols.a2a.toolset import A2ATools
from coterie.queries.quotes import was_said
from coterie.teamtools.ask import AskTools
from coterie.teamtools.board import BoardTools, CardTools
from coterie.teamtools.context import ContextTools
from coterie.teamtools.delegate import DelegateTools
from coterie.teamtools.handoff import HandoffTools
from coterie.teamtools.home import HomeTools
from coterie.teamtools.memory import MemoryTools
from coterie.teamtools.schedules import ScheduleTools
from coterie.tools.browser.toolset import BrowserTools
from coterie.tools.core import LocalTools
from coterie.tools.files.attaching import AttachTools
from coterie.tools.mcp.servers import McpServers
from coterie.tools.skills.toolset import SkillTools
from coterie.tools.web.toolset import WebTools

BUILT_IN = ("core", "memory", "skills", "delegate", "board", "browser", "schedule", "a2a")
_GROUP = "coterie.toolsets"


def toolset_names() -> list[str]:
    return [*BUILT_IN, *entry_points(group=_GROUP).names]


class Toolsets:
    """Another package adds one with an entry point that names a `Toolset` class."""

    def __init__(self, core: Core) -> None:
        self._named: dict[str, list[Toolset]] = {
            "core": [LocalTools(), WebTools()],
            "memory": [MemoryTools(core)],
            "board": [BoardTools(core)],
            "schedule": [ScheduleTools(core)],
            "skills": [SkillTools()],
            "delegate": [DelegateTools(core), HandoffTools(core)],
            "a2a": [A2ATools(core)],
            "browser": [BrowserTools(core.clock)],
        }
        # These offer their tools wherever they can work, without being listed in the config.
        self._by_situation: list[Toolset] = [
            AskTools(),
            AttachTools(),
            CardTools(core.db),
            HomeTools(core.db),
            ContextTools(
                lambda task, quote: core.db.scan(lambda db: was_said(db, task, quote)),
                core.clock.now,
            ),
        ]
        self._mcp = McpServers(core.clock)
        core.settings.on_change(lambda: self._mcp.apply(core.settings))

    def for_seat(self, seat: Seat) -> Sequence[Toolset]:
        listed = [toolset for name in seat.toolsets for toolset in self._get(name)]
        return [*listed, *self._by_situation]

    async def close(self) -> None:
        for toolsets in (*self._named.values(), self._by_situation):
            for toolset in toolsets:
                await toolset.close()
        await self._mcp.close()

    def _get(self, name: str) -> list[Toolset]:
        if name.startswith("mcp:"):
            return [self._mcp.toolset(name.removeprefix("mcp:"))]
        if name not in self._named:
            self._named[name] = [found.load()() for found in entry_points(group=_GROUP, name=name)]
        return self._named[name]
