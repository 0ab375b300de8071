"""The canonical forms of keys, scopes and file names."""

import itertools
import re
import unicodedata
from collections.abc import Iterable

from coterie.domain.errors import Invalid

_STEM_BYTES = 170  # Leaves room in 180 for a number and `.md`.


def fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def hyphenated(text: str) -> str:
    # Folding can undo normalisation, and a stored key must equal its own canonical form.
    while (canonical := re.sub(r"[\W_]+", "-", fold(text)).strip("-")) != text:
        text = canonical
    return text


def key(text: str) -> str:
    canonical = hyphenated(text)
    if not 0 < len(canonical) <= 80:
        raise Invalid(f"'{text[:100]}' cannot be a key. Give one of 1 to 80 letters and digits.")
    return canonical


def scope(text: str) -> str:
    parts = [hyphenated(part) for part in fold(text).strip().strip("/").split("/")]
    canonical = "/".join(parts)
    if len(parts) > 8 or len(canonical) > 160 or not all(0 < len(part) <= 40 for part in parts):
        raise Invalid(
            f"'{text[:200]}' cannot be a scope. Give a path such as `api/auth`: "
            "up to 8 parts of 40 letters and digits, and 160 in all."
        )
    return canonical


def overlap(one: str, other: str) -> bool:
    return f"{one}/".startswith(f"{other}/") or f"{other}/".startswith(f"{one}/")


def filename(title: str, prefix: str, taken: Iterable[str]) -> str:
    slug = re.sub(r'[\s\x00-\x1f\x7f/\\<>:"|?*\[\]#^%-]+', "-", unicodedata.normalize("NFC", title))
    slug = slug.encode()[: _STEM_BYTES - len(prefix) - len("-record")].decode(errors="ignore")
    slug = slug.strip("-._") or "record"
    if re.fullmatch(r"con|prn|aux|nul|(com|lpt)[1-9]|.*\.index", fold(slug)):
        slug += "-record"
    used = set(map(fold, taken))
    options = (f"{prefix}{slug}{f'-{n}' if n > 1 else ''}.md" for n in itertools.count(1))
    return next(name for name in options if fold(name) not in used)
