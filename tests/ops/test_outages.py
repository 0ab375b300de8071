"""A full disk and a lost database, under a real server."""

import contextlib
import os
import resource
import subprocess
import sys
import time
from pathlib import Path

import apsw
import pytest

from bench.postgres import Cluster
from tests.fakes.provider import Gate, Reply
from tests.support import postgres
from tests.support.outside import need_program
from tests.support.scripts import obeying, order
from tests.support.server import serving, wait_for

CONFIG = {"agents": {"lead": {"permission": "full"}}, "workers": {"lease_seconds": 2}}
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


def ride_out(folder, outage, cause, **config):
    """During `outage`, a model replies and a command ends. Neither may be lost or repeated."""
    gate = Gate()

    def script(seen):
        return Reply("Paid for", hold=gate) if "Think" in seen.last_user else obeying(seen)

    with serving(folder, script, **CONFIG, **config) as server:
        work = server.workspace
        command = "echo once >> effects; until [ -e go ]; do sleep 0.05; done; echo finished"
        thinking = server.say("Think", "a")
        behind = server.say("Behind it", "a")
        acting = server.say(order("shell", command=command), "b")
        gate.wait()
        wait_for((work / "effects").exists)
        late = {"conversation": "c", "text": "Late " * 20_000, "id": "late"}
        assert server.http.get("/healthz").status_code == 200
        with outage(server):
            refused = server.http.post("/api/chat", json=late)
            assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
            assert cause in refused.json()["error"]["message"]
            chat = {
                "model": "coterie/lead",
                "messages": [{"role": "user", "content": late["text"]}],
            }
            assert server.http.post("/v1/chat/completions", json=chat).status_code == 503
            gate.release()
            (work / "go").write_bytes(b"")
            time.sleep(3)  # Longer than a lease, which cannot be renewed.
            assert "coterie_database_up" in server.http.get("/metrics").text
            health = server.http.get("/healthz")
            assert health.status_code == 503 and str(folder) not in health.text
        wait_for(lambda: server.http.get("/healthz").is_success)
        wait_for(lambda: server.http.post("/api/chat", json=late).is_success)
        assert server.settled(thinking)["result"] == "Paid for"
        assert "Behind it" in server.settled(behind)["result"]
        assert "finished" in server.settled(acting)["result"]
        assert server.settled(server.post("/api/chat", **late)["task"])["status"] == "done"
        assert len(server.get("/api/tasks")["tasks"]) == 4
        assert (work / "effects").read_text() == "once\n"
        assert gate.arrivals == 1
        assert "Traceback" not in server.log, server.log


@linux_only
def test_a_limit_on_file_size(tmp_path, monkeypatch):
    monkeypatch.delenv(postgres.CLUSTER, raising=False)

    @contextlib.contextmanager
    def limited(server):
        _, most = before = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (0, most))
        yield
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, before)

    ride_out(tmp_path, limited, "free space")


@linux_only
def test_a_full_disk(tmp_path):
    """Runs `on_a_small_disk` with a tmpfs for a home, which only that process can see."""
    unshare = [need_program("unshare"), "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("user namespaces are not allowed here")
    (tmp_path / "home").mkdir()
    script = 'mount -t tmpfs -o size=24m none "$1/home" && exec "$2" -m tests.ops.test_outages "$1"'
    environ = {name: value for name, value in os.environ.items() if name != postgres.CLUSTER}
    argv = [*unshare, "sh", "-c", script, "sh", tmp_path, sys.executable]
    subprocess.run(argv, cwd=Path(__file__).parents[2], env=environ, check=True)


def use_up_the_log(database):
    """The server's log file has room of its own, which outlasts the disk's."""
    with contextlib.closing(apsw.Connection(str(database))) as db, pytest.raises(apsw.FullError):
        db.set_busy_timeout(10_000)
        db.execute("CREATE TABLE ballast (data)")
        while True:
            db.execute("INSERT INTO ballast VALUES (zeroblob(2000))")


def on_a_small_disk(folder):
    @contextlib.contextmanager
    def full(server):
        with contextlib.suppress(OSError):
            (server.home / "filler").write_bytes(bytes(25 * 2**20))
        use_up_the_log(server.home / "state.db")
        yield
        for arguments in (["backup"], ["run", "Hello " * 20_000]):
            failed = server.command(*arguments)
            assert failed.returncode == 1 and "Traceback" not in failed.stderr, failed.stderr
        assert server.command("backup", folder).returncode == 0
        (server.home / "filler").unlink()

    ride_out(folder, full, "disk is full")

    with serving(folder) as server:
        server.stop()
        with contextlib.suppress(OSError):
            (server.home / "filler").write_bytes(bytes(25 * 2**20))
        failed = server.command("serve", "--listen", "127.0.0.1:0")
        assert "free space" in failed.stderr and "Traceback" not in failed.stderr, failed.stderr


@pytest.mark.parametrize("mode", ["fast", "immediate"])
def test_postgres_goes_away(tmp_path, monkeypatch, mode):
    postgres.need_postgres()

    @contextlib.contextmanager
    def down(server):
        cluster.stop(mode)
        assert "coterie_database_up 0.0" in server.http.get("/metrics").text
        yield
        cluster.start()

    with Cluster() as cluster:
        monkeypatch.setenv(postgres.CLUSTER, cluster.server)
        ride_out(tmp_path, down, "PostgreSQL")


def test_a_server_stops_while_postgres_is_away_and_its_work_goes_on(tmp_path, monkeypatch):
    postgres.need_postgres()
    gate = Gate()
    with Cluster() as cluster:
        monkeypatch.setenv(postgres.CLUSTER, cluster.server)
        with serving(tmp_path, lambda seen: Reply("ok", hold=gate), **CONFIG) as server:
            task = server.say("Think")
            gate.wait()
            cluster.stop()
            gate.release()
            assert server.stop() == 0
            assert "Traceback" not in server.log, server.log
            cluster.start()
            server.start()
            assert server.settled(task)["result"] == "ok"


if __name__ == "__main__":
    on_a_small_disk(Path(sys.argv[1]))
