"""Money, time and amounts as people read them."""

from coterie.queries.usage import Spent


def dollars(usd: float) -> str:
    return f"${usd:,.2f}" if usd >= 1 or not usd else f"${usd:.4f}"


def cost(spent: Spent) -> str:
    if spent.usd is None:
        return "unknown"
    return f"{dollars(spent.usd)} + unknown" if spent.unpriced_calls else dollars(spent.usd)


def duration(seconds: float) -> str:
    minutes, hours = int(seconds // 60 % 60), int(seconds // 3600)
    if hours:
        return f"{hours}h {minutes}m"
    return f"{minutes}m {int(seconds % 60)}s" if minutes else f"{seconds:.1f}s"


def compact(amount: float) -> str:
    """Such as 950, 12.3k or 20M."""
    rounded = float(f"{amount:.3g}")
    for size, unit in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if rounded >= size:
            return f"{rounded / size:g}{unit}"
    return f"{rounded:g}"
