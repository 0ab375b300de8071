import json
import resource
import sys
from dataclasses import replace
from pathlib import Path

import click
import uvloop

from bench import chart, report
from bench.environments import PEERS, enter_loopback_namespace, install_peer
from bench.processes import until_stopped
from bench.products import PRODUCTS, venv_of
from bench.rounds import measure
from bench.targets import ROWS, WORKLOADS
from bench.workloads import QUICK, Sizes

OPEN_FILES = 8192  # 200 conversations at once need more than the usual 256 or 1,024


def choice_of(names: dict) -> dict:
    return {"type": click.Choice(list(names)), "multiple": True, "help": "Repeatable; default all."}


FOLDER = click.Path(file_okay=False, resolve_path=True, path_type=Path)


@click.command(context_settings={"show_default": True})
@click.option("-p", "--product", "products", **choice_of(PRODUCTS))
@click.option("-w", "--workload", "workloads", **choice_of(WORKLOADS))
@click.option("--quick", is_flag=True, help="Tiny counts: checks that it runs, not how fast.")
@click.option("--rounds", type=click.IntRange(min=1), help=f"Default {Sizes.rounds}.")
@click.option("--out", type=FOLDER, default="bench-results", help="For the Markdown, JSON and SVG.")
@click.option(
    "--cache",
    type=FOLDER,
    default=lambda: Path.home() / ".cache/coterie-bench",
    show_default="~/.cache/coterie-bench",
    help="For the peers' environments and each product's scratch home.",
)
@click.option("--namespace/--no-namespace", default=True, help="Leave products only loopback.")
def main(products, workloads, quick, rounds, out, cache, namespace) -> None:
    """Measure Coterie beside its peers. Exits 1 if Coterie gives a wrong answer or drops one."""
    names = list(dict.fromkeys(products or PRODUCTS))
    chosen = [WORKLOADS[name] for name in dict.fromkeys(workloads or WORKLOADS)]
    sizes = QUICK if quick else Sizes()
    sizes = replace(sizes, rounds=rounds or sizes.rounds)
    for folder in (cache, out):
        folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        if name in PEERS:
            install_peer(name, venv_of(name, cache))
    if namespace:
        enter_loopback_namespace()
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(OPEN_FILES, hard)), hard))

    versions = {name: PRODUCTS[name].version(venv_of(name, cache)) for name in names}
    results = uvloop.run(until_stopped(measure(chosen, names, sizes, cache)))
    rows = [row for row in ROWS if row.workload in chosen]
    summary = report.summarise(rows, results, versions, sizes)
    table = report.markdown(summary)
    (out / "results.md").write_text(table)
    (out / "results.json").write_text(json.dumps(summary, indent=1) + "\n")
    (out / "results.svg").write_text(chart.svg(summary))
    print(table)
    sys.exit(any(results[row.key, "coterie"].failures for row in rows))


if __name__ == "__main__":
    main(prog_name="python -m bench")
