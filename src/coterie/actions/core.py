"""What every action works with."""

from dataclasses import dataclass

from coterie.actions.cluster import Cluster
from coterie.config.agent_files import AgentFiles
from coterie.config.live import LiveSettings
from coterie.domain.clock import Clock
from coterie.domain.home import Home
from coterie.domain.settings import Config
from coterie.domain.spans import Export
from coterie.domain.tally import Tally
from coterie.store.database import Database
from coterie.store.feed import Feed
from coterie.tasks.engine import Engine


@dataclass(frozen=True, slots=True)
class Core:
    """Write through `engine` whenever a task may change, so that waiters and workers hear of it."""

    home: Home
    settings: LiveSettings
    agent_files: AgentFiles
    clock: Clock
    db: Database
    feed: Feed
    engine: Engine
    started: float  # When this process opened the store.
    tally: Tally
    export: Export | None  # Takes spans, if a collector is configured.
    cluster: Cluster | None = None  # Only on PostgreSQL.

    @property
    def config(self) -> Config:
        return self.settings.config
