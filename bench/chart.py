"""A run's results as an SVG: one panel of bars a row, each on its own linear scale from zero."""

from html import escape
from typing import Any

from bench.report import Report, cell_text

PANEL_WIDTH, LABEL_WIDTH, BAR_WIDTH, LINE, MARGIN = 420, 100, 210, 20, 16


def text(x: float, y: float, content: str, style: str = "") -> str:
    return f'<text x="{x}" y="{y}" {style}>{escape(content)}</text>'


def panel(row: dict[str, Any]) -> str:
    longest = max(cell["median"] or 0 for cell in row["products"].values()) or 1
    parts = [
        text(0, 12, row["title"], 'font-weight="bold"'),
        text(0, 28, f"target: {row['target']} ({row['verdict']})", 'fill="#59636e"'),
    ]
    for index, (name, cell) in enumerate(row["products"].items(), start=2):
        y = index * LINE
        width = round(BAR_WIDTH * max(cell["median"] or 0, 0) / longest, 1)
        colour = "#0b6bcb" if name == "coterie" else "#a8b1bb"
        parts += [
            text(0, y + 11, name),
            f'<rect x="{LABEL_WIDTH}" y="{y}" width="{width}" height="14" fill="{colour}"/>',
            text(LABEL_WIDTH + width + 6, y + 11, cell_text(cell)),
        ]
    return "".join(parts)


def svg(report: Report) -> str:
    rows = report["rows"]
    panel_height = (len(report["versions"]) + 3) * LINE
    width, height = 2 * PANEL_WIDTH + MARGIN, (len(rows) + 1) // 2 * panel_height + MARGIN
    panels = "\n".join(
        f'<g transform="translate({MARGIN + index % 2 * PANEL_WIDTH} '
        f'{MARGIN + index // 2 * panel_height})">{panel(row)}</g>'
        for index, row in enumerate(rows)
    )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="img" font-family="sans-serif" font-size="12">\n'
        "<title>Coterie and its peers on a scripted model</title>\n"
        f'<rect width="100%" height="100%" fill="white"/>\n{panels}\n</svg>\n'
    )
