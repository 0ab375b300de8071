"""Times in the config's `timezone`. With no zone, they are in this machine's."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo


def last_midnight(now: float, zone: str | None) -> datetime:
    """Adding days to it gives other midnights, also across a change of the clocks."""
    today = datetime.fromtimestamp(now, _zone(zone))
    return today.replace(hour=0, minute=0, second=0, microsecond=0)


def moment(at: float) -> str:
    """On this machine's clock, for a terminal."""
    return f"{datetime.fromtimestamp(at):%Y-%m-%d %H:%M}"


def moment_in_zone(at: float, zone: str | None) -> str:
    """With its weekday and zone."""
    return f"{datetime.fromtimestamp(at, UTC).astimezone(_zone(zone)):%a %Y-%m-%d %H:%M %Z}"


def _zone(name: str | None) -> ZoneInfo | None:
    return ZoneInfo(name) if name else None
