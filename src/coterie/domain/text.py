"""Cutting text short."""


def shortened(text: str, width: int) -> str:
    """At most `width` characters, the ellipsis included."""
    return text if len(text) <= width else f"{text[: width - 1]}…"


def start_of(text: str, length: int) -> str:
    """The first `length` characters, and an ellipsis if there were more."""
    return text if len(text) <= length else f"{text[:length]}…"
