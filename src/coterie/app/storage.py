"""Opens the database that the config names."""

from importlib.util import find_spec

from coterie.config.live import LiveSettings
from coterie.domain.clock import Clock
from coterie.domain.errors import Invalid
lazy from coterie.store.postgres.database import PostgresDatabase

_EXTRA = ("asyncpg", "greenlet", "pgqueuer")
_SHORTEST_STALL = 2


async def open_postgres(
    settings: LiveSettings, variable: str, clock: Clock | None = None
) -> PostgresDatabase:
    """The migrated database whose URL is in `variable`."""
    if not (url := (settings.secrets.get(variable) or "").strip()):
        raise Invalid(
            f"{variable} is not set, and should hold the URL of a PostgreSQL database. Put it in "
            f"{settings.home.env}, or remove `database.url_env` to use SQLite."
        )
    if not all(map(find_spec, _EXTRA)):
        raise Invalid("PostgreSQL needs an extra. Install it: pip install 'coterie[postgres]'")
    # Leases are renewed after a quarter of their time, so they outlast one frozen writer.
    stall = max(settings.config.workers.lease_seconds * 0.4, _SHORTEST_STALL)
    return await PostgresDatabase.open(url, clock, stall)
