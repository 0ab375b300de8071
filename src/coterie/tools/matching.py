"""Lists how a value fails a JSON Schema. As a program, it takes and gives JSON."""

import signal
import sys
from collections.abc import Mapping
from itertools import islice
from typing import Any

import msgspec

from coterie.tools.schemas import validator_for


def mismatches(schema: Mapping[str, Any], value: object) -> list[str]:
    try:
        return [
            f"/{'/'.join(map(str, error.instance_path))}: {error.message[:300]}"
            for error in islice(validator_for(schema).iter_errors(value), 10)
        ]
    except ValueError as error:
        return [f"It cannot be checked: {error}."]


def main(seconds: str) -> None:
    signal.alarm(int(seconds))
    schema, value = msgspec.json.decode(sys.stdin.buffer.read())
    sys.stdout.buffer.write(msgspec.json.encode(mismatches(schema, value)))


if __name__ == "__main__":
    main(*sys.argv[1:])
