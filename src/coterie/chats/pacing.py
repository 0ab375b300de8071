"""Rate limits."""

from collections import OrderedDict, deque

from coterie.domain.clock import Clock


class RateLimit:
    """At most `count` turns in any `seconds`, counted apart for each key."""

    def __init__(self, clock: Clock, count: int, seconds: float) -> None:
        self._clock = clock
        self._count = count
        self._seconds = seconds
        self._turns: OrderedDict[str, deque[float]] = OrderedDict()

    async def wait(self, key: str = "") -> None:
        while (pause := self._take(key)) > 0:
            await self._clock.sleep(pause)

    def _take(self, key: str) -> float:
        """Take a turn, or say how long it is until the next."""
        now = self._clock.now()
        while self._turns and next(iter(self._turns.values()))[-1] + self._seconds <= now:
            self._turns.popitem(last=False)
        turns = self._turns.setdefault(key, deque(maxlen=self._count))
        if len(turns) == self._count and (pause := turns[0] + self._seconds - now) > 0:
            return pause
        turns.append(now)
        self._turns.move_to_end(key)
        return 0
