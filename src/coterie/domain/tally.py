"""What this process has counted since it started. Plain numbers, so a turn does not notice."""

from bisect import bisect_left
from dataclasses import dataclass, field

BOUNDS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600)
MAX_SERIES = 1000
OTHER = "(other)"

Labels = tuple[str, ...]


@dataclass(slots=True)
class Series:
    total: float = 0
    buckets: list[int] = field(default_factory=lambda: [0] * (len(BOUNDS) + 1))


class Measure:
    """A sum for each set of labels. One that ends in `_seconds` also keeps a histogram."""

    def __init__(self, name: str, meaning: str, *labels: str) -> None:
        self.name, self.meaning, self.labels = name, meaning, labels
        self.series: dict[Labels, Series] = {}

    def add(self, amount: float, *labels: str) -> None:
        if (series := self.series.get(labels)) is None:
            # Models choose some names, so their number has no bound of its own.
            if len(self.series) >= MAX_SERIES:
                labels = (OTHER, *labels[1:])
            series = self.series.setdefault(labels, Series())
        series.total += amount
        series.buckets[bisect_left(BOUNDS, amount)] += 1


class Tally:
    def __init__(self) -> None:
        self.tasks = Measure("task_seconds", "From opening to outcome.", "agent", "kind", "ending")
        self.queueing = Measure("first_run_delay_seconds", "From opening to the first run.", "kind")
        self.model_calls = Measure("model_call_seconds", "With retries.", "model", "outcome")
        self.tool_calls = Measure("tool_call_seconds", "Without waits.", "tool", "outcome")
        self.tokens = Measure("tokens", "Tokens used.", "model", "type")
        self.cost = Measure("cost_usd", "The cost of calls whose price is known.", "model")

    def measures(self) -> list[Measure]:
        return list(vars(self).values())
