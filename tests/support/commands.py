"""Real `coterie` processes, on pipes or on a terminal."""

import contextlib
import json
import os
import re
import shlex
import subprocess
import sys
from subprocess import DEVNULL, PIPE

from tests.fakes.provider import FakeProvider
from tests.support.outside import need_program
from tests.support.server import wait_for
from tests.support.team import write_home

COTERIE = [sys.executable, "-m", "coterie"]


class Shell:
    """Runs commands in one folder, with one environment."""

    def __init__(self, folder, environ, fake=None):
        self.folder, self.environ, self.fake = folder, environ, fake

    def __call__(self, *arguments, stdin="", code=0):
        done = subprocess.run(
            [*COTERIE, *arguments],
            input=stdin,
            capture_output=True,
            text=True,
            cwd=self.folder,
            env=self.environ,
            timeout=120,
        )
        assert done.returncode == code, done.stderr
        assert "Traceback" not in done.stderr
        return done

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json").stdout)

    @contextlib.contextmanager
    def started(self, *arguments):
        pipes = {"stdin": DEVNULL, "stdout": PIPE, "stderr": PIPE, "text": True}
        argv = [*COTERIE, *arguments]
        with subprocess.Popen(argv, cwd=self.folder, env=self.environ, **pipes) as process:
            try:
                yield process
            finally:
                process.kill()

    @contextlib.contextmanager
    def on_terminal(self, *arguments):
        command = f"{shlex.join([*COTERIE, *arguments])}; echo exit=$?; cat"
        terminal = Terminal(self.environ)
        terminal.tmux("new", "-d", "-x", "120", "-y", "50", "-c", self.folder, "sh", "-c", command)
        try:
            yield terminal
        finally:
            terminal.tmux("kill-server")


class Terminal:
    """A tmux server of its own."""

    def __init__(self, environ):
        name = f"coterie-test-{os.urandom(6).hex()}"
        self._argv = [need_program("tmux"), "-u", "-f", os.devnull, "-L", name]
        self._environ = environ

    def tmux(self, *arguments):
        return subprocess.check_output([*self._argv, *arguments], env=self._environ, text=True)

    @property
    def text(self):
        return self.tmux("capture-pane", "-p", "-J", "-S", "-")

    def shows(self, text):
        try:
            wait_for(lambda: text in self.text, 45)
        except AssertionError:
            raise AssertionError(f"{text!r} is not in:\n{self.text}") from None

    def enter(self, line):
        self.tmux("send-keys", "-l", line)
        self.press("Enter")

    def press(self, key):
        self.tmux("send-keys", key)


@contextlib.contextmanager
def shell(folder, script=lambda seen: "ok", **config):
    """On a fake provider, with no server."""
    with FakeProvider(script) as fake:
        environ = write_home(folder, fake, **config)
        yield Shell(folder / "work", environ, fake)


def line_with(process, pattern):
    """Reads stderr up to the first line that matches, and returns the match."""
    lines = []
    for line in process.stderr:
        if found := re.search(pattern, line):
            return found[0]
        lines.append(line)
    raise AssertionError(f"No {pattern} in: {''.join(lines)}")


def task_of(process):
    return line_with(process, r"t_[0-9a-f]{16}")
