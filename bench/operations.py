"""The figures behind the sizing estimate, and what telemetry and upkeep cost.

Usage: python -m bench.operations [REQUESTS]
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import psutil

from bench.postgres import Cluster, psql
from tests.fakes.collector import FakeCollector
from tests.fakes.provider import Gate, Reply, call
from tests.support import postgres
from tests.support.server import Server, serving, wait_for

STEPS = 5
RESULT_BYTES = 2000
HELD = 250


def script(gate: Gate):
    def reply(seen):
        if "Hold" in seen.last_user:
            return Reply("Done", hold=gate)
        calls = sum(turn.role == "assistant" for turn in seen.messages)
        return Reply(calls=[call("read_file", path="a.txt")]) if calls < STEPS - 1 else "Done"

    return reply


def cpu_per_step(server: Server, name: str, requests: int) -> float:
    (server.workspace / "a.txt").write_text(os.urandom(RESULT_BYTES // 2).hex())
    process = psutil.Process(server.process.pid)
    server.settled(server.say("Warm up", name))
    before = sum(process.cpu_times()[:2])
    for task in [server.say("Go", f"{name}{number}") for number in range(requests)]:
        assert server.get(f"/api/tasks/{task}", wait=60)["status"] == "done"
    return (sum(process.cpu_times()[:2]) - before) / (requests * STEPS) * 1000


def memory_per_run(server: Server, gate: Gate) -> tuple[float, float]:
    """With about 10,000 tokens of history each."""
    process = psutil.Process(server.process.pid)
    before = process.memory_info().rss
    for number in range(HELD):
        server.say("Hold " + "word " * 8000, f"held{number}")
    wait_for(lambda: gate.arrivals == HELD)
    held = process.memory_info().rss
    gate.release()
    return before / 2**20, (held - before) / HELD / 1024


def timed(server: Server, *arguments: str, **options: object) -> str:
    start = time.monotonic()
    done = server.command(*arguments, **options)
    assert done.returncode == 0, done.stderr
    return f"{time.monotonic() - start:.1f} s {done.stderr.splitlines()[:1]}"


def main(requests: int) -> None:
    with tempfile.TemporaryDirectory() as scratch, Cluster() as cluster, FakeCollector() as otlp:
        folders = [Path(scratch, name) for name in ("plain", "traced", "postgres")]
        for folder in folders:
            folder.mkdir()
        with serving(folders[0], script(Gate())) as server:
            print(f"SQLite: {cpu_per_step(server, 'a', requests):.2f} ms of CPU a step")
            print("backup:", timed(server, "backup"))
            server.stop()
            env = server.environ | {"DATABASE_URL": cluster.url}
            print("move:", timed(server, "database", "move", env=env))
        with serving(folders[1], script(Gate()), telemetry={"otlp_endpoint": otlp.url}) as server:
            print(f"SQLite, traced: {cpu_per_step(server, 'a', requests):.2f} ms of CPU a step")
        os.environ[postgres.CLUSTER] = cluster.server
        with serving(folders[2], script(gate := Gate())) as server:
            url, size = server.environ[postgres.URL], "SELECT pg_database_size(current_database())"
            empty = int(psql(url, size))
            print(f"PostgreSQL: {cpu_per_step(server, 'a', requests):.2f} ms of CPU a step")
            print(f"{(int(psql(url, size)) - empty) / (requests * STEPS):.0f} bytes a step")
            print("{:.0f} MiB, and {:.0f} KiB a running task".format(*memory_per_run(server, gate)))


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
