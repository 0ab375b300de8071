"""Money and time as people read them."""

from datetime import datetime

from coterie.queries.usage import Spent


def cost(spent: Spent) -> str:
    if spent.usd is None:
        return "unknown"
    known = f"${spent.usd:,.2f}" if spent.usd >= 1 or not spent.usd else f"${spent.usd:.4f}"
    return f"{known} + unknown" if spent.unpriced_calls else known


def duration(seconds: float) -> str:
    minutes, hours = int(seconds // 60 % 60), int(seconds // 3600)
    if hours:
        return f"{hours}h {minutes}m"
    return f"{minutes}m {int(seconds % 60)}s" if minutes else f"{seconds:.1f}s"


def moment(at: float) -> str:
    return f"{datetime.fromtimestamp(at):%Y-%m-%d %H:%M}"
