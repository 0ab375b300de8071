"""What a model takes and what it costs: the owner's word, then genai-prices, then its name."""

import re
from datetime import UTC, datetime

lazy from genai_prices.data_snapshot import get_snapshot
lazy from genai_prices.types import ModelInfo as Listing

from coterie.domain.models import ModelInfo, Usage
from coterie.domain.settings import ModelSettings
from coterie.models.endpoints import Endpoint

_READS_PDF = re.compile(r"claude|gemini|gpt-(4o|4\.1|[5-9])|\bo[134]\b(?!-mini)|o4-mini", re.I)
_SEES = re.compile(
    r"vision|llava|pixtral|vl\b|gemma-?(3(?![:-]1b)|[4-9])|llama-?4|grok-[4-9]|minicpm-v|moondream"
    r"|mistral-(medium|large|small-?(latest|3\.[12]|2[5-9]))|ministral|qwen3\.[5-9]|kimi-k2\.[5-9]",
    re.I,
)
_WINDOW, _MAX_OUTPUT = 128_000, 8192


class Facts:
    """Building this may import the price list, which is slow, so the router does it in a thread."""

    def __init__(
        self, model: str, endpoint: Endpoint | None, given: ModelSettings, free: bool = False
    ) -> None:
        preset = endpoint.preset if endpoint else None
        self._given = given
        self._free = free or bool(preset and preset.local)
        self._listing = _find_listing(model, endpoint) if endpoint and not self._free else None
        listed_window = self._listing.context_window if self._listing else None
        window = given.window or listed_window or (preset.window if preset else _WINDOW)
        most = preset.max_output if preset else _MAX_OUTPUT
        pdf = bool(_READS_PDF.search(model))
        # Neither Ollama nor Gemini's Chat Completions endpoint has a part for files.
        carries_pdf = not (preset and (preset.catalog == "google" or preset.wire == "ollama"))
        self.info = ModelInfo(
            window=window,
            max_output=given.max_output or min(most, window // 4),
            images=pdf or bool(_SEES.search(model)) if given.images is None else given.images,
            pdf=pdf and carries_pdf if given.pdf is None else given.pdf,
        )

    def rates(self, input_tokens: int, now: float) -> tuple[float, float, float, float] | None:
        """Dollars per token of input, output, cache reads and cache writes, if known."""
        listed: list[float | None] = [0.0 if self._free else None] * 2 + [None] * 2
        if self._listing:
            prices = self._listing.get_prices(datetime.fromtimestamp(now, UTC))
            kinds = ("input", "output", "cache_read", "cache_write")
            listed = [_at_tier(vars(prices).get(f"{kind}_mtok"), input_tokens) for kind in kinds]
        fresh, output, read, write = listed
        if self._given.input_price is not None:
            fresh, read, write = self._given.input_price, None, None
        if self._given.output_price is not None:
            output = self._given.output_price
        if fresh is None or output is None:
            return None
        read, write = fresh if read is None else read, fresh if write is None else write
        return fresh / 1e6, output / 1e6, read / 1e6, write / 1e6

    def cost(self, usage: Usage, now: float) -> float | None:
        rates = self.rates(usage.tokens - usage.output, now)
        counts = (usage.input, usage.output, usage.cache_read, usage.cache_write)
        return None if rates is None else sum(n * r for n, r in zip(counts, rates, strict=True))


def _find_listing(model: str, endpoint: Endpoint) -> Listing | None:
    if endpoint.preset is None and (endpoint.loopback or endpoint.base_url.startswith("http:")):
        return None
    provider_id = endpoint.preset.catalog if endpoint.preset else None
    try:
        return get_snapshot().find_provider_model(model, None, provider_id, endpoint.base_url)[1]
    except LookupError:
        return None


def _at_tier(price: object, input_tokens: int) -> float | None:
    """Past a tier's start, all of a request's tokens take that tier's price."""
    if price is None:
        return None
    reached = [tier.price for tier in getattr(price, "tiers", ()) if input_tokens > tier.start]
    return float(str(reached[-1] if reached else getattr(price, "base", price)))
