"""Gets one reply from a chain of models, through retries, fallbacks and quotas."""

import asyncio
import logging
import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from coterie.domain.clock import Clock
from coterie.domain.entries import Assistant
from coterie.domain.errors import Invalid
from coterie.domain.models import (
    ContextOverflow,
    Delta,
    EmptyReply,
    Meter,
    ModelError,
    ModelInfo,
    Prompt,
)
from coterie.domain.settings import Config, ModelSettings, Secrets, Settings
from coterie.domain.tasks import Interrupt, Reason, Wait
from coterie.models.catalog import Facts
from coterie.models.endpoints import Endpoint, find_endpoint
from coterie.models.failures import Kind, classify
from coterie.models.pool import Pool
from coterie.models.provider import Draft, Failure, Provider
from coterie.models.route import Route

log = logging.getLogger(__name__)

_TRIES, _TRIES_WITH_FALLBACK, _TRIES_WHEN_LIMITED, _TRIES_WHEN_EMPTY = 5, 2, 8, 3
_LONGEST_SLEEP, _LONGEST_SLEEP_WITH_FALLBACK = 60, 5
_MOST_LESSONS = 8
_UNSET = ModelSettings()


class _Quota(ModelError):
    def __init__(self, message: str, until: float) -> None:
        super().__init__(message)
        self.until = until


class Router:
    def __init__(
        self, settings: Settings, clock: Clock, extra: Mapping[str, Provider] = {}
    ) -> None:
        self._settings, self._clock, self._extra = settings, clock, extra
        self._pool = Pool(settings, clock)
        self._routes: dict[str, Route] = {}
        self._checked: dict[str, tuple[Route, Config, Secrets]] = {}  # What each last matched.

    async def warm(self, models: Iterable[str]) -> None:
        """Load what these models need. A problem with one is left for its first call to report."""
        for ref in models:
            with suppress(Invalid):
                await self._open(ref)

    async def close(self) -> None:
        await self._pool.close()

    def describe(self, model: str) -> ModelInfo:
        """For a hosted model that was neither warmed nor called, this loads the price list."""
        try:
            return (self._current_route(model) or self._new_route(model)).info
        except Invalid:  # The call reports it, and a fallback may still answer.
            return Facts(model, None, _UNSET).info

    async def complete(
        self, chain: Sequence[str], prompt: Prompt, meter: Meter, show: Callable[[Delta], None]
    ) -> Assistant:
        errors: list[ModelError] = []
        now = self._clock.now()
        # A model whose quota is known to be spent goes last, so it costs the others no time.
        resting = [ref for ref in chain if self._resting(ref, now)]
        awake = [ref for ref in chain if ref not in resting]
        for ref in (*awake, *resting):
            try:
                # Nor does it count as a fallback.
                last = ref == (resting if ref in resting else awake)[-1]
                return await self._ask(ref, prompt, meter, show, last)
            except Invalid as error:
                errors.append(ModelError(f"{ref}: {error}"))
            except ModelError as error:
                if isinstance(error, ContextOverflow) and ref == chain[0]:
                    raise
                errors.append(error)
            log.info("%s", errors[-1])
        raise _verdict(errors)

    async def _ask(
        self, ref: str, prompt: Prompt, meter: Meter, show: Callable[[Delta], None], last: bool
    ) -> Assistant:
        route, provider = await self._open(ref)
        tries = lessons = 0
        partial = ""
        while True:
            attempt, draft = await route.prepare(prompt, meter), Draft(show)
            failure = None
            try:
                reply = await route.run(provider, attempt, draft, meter)
                if reply.calls or reply.text.strip():
                    route.resting_until = 0
                    return reply
            except Failure as caught:
                failure = caught
            if draft.text or draft.reasoning:
                show(Delta("reset"))
            partial = "".join(draft.text).strip() or partial
            if failure and lessons < _MOST_LESSONS and route.adapt(failure, attempt, lessons):
                lessons += 1
                continue
            tries += 1
            if failure is None:
                if tries >= (_TRIES_WHEN_EMPTY if last else _TRIES_WITH_FALLBACK):
                    raise EmptyReply(_why_empty(ref, draft), partial)
            elif (pause := _pause(failure, tries, last)) is not None:
                await self._clock.sleep(pause)
            else:
                if lessons:
                    route.forget()
                raise self._give_up(route, failure, partial)

    def _give_up(self, route: Route, failure: Failure, partial: str) -> ModelError:
        kind = classify(failure)
        # Redacted before it is cut, or half a key could survive.
        words = self._settings.secrets.redact(str(failure))
        if route.endpoint and route.endpoint.key and len(route.endpoint.key) >= 8:
            words = words.replace(route.endpoint.key, "[redacted]")
        cause = f"{route.ref}: {' '.join(words.split())[:500].rstrip('.')}."
        if kind is Kind.RATE and (failure.retry_after or 0) > _LONGEST_SLEEP_WITH_FALLBACK:
            route.resting_until = self._clock.now() + (failure.retry_after or 0)
            return _Quota(cause, route.resting_until)
        error = ContextOverflow if kind is Kind.OVERFLOW else ModelError
        return error(f"{cause} {_advice(kind, route.endpoint)}", partial)

    def _resting(self, ref: str, now: float) -> bool:
        route = self._routes.get(ref)
        with suppress(Invalid):
            return bool(route and route.resting_until > now and self._current_route(ref))
        return False

    async def _open(self, ref: str) -> tuple[Route, Provider]:
        name, _, model = ref.partition("/")
        if not model:
            raise Invalid("a model is written PROVIDER/MODEL. Correct it in config.yaml.")
        route = self._current_route(ref) or await asyncio.to_thread(self._new_route, ref)
        return route, self._extra.get(name) or await self._pool.get(name, route.endpoint)

    def _inputs(self, ref: str) -> tuple[Endpoint | None, ModelSettings]:
        name, _, model = ref.partition("/")
        entry = self._settings.config.providers.get(name)
        endpoint = None if name in self._extra else find_endpoint(name, self._settings)
        return endpoint, entry.models.get(model, _UNSET) if entry else _UNSET

    def _current_route(self, ref: str) -> Route | None:
        """None once an edit to the config or to a key has changed what the route was built on."""
        route, config, secrets = (
            self._routes.get(ref),
            self._settings.config,
            self._settings.secrets,
        )
        checked = self._checked.get(ref)
        if checked and checked[0] is route and checked[1] is config and checked[2] is secrets:
            return route
        if route is None or (route.endpoint, route.given) != self._inputs(ref):
            return None
        self._checked[ref] = (route, config, secrets)
        return route

    def _new_route(self, ref: str) -> Route:
        route = Route(ref, *self._inputs(ref), self._clock, ref.partition("/")[0] in self._extra)
        # Calls that start together share one route, and with it what any of them learns.
        route = self._routes[ref] = self._current_route(ref) or route
        return route


def _pause(failure: Failure, tries: int, last: bool) -> float | None:
    """Seconds until the same model is tried again, or None to give up on it."""
    kind = classify(failure)
    if kind not in (Kind.PASSING, Kind.RATE):
        return None
    most = _TRIES_WHEN_LIMITED if kind is Kind.RATE else _TRIES
    if tries >= (most if last else _TRIES_WITH_FALLBACK):
        return None
    if failure.retry_after is None:
        return min(30, 0.5 * 2.0 ** (tries - 1)) * random.uniform(1, 1.25)
    longest = _LONGEST_SLEEP if last else _LONGEST_SLEEP_WITH_FALLBACK
    if failure.retry_after <= longest:
        return failure.retry_after
    # Only a quota is waited out. A gateway names a pause for any outage, however short.
    return longest if last and kind is Kind.PASSING else None


def _verdict(errors: Sequence[ModelError]) -> Exception:
    """Waiting mends a quota and compacting mends an overflow, so those come before failing."""
    message = "\n".join(map(str, errors)) or "The agent has no model. Set one in config.yaml."
    if resets := [error.until for error in errors if isinstance(error, _Quota)]:
        when = datetime.fromtimestamp(min(resets), UTC)
        detail = f"Rate limited until {when:%Y-%m-%d %H:%M} UTC. {message}"
        return Interrupt(Wait(Reason.QUOTA, until=min(resets), detail=detail))
    partial = max((error.partial for error in errors), key=len, default="")
    if any(isinstance(error, ContextOverflow) for error in errors):
        return ContextOverflow(message, partial)
    if errors and all(isinstance(error, EmptyReply) for error in errors):
        return EmptyReply(message, partial)
    return ModelError(message, partial)


def _why_empty(ref: str, draft: Draft) -> str:
    if draft.truncated:
        return f"{ref}: the output limit came before any answer. Raise max_output or lower effort."
    return f"{ref}: the reply was empty. Send the request again, or use another model."


def _advice(kind: Kind, endpoint: Endpoint | None) -> str:
    server = f"the server at {endpoint.address}" if endpoint else "the provider"
    key = endpoint.key_env if endpoint else None
    return {
        Kind.KEY: f"Check the key in {key}." if key else "Set the provider's key_env.",
        Kind.BILLING: "Add credit or raise the account's limit, then retry the task.",
        Kind.MISSING: "Check the model's name, and the provider's type and base_url.",
        Kind.OVERFLOW: "Send less at once, start afresh with /new, or use a larger model.",
        Kind.RATE: "Retry the task later, or give the agent fallbacks.",
        Kind.PASSING: f"Check that {server} is up, then retry the task.",
        Kind.REFUSED: "Change the request, or use another model.",
    }[kind]
