"""A run's results as Markdown and JSON."""

import os
import platform
import re
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import psutil

from bench.targets import Results, Row, judge
from bench.workloads import Sizes

Report = dict[str, Any]


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    named = cpuinfo.exists() and re.search(r"model name\s*: (.*)", cpuinfo.read_text())
    return (
        f"{named[1] if named else platform.machine()}, {os.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, {platform.system()} "
        f"{platform.release()}, Python {platform.python_version()}"
    )


def summarise(rows: list[Row], results: Results, versions: dict[str, str], sizes: Sizes) -> Report:
    def describe(row: Row) -> dict[str, Any]:
        ratio, verdict = judge(row, results)
        cells = {name: results[row.key, name] for name in versions}
        return {
            "key": row.key,
            "title": row.title.format_map(asdict(sizes)),
            "target": row.target,
            "ratio": ratio,
            "verdict": verdict,
            "products": {name: {"median": c.median, **asdict(c)} for name, c in cells.items()},
        }

    return {
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "machine": machine(),
        "versions": versions,
        "sizes": asdict(sizes),
        "rows": [describe(row) for row in rows],
    }


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def cell_text(cell: dict[str, Any]) -> str:
    parts = [] if cell["median"] is None else [number(cell["median"])]
    if cell["failures"]:
        parts.append(f"{len(cell['failures'])} failed")
    return ", ".join(parts) or "not run"


def markdown(report: Report) -> str:
    products = [f"{name} {version}" for name, version in report["versions"].items()]
    header = ["Workload", *products, "Target", "Ratio", "Result"]
    table, failures = [header, ["---"] * len(header)], []
    for row in report["rows"]:
        ratio = "" if row["ratio"] is None else f"{row['ratio']:.2f}"
        cells = map(cell_text, row["products"].values())
        table.append([row["title"], *cells, row["target"], ratio, row["verdict"]])
        failures += [
            f"- {name}, {row['title']}: {' '.join(cell['failures'][0].split())}"
            for name, cell in row["products"].items()
            if cell["failures"]
        ]
    notes = (
        f"Medians over {report['sizes']['rounds']} round(s), {report['date']}, on "
        f"{report['machine']}. The ratio is Coterie's figure over the peer's, or over the limit "
        "where the target is fixed. A wrong or dropped answer fails its round and gives no time."
    )
    lines = [f"| {' | '.join(line)} |" for line in table]
    return "\n".join([*lines, "", notes, "", *failures]).rstrip() + "\n"
