"""The limit on how deep JSON from outside may nest."""

import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coterie.domain.errors import Invalid
from coterie.domain.nesting import MAX_DEPTH, decode_json
from coterie.domain.shapes import parse_body

LOOKS_LIKE_SYNTAX = st.text('[]{}"\\é', max_size=12)


@given(LOOKS_LIKE_SYNTAX, st.integers(MAX_DEPTH - 2, MAX_DEPTH + 2), st.booleans())
def test_only_the_depth_of_the_value_counts(text, depth, as_bytes):
    value = text
    for level in range(depth):
        value = {text: value} if level % 2 else [text, value, text]
    document = json.dumps(value, ensure_ascii=False)
    document = document.encode() if as_bytes else document
    if depth <= MAX_DEPTH:
        assert decode_json(document, object) == value
    else:
        with pytest.raises(msgspec.DecodeError, match="nests over 200"):
            decode_json(document, object)


def test_a_wide_value_is_read():
    rows = [{"cells": [n]} for n in range(10_000)]
    assert decode_json(json.dumps(rows), list) == rows


@pytest.mark.parametrize("depth", [5_000, 5_000_000])
def test_a_deep_body_is_refused_with_the_limit(depth):
    with pytest.raises(Invalid, match="nests over 200 levels"):
        parse_body(b"[" * depth + b"]" * depth, list)
