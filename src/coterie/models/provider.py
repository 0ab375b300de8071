"""What a provider is: something that writes one reply into a draft."""

from collections.abc import Callable
from typing import Any, Protocol

from msgspec import Struct

from coterie.domain.entries import ToolCall
from coterie.domain.models import Delta, Prompt


class Attempt(Struct, frozen=True, kw_only=True):
    """In `prompt`, only this model's own replies keep their reasoning and `native`."""

    model: str  # Without the provider's name.
    prompt: Prompt
    window: int
    max_output: int
    quirks: frozenset[str] = frozenset()


class Draft:
    """A reply as it arrives. What it holds still counts when the attempt fails."""

    def __init__(self, show: Callable[[Delta], None]) -> None:
        self._show = show
        self.text: list[str] = []
        self.reasoning: list[str] = []
        self.calls: list[ToolCall] = []
        self.native: Any = None
        self.truncated = False
        self.started = False  # The provider took the request, so it may charge for it.
        self.input = self.output = self.cache_read = self.cache_write = 0
        self.usd: float | None = None  # Only if the provider itself names the cost.

    def say(self, text: str) -> None:
        if text:
            self.text.append(text)
            self._show(Delta("text", text))

    def think(self, text: str) -> None:
        if text:
            self.reasoning.append(text)
            self._show(Delta("reasoning", text))


class Failure(Exception):
    """A failed attempt. `status` is HTTP's, or 0 when the connection or the stream broke."""

    def __init__(
        self, message: str, status: int = 0, code: str = "", retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.retry_after = retry_after


class Provider(Protocol):
    async def reply(self, attempt: Attempt, draft: Draft) -> None:
        """Fill `draft`, or raise `Failure`. The router retries, falls back and counts the cost."""
