"""What a provider's error means. They share no codes, so the words have to decide."""

import re
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import Any

from coterie.models.provider import Failure

# The status that an error inside a stream stands for, by its code or type.
_STATUS_OF_CODE = (
    (429, re.compile(r"^(rate_limit_(error|exceeded)|usage_limit_reached)$")),
    (400, re.compile(r"^invalid_(request_error|prompt)$|image|policy|residency")),
    (401, re.compile(r"^authentication_error$")),
    (402, re.compile(r"^billing_error$")),
    (403, re.compile(r"^permission_error$")),
    (404, re.compile(r"^not_found_error$")),
)
_OVERFLOW = re.compile(
    r"context[ _-]?(length|window|size|limit)|prompt is too long|input is too long|too many tokens"
    r"|maximum prompt length|input token count.*exceeds|reduce the length of the messages"
    r"|prompt too long|exceeded model token limit",
    re.I,
)
_WINDOW = re.compile(
    r"(?:context|prompt) (?:length|size|window)(?: is| of)?(?: only)? \(?(\d{3,})"
    r"|> (\d{3,})|(\d{3,}) maximum context|tokens allowed \(?(\d{3,})"
    r"|Limit (\d{3,}), Requested",
    re.I,
)
# One request is over a plan's tokens a minute. No wait mends that, so it acts as the window.
_OVER_PLAN = re.compile(r"request too large for .*\(TPM\)", re.I)
_BILLING = re.compile(
    r"insufficient[_ ](quota|balance|credits)|credit balance is too low|API usage limits", re.I
)
_BAD_KEY = re.compile(r"API key not valid|incorrect API key|pass a valid API key", re.I)
_DELAY = re.compile(r"(?:try again|retry) (?:in|after) ((?:[\d.]+ ?(?:ms|[hms])[a-z]* ?)+)", re.I)
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_LONGEST_WAIT = 7 * 86_400


class Kind(Enum):
    PASSING = auto()
    RATE = auto()
    OVERFLOW = auto()
    KEY = auto()
    BILLING = auto()
    MISSING = auto()
    REFUSED = auto()


def classify(failure: Failure) -> Kind:
    status, words = failure.status, f"{failure.code} {failure}"
    if status == 402 or _BILLING.search(words):
        return Kind.BILLING
    if _OVER_PLAN.search(words[:2000]):
        return Kind.OVERFLOW
    if status == 429:
        return Kind.RATE
    if status in (401, 403) or _BAD_KEY.search(words):
        return Kind.KEY
    if status == 413 or _OVERFLOW.search(words):
        return Kind.OVERFLOW
    # Groq checks a call against its schema and fails the stream; another sample may pass.
    if status in (0, 408, 409, 498) or status >= 500 or failure.code == "tool_use_failed":
        return Kind.PASSING
    return Kind.MISSING if status in (404, 405) or status < 400 else Kind.REFUSED


def stated_window(failure: Failure) -> int | None:
    found = _WINDOW.search(str(failure))
    return int(found[found.lastindex or 0]) if found else None


def read_error(body: Any, status: int = 0, retry_after: float | None = None) -> Failure:
    """From an error's JSON or text, whether it came with a status or inside a stream."""
    if isinstance(body, list) and body:
        body = body[0]  # Gemini wraps it.
    error = body.get("error") or body if isinstance(body, dict) else body
    if not isinstance(error, dict):
        error = {"message": error}
    message = str(error.get("message") or error.get("detail") or error)
    if isinstance(metadata := error.get("metadata"), dict) and metadata.get("raw"):
        message += f": {metadata['raw']}"  # OpenRouter keeps the real reason here.
    message = f"HTTP {status}: {message}" if status else message
    code = str(error.get("code") or error.get("type") or "")
    named = str(error.get("status_code") or code)
    status = status or (int(named) if re.fullmatch(r"[45]\d\d", named) else 0)
    status = status or _status_of(code) or _status_of(str(error.get("type")))
    if retry_after is None and status == 429:
        retry_after = _stated_delay(message, error.get("resets_in_seconds"))
    return Failure(message, status, code, retry_after)


def _status_of(code: str) -> int:
    return next((status for status, pattern in _STATUS_OF_CODE if pattern.search(code)), 0)


def _stated_delay(message: str, seconds: object) -> float | None:
    if isinstance(seconds, int | float):
        return _bounded(seconds)
    found = _DELAY.search(message[:2000])
    parts = re.findall(r"(\d+(?:\.\d+)?) ?(ms|[hms])", found[1].lower()) if found else []
    return _bounded(sum(float(n) * _SECONDS[unit] for n, unit in parts)) if parts else None


def read_retry_after(headers: Mapping[str, str], status: int, now: float) -> float | None:
    value = headers.get("retry-after", "")
    try:
        if "retry-after-ms" in headers:
            return _bounded(float(headers["retry-after-ms"]) / 1000)
        if not value and status == 429:
            # OpenRouter's daily limits name the time in milliseconds. Other units fall in the past.
            left = float(headers.get("x-ratelimit-reset", "")) / 1000 - now
            return _bounded(left) if left > 0 else None
        if "," in value:
            return _bounded(parsedate_to_datetime(value).timestamp() - now)
        return _bounded(float(value))
    except ValueError:
        return None


def _bounded(seconds: float) -> float:
    return min(_LONGEST_WAIT, max(0.0, seconds))
