"""One model at one provider: single attempts, their cost, and what its refusals have taught."""

import re

from msgspec.structs import replace

from coterie.domain.clock import Clock
from coterie.domain.entries import Assistant, ToolCall
from coterie.domain.models import Meter, Prompt, Quote, Usage
from coterie.domain.settings import ModelSettings
from coterie.domain.transcript import estimate_tokens, message_tokens
from coterie.models.catalog import Facts
from coterie.models.endpoints import Endpoint
from coterie.models.failures import Kind, classify, stated_window
from coterie.models.history import Refused, fit
from coterie.models.provider import Attempt, Draft, Failure, Provider
from coterie.models.quirks import expected_quirks, revealed_quirk

_BAD_NATIVE = re.compile(r"signature|encrypted.content|`thinking`|'reasoning'|\brs_\w+", re.I)
_BAD_FILE = re.compile(r"image|pdf|document\b|multimodal|\bvision|media.type|file.data", re.I)
_BAD_CAP = re.compile(r"max_(completion_|output_|new_)?tokens", re.I)


class Route:
    def __init__(
        self, ref: str, endpoint: Endpoint | None, given: ModelSettings, clock: Clock, free: bool
    ) -> None:
        self.ref, self.endpoint, self.given = ref, endpoint, given
        self._model = ref.partition("/")[2]
        self._clock = clock
        self._facts = Facts(self._model, endpoint, given, free)
        self.info = self._facts.info
        self.resting_until = 0.0  # When its quota resets.
        self.forget()

    def forget(self) -> None:
        """Drop what refusals seemed to teach, once it has turned out not to help."""
        self._quirks = expected_quirks(self._model, self.endpoint)
        self._refused = Refused()

    async def prepare(self, prompt: Prompt, meter: Meter) -> Attempt:
        """The next attempt, with its budget reserved."""
        tokens = _prompt_tokens(prompt)
        fresh, output, _, write = self._facts.rates(tokens, self._clock.now()) or (0, 0, 0, 0)
        cap = self._cap(tokens)
        quote = Quote(input=tokens, output=cap, input_price=max(fresh, write), output_price=output)
        cap = min(cap, await meter.reserve(quote))
        messages = fit(prompt.messages, self.ref, self.info, self._refused)
        fitted = replace(prompt, messages=messages, tokens=tokens)
        return Attempt(
            model=self._model,
            prompt=fitted,
            window=self.info.window,
            max_output=cap,
            quirks=self._quirks,
        )

    async def run(
        self, provider: Provider, attempt: Attempt, draft: Draft, meter: Meter
    ) -> Assistant:
        try:
            await provider.reply(attempt, draft)
            draft.started = True
        finally:  # A failed or cancelled attempt is paid for too.
            usage = self._usage(attempt, draft)
            if usage.tokens:
                meter.spend(usage)
        return Assistant(
            text="".join(draft.text),
            calls=_calls_of(draft),
            reasoning="".join(draft.reasoning),
            model=self.ref,
            native=draft.native,
            truncated=draft.truncated,
            context_tokens=usage.tokens,
        )

    def adapt(self, failure: Failure, attempt: Attempt, lessons: int) -> bool:
        """Learn from a refusal, and say whether the next request will differ."""
        kind, words, sent = classify(failure), str(failure), attempt.prompt.messages
        if kind is Kind.OVERFLOW:
            return self._shrink_window(failure, attempt)
        # Local servers answer 500 to a request that their template or model cannot take.
        if kind not in (Kind.REFUSED, Kind.MISSING) and failure.status != 500:
            return False
        if quirk := revealed_quirk(words, attempt.quirks):
            self._quirks |= {quirk}
            return True
        if _BAD_CAP.search(words):
            numbers = [int(n) for n in re.findall(r"\b\d{3,7}\b", words)]
            if lower := [n for n in numbers if 512 <= n < attempt.max_output]:
                self.info = replace(self.info, max_output=max(lower))
                return True
        if _BAD_NATIVE.search(words) and self._refused.refuse_native(sent):
            return True
        about_file = _BAD_FILE.search(f"{failure.code} {words}")
        return bool(about_file) and self._refused.refuse_files(sent, lessons < 2)

    def _shrink_window(self, failure: Failure, attempt: Attempt) -> bool:
        """Some servers count the output cap against the window; a lower cap then fits."""
        window, tokens = stated_window(failure), attempt.prompt.tokens
        if window is None:
            return False
        if window < self.info.window:
            most = min(self.info.max_output, window // 4)
            self.info = replace(self.info, window=window, max_output=most)
        return tokens + self._cap(tokens) <= window < tokens + attempt.max_output

    def _cap(self, tokens: int) -> int:
        # The estimate errs high, so some room is assumed even when it shows none.
        room = max(self.info.window - tokens, min(4096, self.info.window // 8))
        return min(self.info.max_output, room)

    def _usage(self, attempt: Attempt, draft: Draft) -> Usage:
        fresh, output = draft.input, draft.output
        written = [*draft.text, *draft.reasoning, *(call.arguments for call in draft.calls)]
        if (draft.started or written) and not fresh + draft.cache_read + draft.cache_write:
            fresh = attempt.prompt.tokens
        if written and not output:
            output = estimate_tokens("".join(written))
        usage = Usage(
            model=self.ref,
            input=fresh,
            output=output,
            cache_read=draft.cache_read,
            cache_write=draft.cache_write,
        )
        usd = self._facts.cost(usage, self._clock.now()) if draft.usd is None else draft.usd
        return replace(usage, usd=usd)


def _calls_of(draft: Draft) -> tuple[ToolCall, ...]:
    """A call cut off ahead of its arguments must not pass for one that has none."""
    if draft.truncated and draft.calls and draft.calls[-1].arguments in ("", "{}"):
        return (*draft.calls[:-1], replace(draft.calls[-1], arguments="{"))
    return tuple(draft.calls)


def _prompt_tokens(prompt: Prompt) -> int:
    return prompt.tokens or estimate_tokens(prompt.system) + sum(
        map(message_tokens, prompt.messages)
    )
