"""Runs `offline.py`, which starts the real programs, where nothing but loopback can be reached."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from coterie.config.programs import PROGRAMS
from tests.support.outside import need_program


@pytest.mark.timeout(900)
@pytest.mark.parametrize("part", ["claude", "codex", "not claude and not codex"])
def test_the_real_programs(part, tmp_path):
    offline = [need_program("bwrap"), "--unshare-net", "--die-with-parent", "--dev-bind", "/", "/"]
    if subprocess.run([*offline, "true"], capture_output=True).returncode:
        pytest.skip("missing program: a bwrap that may make a network namespace")
    for program in PROGRAMS:
        if not program.find({}):
            pytest.skip(f"missing program: the {program.route} extra")
    need_program("git")
    arguments = ["-q", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 't'}", "-k", part]
    done = subprocess.run(
        [
            *offline,
            sys.executable,
            "-m",
            "pytest",
            *arguments,
            Path(__file__).with_name("offline.py"),
        ],
        env={"PATH": os.defpath, "HOME": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
