"""Putting text into Markdown."""

import re


def fenced(text: str) -> str:
    """A fence that nothing in the text can close, so that what is shown is what would run."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}\n{text}\n{fence}"
