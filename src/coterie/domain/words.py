"""Turns text in any script into search terms, so that every database finds the same things.

A term holds no space, no quote and no ASCII punctuation.
"""

import re
import unicodedata
from itertools import pairwise

from msgspec import Struct

MAX_QUERY_WORDS = 12
_MAX_QUERY = 500
_MAX_WORD = 48
_STEM = 6

# Scripts that put no space between words, or glue particles to them: Thai, Lao, Myanmar, Hangul,
# Khmer, kana and Han.
_UNSPACED = (
    "\u0e01-\u0eff\u1000-\u1049\u1050-\u109f\u1100-\u11ff\u1780-\u17d3\u3005-\u3007"
    "\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7a3\uf900-\ufaff\U00020000-\U000323af"
)
# `\w` leaves out the vowel signs of Indic scripts, which would cut their words apart.
_INDIC = "\u0900-\u0963\u0966-\u0dff"
_WORD = re.compile(rf"([{_UNSPACED}]+)|((?:[^\W_{_UNSPACED}]|[{_INDIC}])+)")
# Accents, and the vowel marks that Hebrew and Arabic writers mostly leave out.
_OPTIONAL_MARKS = re.compile("[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u0640\u064b-\u065f]")
_ENDING = re.compile(r"(?<=...)(?:ies|ied|ing|ed|es|(?<!s)s|e|y)$")


class Word(Struct, frozen=True):
    """A word of a query. A text has it if it has every term of `exact`, or nearly, of `loose`."""

    exact: tuple[str, ...]
    loose: tuple[str, ...]


def index_terms(text: str) -> list[str]:
    """Unspaced text gives each character and each pair, so a word of any length is found."""
    terms: set[str] = set()
    for run, word in set(_WORD.findall(_fold(text))):
        terms.update((*run, *_pairs(run)) if run else (word[:_MAX_WORD], _stem(word)))
    return sorted(terms)


def query_words(query: str) -> list[Word]:
    found = dict.fromkeys(_WORD.findall(_fold(query[:_MAX_QUERY])))
    words = [
        Word(_pairs(run), _pairs(run)) if run else Word((word[:_MAX_WORD],), (_stem(word),))
        for run, word in found
    ]
    # An unspaced run may be a whole phrase, or a word with a particle, so its pairs count too.
    words += [Word((), (pair,)) for run, _ in found if len(run) > 2 for pair in _pairs(run)]
    return words[:MAX_QUERY_WORDS]


def _fold(text: str) -> str:
    bare = _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare)


def _pairs(run: str) -> tuple[str, ...]:
    return tuple(map("".join, pairwise(run))) or (run,)


def _stem(word: str) -> str:
    """Cutting a word short stands in for a stemmer in most languages that inflect."""
    word = word[:_MAX_WORD]
    return _ENDING.sub("", word)[:_STEM] if word.isalpha() else word
