"""The structs that an HTTP endpoint takes and gives, from which its OpenAPI entry is made."""

from collections.abc import Callable

import msgspec
from msgspec import Struct

from coterie.domain.errors import Invalid
from coterie.domain.nesting import decode_json


class Shape(Struct, frozen=True):
    takes: object
    gives: object
    streams: bool  # It may answer with server-sent events.


def shaped[Endpoint](
    *, takes: object = None, gives: object = None, streams: bool = False
) -> Callable[[Endpoint], Endpoint]:
    def mark(endpoint: Endpoint) -> Endpoint:
        vars(endpoint)["shape"] = Shape(takes, gives, streams)
        return endpoint

    return mark


def parse_body[T](body: bytes, kind: type[T]) -> T:
    try:
        return decode_json(body, kind)
    except msgspec.ValidationError as error:
        raise Invalid(f"{error}. /openapi.json describes the request.") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise Invalid(f"The body cannot be read: {error}. Send a JSON object in UTF-8.") from None
