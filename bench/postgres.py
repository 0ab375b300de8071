"""A throwaway PostgreSQL server on loopback, for benchmarks and tests."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path


def binaries() -> Path | None:
    """Debian keeps the server's programs off the PATH."""
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=0
    )
    return Path(found).resolve().parent if found else None


def psql(url: str, script: str) -> str:
    argv = [binaries() / "psql", "-XAtq", "-v", "ON_ERROR_STOP=1", url]
    return subprocess.run(argv, input=script, text=True, stdout=subprocess.PIPE, check=True).stdout


class Cluster:
    def __init__(self, **settings: str) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.server = f"postgresql://coterie@127.0.0.1:{port}"
        self.url = f"{self.server}/postgres"
        self._settings = {
            "port": port,
            "listen_addresses": "127.0.0.1",
            "unix_socket_directories": "",
            **settings,
        }
        self._user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.

    def __enter__(self) -> "Cluster":
        self._folder = Path(tempfile.mkdtemp(prefix="coterie-postgres-"))
        self._data = self._folder / "data"
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "-U", "coterie", "-A", "trust", "-E", "UTF8", "--no-locale", "-N")
        with (self._data / "postgresql.conf").open("a") as conf:
            conf.writelines(f"{name} = '{value}'\n" for name, value in self._settings.items())
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        if (self._data / "postmaster.pid").exists():
            self.stop("immediate")
        shutil.rmtree(self._folder)

    def start(self) -> None:
        self._run("pg_ctl", "start", "-l", self._folder / "log")

    def stop(self, mode: str = "fast") -> None:
        """`immediate` is a crash: the next start recovers from the log."""
        self._run("pg_ctl", "stop", "-m", mode)

    def _run(self, program: str, *arguments: object) -> None:
        subprocess.run(
            [binaries() / program, "-D", self._data, *arguments],
            user=self._user,
            cwd=self._folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            check=True,
        )
