"""Schemathesis against every route of a real server: `python -m bench.fuzz [ITS OPTIONS]`."""

import asyncio
import json
import sys
from pathlib import Path

from bench.environments import enter_loopback_namespace, uv
from bench.surfaces.site import Site, open_site

CACHE = Path.home() / ".cache/coterie-bench"
SETTINGS = """
seed = 1
generation.max-examples = 50
# A schema cannot say which agents, folders or cron lines exist, so valid data may be refused.
checks.positive_data_acceptance.enabled = false

[[operations]]
include-path-regex = "/events$"  # Streams, which do not end.
enabled = false

[[operations]]
include-path = "/api/agents/import"  # Its `Allow` is also that of an agent named `import`.
checks.allow_header_conformance.enabled = false
"""
_KEEP_THE_RECORDS = ["--exclude-method", "DELETE", "--exclude-path-regex", "/(archive|events)$"]


def real_ids(site: Site) -> str:
    sample = site.sample
    ids = {
        **dict.fromkeys(("agent", "name", "model"), "lead"),
        "project": sample.project,
        "channel_id": sample.channel,
        "thread_id": sample.thread,
        "card_id": sample.waiting_card,
        "task_id": sample.tree,
        "schedule_id": site.ids["schedule"],
        "memory_id": site.ids["memory"],
    }
    return "[parameters]\n" + "".join(f'"path.{k}" = {json.dumps(v)}\n' for k, v in ids.items())


async def fuzz(program: Path) -> bool:
    """Once with the ids of real records, to get past the 404s, and once with made-up ones."""
    passed = True
    async with open_site(CACHE, finished=0) as site:
        product = site.trial.product
        for more, options in ((real_ids(site), _KEEP_THE_RECORDS), ("", [])):
            (product.home / "schemathesis.toml").write_text(SETTINGS + more)
            run = await asyncio.create_subprocess_exec(
                *(program, "run", f"{product.url}/openapi.json", *options, *sys.argv[1:]),
                *("--header", f"Authorization: Bearer {product.token}"),
                cwd=product.home,
                env=product.env,
            )
            passed &= await run.wait() == 0
        log = (product.home / "server.log").read_text()
    if "Traceback" in log:
        print(log)
        return False
    return passed


def main() -> None:
    environment = CACHE / "schemathesis"
    if not (program := environment / "bin/schemathesis").exists():
        uv("venv", "--clear", "--python", sys.executable, environment)
        uv("pip", "install", "--python", environment, "schemathesis==4.32.5")
    enter_loopback_namespace()  # It sends made-up addresses and model names.
    sys.exit(0 if asyncio.run(fuzz(program)) else 1)


if __name__ == "__main__":
    main()
