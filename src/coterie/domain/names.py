"""Help for a mistyped name."""

import difflib
from collections.abc import Iterable

_LISTED = 12


def suggest(wrong: str, valid: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or else lists some."""
    by_folded = {name.casefold(): name for name in valid}
    if near := difflib.get_close_matches(wrong.casefold(), by_folded, n=1):
        return f"Did you mean '{by_folded[near[0]]}'?"
    names = list(by_folded.values())
    if not names:
        return "There are none."
    return f"Choose from: {', '.join(names[:_LISTED])}{' and more' * (len(names) > _LISTED)}."


def no_such_agent(wrong: str, valid: Iterable[str]) -> str:
    return f"There is no agent '{wrong}'. {suggest(wrong, valid)}"
