"""A clock that moves only when a test says so."""

import asyncio


class FakeClock:
    """With `auto`, a sleep returns at once and moves the time on; `slept` lists the requests."""

    def __init__(self, start=1_800_000_000.0, auto=False):
        self.time = start
        self.auto = auto
        self.slept = []
        self._sleepers = []

    def now(self):
        return self.time

    async def sleep(self, seconds):
        self.slept.append(seconds)
        if self.auto or seconds <= 0:
            self.time += max(seconds, 0)
            await asyncio.sleep(0)
            return
        woken = asyncio.get_running_loop().create_future()
        self._sleepers.append((self.time + seconds, woken))
        await woken

    def advance(self, seconds):
        self.time += seconds
        for due, woken in self._sleepers:
            if due <= self.time and not woken.done():
                woken.set_result(None)
        self._sleepers = [(due, woken) for due, woken in self._sleepers if not woken.done()]
