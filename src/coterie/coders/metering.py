"""Charges a program's model calls to the request's budget."""

import asyncio

from msgspec.structs import replace

from coterie.domain.clock import Clock
from coterie.domain.execution import Job
from coterie.domain.models import Quote, Usage
from coterie.domain.settings import ModelSettings
from coterie.models.catalog import Facts
from coterie.models.endpoints import find_endpoint

_OWN_PROMPT_TOKENS = 8_000
_REPLY_TOKENS = 8_000


class Metering:
    """The program chooses its own requests, so a reservation is an estimate from the last one."""

    def __init__(self, job: Job, clock: Clock) -> None:
        self._job, self._clock = job, clock
        self._context = _OWN_PROMPT_TOKENS + min(job.journal.transcript.tokens, job.window)
        self._reserved = False
        self._facts: Facts | None = None
        self.model = job.chain[0]

    async def name_model(self, provider: str, model: str) -> None:
        """Take prices from the list for `provider`, or from the owner's entry under it."""
        settings = self._job.seat.settings
        name = f"{self._job.chain[0].partition('/')[0]}/{model}"
        if self._facts and name == self.model:
            return
        entry = settings.config.providers.get(provider)
        given = (entry.models if entry else {}).get(model, ModelSettings())
        endpoint = find_endpoint(provider, settings)
        self._facts, self.model = await asyncio.to_thread(Facts, model, endpoint, given), name

    async def reserve(self) -> None:
        """Raises `Interrupt` if the limits allow no further model call."""
        if self._reserved:
            return
        self._reserved = True
        rates = self._facts.rates(self._context, self._clock.now()) if self._facts else None
        fresh, output = rates[:2] if rates else (0.0, 0.0)
        await self._job.journal.reserve(
            Quote(input=self._context, output=_REPLY_TOKENS, input_price=fresh, output_price=output)
        )

    def spend(self, usage: Usage) -> None:
        if self._facts:
            usage = replace(usage, usd=self._facts.cost(usage, self._clock.now()))
        if usage.tokens or usage.usd:
            self._job.journal.spend(usage)
            self._context = min(usage.tokens, self._job.window) or self._context
            self._reserved = False
