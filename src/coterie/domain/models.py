"""What the model loop needs from providers."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, Protocol

from msgspec import Struct, json

from coterie.domain.entries import Assistant, Message
from coterie.domain.errors import CoterieError
from coterie.domain.settings import Effort


class ToolSpec(Struct, frozen=True, dict=True):
    name: str
    description: str
    parameters: Mapping[str, Any]

    @cached_property
    def size(self) -> int:
        """Its bytes in a request."""
        return len(json.encode(self))


class Prompt(Struct, frozen=True, kw_only=True):
    """In `messages`, each call is followed by its result and ids are unique.

    Two user turns may follow each other, and so may a tool result and a user turn.
    """

    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    tokens: int = 0  # An estimate of all of the above that errs high.
    effort: Effort | None = None
    session: str = ""  # The key for providers that route their cache by one.


class Usage(Struct, frozen=True, kw_only=True):
    model: str
    input: int = 0  # Without the cached tokens.
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    usd: float | None = None  # None is unknown, which is not free.

    @property
    def tokens(self) -> int:
        return self.input + self.output + self.cache_read + self.cache_write


class Quote(Struct, frozen=True, kw_only=True):
    """The most that one model call can cost. Prices are dollars per token, 0 if unknown."""

    input: int
    output: int
    input_price: float = 0
    output_price: float = 0


class Meter(Protocol):
    async def reserve(self, quote: Quote) -> int:
        """Set budget aside for one attempt; returns the output tokens that it may use.

        Raises `Interrupt` when the request's limits do not allow the call.
        """

    def spend(self, usage: Usage) -> None:
        """Count what an attempt used, failed attempts too."""


class Delta(Struct, frozen=True):
    """A piece of a reply as it streams. `reset` withdraws the pieces of a failed attempt."""

    kind: Literal["text", "reasoning", "reset"]
    text: str = ""


class ModelInfo(Struct, frozen=True, kw_only=True):
    window: int
    max_output: int
    images: bool = False
    pdf: bool = False


class ModelError(CoterieError):
    """No model of the chain gave a reply."""

    def __init__(self, message: str, partial: str = "") -> None:
        super().__init__(message)
        self.partial = partial


class EmptyReply(ModelError):
    """The replies held neither text nor a call."""


class ContextOverflow(ModelError):
    """The prompt does not fit the model's window."""


class Models(Protocol):
    async def complete(
        self, chain: Sequence[str], prompt: Prompt, meter: Meter, show: Callable[[Delta], None]
    ) -> Assistant:
        """One reply from the first model of `chain` that gives one.

        Raises `ModelError`, or `Interrupt(Wait(QUOTA, until=...))` when only a quota is in the way.
        """

    async def warm(self, models: Iterable[str]) -> None:
        """Load what these models need, off the event loop."""

    def describe(self, model: str) -> ModelInfo: ...
