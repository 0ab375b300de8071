"""Finding skills and tools by a few words."""

import re
from collections.abc import Mapping

_MAX_WORDS = 20


def best_matches(query: str, descriptions: Mapping[str, str], limit: int) -> list[str]:
    """The names that fit `query`, best first. A rare word counts more, and so does a name."""
    folded = [(name, name.casefold(), text.casefold()) for name, text in descriptions.items()]
    scores: dict[str, float] = {name: 1e9 for name in descriptions if name == query.strip()}
    for word in list(dict.fromkeys(re.findall(r"[^\W_]+", query.casefold())))[:_MAX_WORDS]:
        stem = word.removesuffix("s") or word
        hits = {
            name: weight
            for name, title, text in folded
            if (weight := 3 * (stem in title) + (stem in text))
        }
        for name, weight in hits.items():
            scores[name] = scores.get(name, 0) + weight / len(hits) ** 0.5
    return sorted(scores, key=lambda name: (-scores[name], len(name), name))[:limit]
