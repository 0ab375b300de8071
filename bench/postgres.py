"""A throwaway PostgreSQL server on loopback, for benchmarks and tests."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

# Runs when its input closes, so also after a time-out or a kill that skips `__exit__`.
_CLEAN_UP = 'read _; "$1" stop -m immediate -D "$2/data"; rm -rf "$2"'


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

    def __enter__(self) -> Cluster:
        self._folder = Path(tempfile.mkdtemp(prefix="coterie-postgres-"))
        self._data, self._log = self._folder / "data", self._folder / "log"
        self._janitor = subprocess.Popen(
            ["sh", "-c", _CLEAN_UP, "sh", binaries() / "pg_ctl", self._folder],
            user=self._user,
            cwd="/",
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        if self._user:
            shutil.chown(self._folder, self._user)
        options = ("-U", "coterie", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        if self._launch("initdb", *options).wait():
            raise RuntimeError(self._log.read_text())
        with (self._data / "postgresql.conf").open("a") as conf:
            conf.writelines(f"{name} = '{value}'\n" for name, value in self._settings.items())
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop("immediate")
        self._janitor.communicate()

    def start(self) -> None:
        """As a child rather than a daemon, so that Ctrl-C ends it too."""
        self._process = self._launch("postgres")
        while subprocess.run([binaries() / "pg_isready", "-qd", self.url]).returncode:
            if self._process.poll() is not None:
                raise RuntimeError(self._log.read_text())
            time.sleep(0.02)

    def stop(self, mode: str = "fast") -> None:
        """`immediate` is a crash: the next start recovers from the log."""
        self._process.send_signal({"fast": signal.SIGINT, "immediate": signal.SIGQUIT}[mode])
        self._process.wait()

    def _launch(self, program: str, *arguments: str) -> subprocess.Popen:
        with self._log.open("ab") as log:
            return subprocess.Popen(
                [binaries() / program, "-D", self._data, *arguments],
                user=self._user,
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
