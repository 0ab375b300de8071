"""Printing. Text from models, tools and chats passes through here, and cannot drive a terminal."""

import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence

import click
lazy import msgspec

from coterie.domain.text import shortened

# C0 and C1 controls but for tab and newline, and the marks that reorder what is shown.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def harmless(text: str) -> str:
    """Controls are shown and not dropped, so that a command up for approval hides nothing."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, width: int = 80) -> str:
    return shortened(harmless(" ".join(text[: 10 * width].split())), width)


def show(text: str) -> None:
    """What the command was asked for, on stdout."""
    click.echo(harmless(text))


def tell(text: str) -> None:
    """Progress, advice and errors, on stderr."""
    click.echo(harmless(text), err=True)


def show_exactly(text: str) -> None:
    """Like `show` on a terminal. A pipe or a file gets the text unchanged."""
    click.echo(harmless(text) if sys.stdout.isatty() else text, color=True)


def show_json(value: object) -> None:
    show_exactly(msgspec.json.format(msgspec.json.encode(value), indent=2).decode())


def show_listing[T](
    items: Sequence[T], as_json: bool, columns: Mapping[str, Callable[[T], object]], empty: str
) -> None:
    """`items` as JSON, or as a table with a heading and a cell for each of `columns`."""
    if as_json:
        show_json(items)
    elif items:
        show_table(columns, ([cell(item) for cell in columns.values()] for item in items))
    else:
        tell(empty)


def show_table(headings: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    """One line a row and nothing wrapped, so that ids can be copied and `grep` works."""
    lines = [
        [heading.upper() for heading in headings],
        *(["-" if cell is None else one_line(str(cell), 200) for cell in row] for row in rows),
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    click.echo(
        "\n".join("  ".join(map(str.ljust, line, widths, strict=True)).rstrip() for line in lines)
    )
