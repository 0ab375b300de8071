"""The database server's time, so that leases do not depend on machines' clocks agreeing."""

import time

from coterie.domain.clock import SystemClock

NOW = "date_part('epoch', clock_timestamp())"


class ServerClock(SystemClock):
    """Set at every write and every heartbeat. In between it runs on the monotonic clock."""

    def __init__(self) -> None:
        self.set(time.time())

    def now(self) -> float:
        return time.monotonic() + self._offset

    def set(self, now: float) -> None:
        self._offset = now - time.monotonic()
