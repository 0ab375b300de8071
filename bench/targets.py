"""The rows of the report, and Coterie's target in each."""

import statistics
from collections import defaultdict
from dataclasses import dataclass, field

from bench import workloads
from bench.environments import PEERS
from bench.growth import growth
from bench.script import SLOW_SECONDS
from bench.workloads import Workload


@dataclass(frozen=True)
class Row:
    key: str
    workload: Workload
    title: str  # formatted with the run's Sizes
    limit: float
    peers: tuple[str, ...] = ()  # the limit is a multiple of the best of these, if any
    peers_row: str | None = None  # where their figure stands, if not in this row
    more_is_better: bool = False

    @property
    def target(self) -> str:
        if not self.peers:
            return f"under {self.limit:,g}"
        whose = "the best" if len(self.peers) > 1 else self.peers[0]
        return f"{'at least' if self.more_is_better else 'at most'} {self.limit:g}x {whose}"


ALL = tuple(PEERS)
ROWS = (
    Row("turn", workloads.turn, "plain turn, ms", 0.5, ALL),
    Row("step", workloads.step, "each of 10 file-read steps, ms", 0.5, ALL),
    Row("fanout", workloads.fanout, "fan-out to 5 sub-agents and back, ms", 0.5, ALL),
    Row(
        "throughput",
        workloads.throughput,
        "turns/s, {conversations} conversations",
        3,
        ALL,
        more_is_better=True,
    ),
    Row("long", workloads.long, "turn {long_conversation} of one conversation, ms", 0.25, ALL),
    Row("burst", workloads.burst, "{burst} at once, 1 s model, s", 2 * SLOW_SECONDS),
    Row("cold", workloads.cold, "cold one-shot command, s", 0.5, ("nanobot",)),
    Row(
        "attached",
        workloads.attached,
        "one-shot with a server running, s",
        0.1,
        ("nanobot",),
        "cold",
    ),
    Row("memory", workloads.footprint, "memory after a turn, MiB", 100),
    Row("request", workloads.footprint, "first request, bytes", 8000),
    Row("idle", workloads.footprint, "idle CPU, % of a core", 0.5),
    Row("resume", workloads.resume, "a killed sub-agent resumes, s after ready", 2),
    *(
        Row(f"growth-{part}", growth, part + " with {finished_tasks:,} tasks stored, x empty", 1.5)
        for part in ("turn", "board", "inbox", "thread")
    ),
)
WORKLOADS = {row.workload.__name__: row.workload for row in ROWS}
COTERIE_ONLY = (workloads.attached, growth)


@dataclass
class Cell:
    samples: list[float] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    @property
    def median(self) -> float | None:
        return statistics.median(self.samples) if self.samples else None


Results = defaultdict[tuple[str, str], Cell]  # by row and product


def judge(row: Row, results: Results) -> tuple[float | None, str]:
    """Coterie's figure over the peers' best (or over a fixed limit), and the verdict."""
    ours = results[row.key, "coterie"]
    if ours.failures:
        return None, "missed"
    if ours.median is None:
        return None, "not run"
    if not row.peers:
        return ours.median / row.limit, "met" if ours.median < row.limit else "missed"
    # A peer's good rounds count even if others failed, so its failures never flatter Coterie.
    medians = [results[row.peers_row or row.key, peer].median for peer in row.peers]
    theirs = [median for median in medians if median]
    if not theirs:
        return None, "no peer"
    ratio = ours.median / (max(theirs) if row.more_is_better else min(theirs))
    met = ratio >= row.limit if row.more_is_better else ratio <= row.limit
    return ratio, "met" if met else "missed"
