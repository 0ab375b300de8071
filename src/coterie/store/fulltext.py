"""Full-text search: FTS5 on SQLite, and a `tsvector` on PostgreSQL.

An index is a table with `rowid` and `words`, like `memory_words`. It holds nothing that cannot
be built again from the rows that it points to.
"""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from coterie.domain.ids import derived_id
from coterie.domain.words import index_terms, query_words
from coterie.store.database import Reader, Tx

# The databases' own ranking reads every match, which is slow for a common word. This reads only
# the newest few of each word, and so sees all matches of the rare words that decide the order.
_NEWEST = 200
# Each further word makes "all of them" slower to find, and long words are the rarer ones.
_TOGETHER = 6
_STORED = {"sqlite": "?", "postgres": "array_to_tsvector(string_to_array(?, ' '))"}


@dataclass(frozen=True, slots=True)
class TextIndex:
    """A search sees one scope, such as an agent's own rows. A higher `rowid` is newer."""

    table: str

    def add(self, tx: Tx, rowid: int, scope: str, text: str) -> None:
        sql = f"INSERT INTO {self.table} (rowid, words) VALUES (?, {_STORED[tx.dialect]})"
        tx.execute(sql, rowid, " ".join((_scope_term(scope), *index_terms(text))))

    def remove(self, tx: Tx, rowid: int) -> None:
        tx.execute(f"DELETE FROM {self.table} WHERE rowid = ?", rowid)

    def search(self, db: Reader, scope: str, query: str, limit: int) -> list[int]:
        """Rows with every word as written, then in any form, then those with the rarest words."""
        words = query_words(query)
        whole = [word for word in words if word.exact]
        whole = sorted(whole, key=lambda word: -len("".join(word.exact)))[:_TOGETHER]
        matches: dict[frozenset[str], list[int]] = {}

        def having(terms: Iterable[str]) -> list[int]:
            if (wanted := frozenset(terms)) not in matches:
                matches[wanted] = self._newest(db, scope, wanted) if wanted else []
            return matches[wanted]

        found = dict.fromkeys(having(term for word in whole for term in word.exact))
        if len(found) < limit:
            found |= dict.fromkeys(having(term for word in whole for term in word.loose))
        if len(found) < limit:
            scores: Counter[int] = Counter()
            for rows in filter(None, (having(word.loose) for word in words)):
                weight = round(100 * math.log(1 + _NEWEST / len(rows)))
                scores.update(dict.fromkeys(rows, weight))
            found |= dict.fromkeys(sorted(scores, key=lambda row: (-scores[row], -row)))
        return list(found)[:limit]

    def _newest(self, db: Reader, scope: str, terms: Iterable[str]) -> list[int]:
        wanted = (*sorted(terms), _scope_term(scope))
        if db.dialect == "sqlite":
            where, query = f"{self.table} MATCH ?", " ".join(f'"{term}"' for term in wanted)
        else:
            where = "words @@ CAST(CAST(? AS TEXT) AS TSQUERY)"
            query = " & ".join(f"'{term}'" for term in wanted)
        sql = f"SELECT rowid FROM {self.table} WHERE {where} ORDER BY rowid DESC LIMIT {_NEWEST}"
        return db.column(sql, query)


def _scope_term(scope: str) -> str:
    """No text yields a term with this sign in it."""
    return derived_id("§", scope).replace("_", "")
