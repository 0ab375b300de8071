"""JSON Schemas that models and API callers supply."""

from collections.abc import Mapping
from typing import Any

import msgspec
lazy import jsonschema_rs
lazy from jsonschema_rs import Validator

from coterie.domain.errors import Invalid

MAX_SCHEMA_BYTES = 100_000


def validator_for(schema: Mapping[str, Any]) -> Validator:
    """Never reads a file or the network, whatever a `$ref` says."""
    if len(msgspec.json.encode(schema)) > MAX_SCHEMA_BYTES:
        raise Invalid(f"The schema is over {MAX_SCHEMA_BYTES:,} bytes. Send a smaller one.")
    try:
        return jsonschema_rs.validator_for(dict(schema), retriever=_refuse)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        cause = str(error).partition("\n")[0]
        raise Invalid(f"The schema is not valid JSON Schema: {cause}") from None


def _refuse(uri: str) -> Any:
    raise ValueError("a remote $ref is not allowed; put it under $defs")
