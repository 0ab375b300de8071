"""Tokens and cost."""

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


def spent_between(db: Reader, start: float, end: float) -> Spent:
    return to_spent(db.rows(f"SELECT {TOTALS} FROM usage WHERE at >= ? AND at < ?", start, end)[0])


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
