"""Named things with descriptions, such as skills: a list that fits a prompt, and a search."""

import math
import re
from collections.abc import Callable, Iterable, Mapping

_MAX_WORDS = 32
_WORD = re.compile(r"[^\W_]+")
_ENDING = re.compile(r"(?<=\w{4})(ing|ers?|ed)$|(?<=\w{3})s$")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")


def fitting_lines(
    lines_at: Callable[[int], Iterable[str]], lengths: Iterable[int], count: int, room: int
) -> list[str]:
    """As many of `count` lines as fit in `room` bytes. Shorter lines come before fewer."""
    shown: list[str] = []
    for length in lengths:
        shown, left = [], room
        for line in lines_at(length):
            if (left := left - len(line.encode()) - 1) < 0:
                break
            shown.append(line)
        if len(shown) == count:
            break
    return shown


def best_matches(query: str, descriptions: Mapping[str, str], limit: int) -> list[str]:
    """The names that fit `query`, best first. A rare word counts more, and so does a name."""
    folded = [
        (name, f"{name} {_CAMEL_HUMP.sub(' ', name)}".casefold(), text.casefold())
        for name, text in descriptions.items()
    ]
    query = query.strip().casefold()
    scores = {name: math.inf for name in descriptions if name.casefold() == query}
    for word in list(dict.fromkeys(_WORD.findall(query)))[:_MAX_WORDS]:
        stem = _ENDING.sub("", word)
        # Short Latin words are inside too many others; other scripts may have no spaces.
        whole = len(stem) < 4 and stem.isascii()
        found = re.compile(rf"{stem}(?<![^\W_]{stem})s?(?![^\W_])" if whole else stem).search
        hits = {
            name: weight
            for name, title, text in folded
            if (weight := 3 * bool(found(title)) + bool(found(text)))
        }
        for name, weight in hits.items():
            scores[name] = scores.get(name, 0) + weight * math.log(1 + len(folded) / len(hits))
    return sorted(scores, key=lambda name: (-scores[name], len(name), name))[:limit]
