"""Whether a model answers, at the cost of a few tokens."""

import asyncio

from coterie.domain.clock import SystemClock
from coterie.domain.entries import User
from coterie.domain.models import ModelError, Prompt, Quote, Usage
from coterie.domain.settings import Settings
from coterie.models.router import Router

_REPLY_SECONDS = 60


async def probe(settings: Settings, model: str) -> None:
    """Raises `ModelError`, or `Interrupt` if the model is there but its quota is used up."""
    router = Router(settings, SystemClock())
    prompt = Prompt(system="Answer in one word.", messages=[User("Are you there?")])
    try:
        async with asyncio.timeout(_REPLY_SECONDS):
            await router.complete([model], prompt, _SmallReply(), lambda delta: None)
    except TimeoutError:
        raise ModelError(f"{model} gave no answer in {_REPLY_SECONDS} s. Is it up?") from None
    finally:
        await router.close()


class _SmallReply:
    """A `Meter` that leaves a reasoning model room to think."""

    async def reserve(self, quote: Quote) -> int:
        return min(quote.output, 2048)

    def spend(self, usage: Usage) -> None:
        """A probe belongs to no request, so no budget counts it."""
