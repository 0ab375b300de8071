"""Tokens and cost."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Literal

from msgspec import Struct

from coterie.store.database import Reader, Row

Grouping = Literal["agent", "model", "request"]

TOTALS = (
    "count(*), sum(input), sum(output), sum(cache_read), sum(cache_write), sum(usd), count(usd)"
)
# Grouping by the bare `root_id` has SQLite walk that index: all of history, whatever the period.
_COLUMN = {"agent": "agent", "model": "model", "request": "root_id || ''"}


class Spent(Struct, frozen=True):
    """`usd` covers the calls whose price is known, and is None if no call's is."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    usd: float | None = 0.0
    unpriced_calls: int = 0

    @property
    def tokens(self) -> int:
        cached = self.cache_read_tokens + self.cache_write_tokens
        return self.input_tokens + self.output_tokens + cached

    def __add__(self, other: Spent) -> Spent:
        calls, unpriced = self.calls + other.calls, self.unpriced_calls + other.unpriced_calls
        return Spent(
            calls,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            None if calls and calls == unpriced else (self.usd or 0.0) + (other.usd or 0.0),
            unpriced,
        )


class Breakdown(Struct, frozen=True):
    periods: list[Spent]
    agents: dict[str, Spent]  # The dearest first, as are the models.
    models: dict[str, Spent]


def to_spent(totals: Row) -> Spent:
    """From the columns of `TOTALS`."""
    calls, input_tokens, output, read, written, usd, priced = totals
    if not calls:
        return Spent()
    return Spent(
        calls, int(input_tokens), int(output), int(read), int(written), usd, calls - priced
    )


def spent_on_request(db: Reader, root_id: str) -> Spent:
    return to_spent(db.rows(f"SELECT {TOTALS} FROM usage WHERE root_id = ?", root_id)[0])


def spent_on_task(db: Reader, root_id: str, task_id: str) -> Spent:
    sql = f"SELECT {TOTALS} FROM usage WHERE root_id = ? AND task_id = ?"
    return to_spent(db.rows(sql, root_id, task_id)[0])


def spent_by_task(db: Reader, root_id: str) -> dict[str, Spent]:
    sql = f"SELECT task_id, {TOTALS} FROM usage WHERE root_id = ? GROUP BY task_id"
    return {row[0]: to_spent(row[1:]) for row in db.rows(sql, root_id)}


def spent_by(db: Reader, grouping: Grouping, since: float, limit: int = 100) -> dict[str, Spent]:
    """The dearest first. Long enough on a large store to need `scan`."""
    column = _COLUMN[grouping]
    rows = db.rows(
        f"SELECT {column}, {TOTALS} FROM usage WHERE at >= ? GROUP BY {column}"
        " ORDER BY coalesce(sum(usd), 0) DESC, sum(input + output) DESC LIMIT ?",
        *(since, limit),
    )
    return {row[0]: to_spent(row[1:]) for row in rows}


def spent_over(db: Reader, bounds: Sequence[float]) -> Breakdown:
    """From each of `bounds` to the next, reading each call once. Needs `scan`."""
    periods: list[Spent] = []
    agents: defaultdict[str, Spent] = defaultdict(Spent)
    models: defaultdict[str, Spent] = defaultdict(Spent)
    sql = f"SELECT agent, model, {TOTALS} FROM usage WHERE at >= ? AND at < ? GROUP BY agent, model"
    for start, end in pairwise(bounds):
        periods.append(Spent())
        for agent, model, *totals in db.rows(sql, start, end):
            spent = to_spent(totals)
            periods[-1] += spent
            agents[agent] += spent
            models[model] += spent
    return Breakdown(periods, _dearest_first(agents), _dearest_first(models))


def _dearest_first(table: Mapping[str, Spent]) -> dict[str, Spent]:
    def rank(name: str) -> tuple[float, int]:
        return table[name].usd or 0, table[name].input_tokens + table[name].output_tokens

    return {name: table[name] for name in sorted(table, key=rank, reverse=True)}
