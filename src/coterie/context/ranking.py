"""Orders records by how well they answer a query."""

import math
import re
from collections.abc import Sequence

from coterie.context.names import fold
from coterie.context.records import Record

_MAX_TERMS = 64
_LABELS = ("id", "title", "key", "scope", "keywords", "tags", "aliases")
# Words in these scripts carry particles or have no spaces, so they also match by pairs.
_UNSPACED = re.compile("(?=([\u3040-\u30ff\u4e00-\u9fff\uac00-\ud7af]{2}))")


def rank(records: Sequence[Record], query: str) -> list[Record]:
    """Those that match, best first. A rare word counts for more, as does one in a label."""
    query = fold(query)
    words = [_stem(word) for word in re.findall(r"\w+", query)] + _UNSPACED.findall(query)
    terms = list(dict.fromkeys(words))[:_MAX_TERMS]
    if not terms:
        return list(records)
    labels = [fold(" ".join(map(record.header, _LABELS))) for record in records]
    texts = [fold(" ".join([r.summary, *(text for _, text in r.sections)])) for r in records]
    scores = [0.0] * len(records)
    for term in terms:
        pattern = re.compile(rf"{term}(?<![a-z0-9]{term})" if term.isascii() else term)
        hits = {n: 1 for n, text in enumerate(texts) if pattern.search(text)}
        hits |= {n: 3 for n, label in enumerate(labels) if pattern.search(label)}
        for number, weight in hits.items():
            scores[number] += weight * math.log(1 + len(records) / len(hits))
    order = sorted(range(len(records)), key=lambda number: -scores[number])
    return [records[number] for number in order if scores[number]]


def _stem(word: str) -> str:
    """Terms match the start of a word, so dropping an ending finds the other forms."""
    return re.sub(r"(?<=[a-z]{4})(ing|ies|ed|es|s|e|y)$", "", word)
