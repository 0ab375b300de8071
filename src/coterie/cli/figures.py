"""Times as a terminal shows them."""

from datetime import datetime


def moment(at: float) -> str:
    return f"{datetime.fromtimestamp(at):%Y-%m-%d %H:%M}"
