"""How servers differ in the requests that they accept.

A quirk is expected from the host or the model's name, or learned from the server's refusal, so
it works under any provider name.
"""

import re

from coterie.models.endpoints import Endpoint

SHORT_IDS = "short_ids"  # Call ids are nine letters or digits.
ALTERNATE = "alternate"  # A user turn may follow neither a tool result nor a user turn.
NO_STREAM_OPTIONS = "no_stream_options"
COMPLETION_TOKENS = "completion_tokens"  # The cap is named max_completion_tokens.
NEEDS_REASONING = "needs_reasoning"  # Every reply has reasoning_content.
NEEDS_SIGNATURE = "needs_signature"  # Every reply with calls has a thought signature.
NO_REASONING = "no_reasoning"  # It sends reasoning, but does not take it back.
NO_EFFORT = "no_effort"
NO_MAX_EFFORT = "no_max_effort"
NO_SUMMARY = "no_summary"
NO_ENCRYPTED = "no_encrypted"
NO_CACHE = "no_cache"
THINKING_BUDGET = "thinking_budget"  # A Claude from before adaptive thinking.
OPENROUTER = "openrouter"
CACHE_KEY = "cache_key"

_EXPECTED = {
    "mistral": {SHORT_IDS, ALTERNATE, NO_STREAM_OPTIONS},
    "openai": {COMPLETION_TOKENS, CACHE_KEY},
    "deepseek": {NEEDS_REASONING},
    "google": {NEEDS_SIGNATURE},
    "openrouter": {OPENROUTER},
}
_BEFORE_ADAPTIVE = re.compile(r"claude-3|claude-\w+-4(-[015])?(-\d{8})?$")
_UNWANTED = r"(?=.*(unsupported|not support|not permitted|unrecognized|unknown|not allowed))"
_REFUSALS = (
    (SHORT_IDS, r"tool call id.*(length of 9|length 9)"),
    (ALTERNATE, r"role 'user' after role 'tool'|roles must alternate|successive user"),
    (NO_STREAM_OPTIONS, r"stream_options"),
    (COMPLETION_TOKENS, r"max_tokens.*use .?max_completion_tokens"),
    (NEEDS_REASONING, r"reasoning_content.*(missing|must be passed)|missing .?reasoning_content"),
    (NEEDS_SIGNATURE, r"missing a .?thought_signature"),
    (NO_SUMMARY, r"reasoning[. ]summar"),
    (NO_ENCRYPTED, r"encrypted content is not supported"),
    (THINKING_BUDGET, r"adaptive"),
    (NO_MAX_EFFORT, r"['`]max['`]"),
    (NO_EFFORT, r"effort|output_config|does not support thinking|think value"),
    (NO_REASONING, rf"^{_UNWANTED}.*reasoning"),
    (NO_CACHE, r"cache_control|prompt_cache_key"),
)


def expected_quirks(model: str, endpoint: Endpoint | None) -> frozenset[str]:
    catalog = endpoint.preset.catalog if endpoint and endpoint.preset else None
    quirks = frozenset(_EXPECTED.get(catalog or "", ()))
    return quirks | {THINKING_BUDGET} if _BEFORE_ADAPTIVE.search(model) else quirks


def revealed_quirk(refusal: str, known: frozenset[str]) -> str | None:
    for quirk, pattern in _REFUSALS:
        if quirk not in known and re.search(pattern, refusal[:2000], re.I | re.S):
            return quirk
    return None
