"""The suite's own guards, checked by running pytest on small test files."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


def run_pytest(folder, source, **env):
    shutil.copy(Path(__file__).parents[1] / "conftest.py", folder)
    (folder / "test_sample.py").write_text(f"import os, pathlib, pytest\n{source}")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    return subprocess.run(command, cwd=folder, env=os.environ | env, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("source", "ci", "passes"),
    [
        ("def test_a(): pytest.skip('missing program: x')", "", True),
        ("def test_a(): pytest.skip('missing program: x')", "true", False),
        ("pytest.skip('missing program: x', allow_module_level=True)", "true", False),
        ("def test_a(): pytest.skip('public test data is absent')", "true", True),
    ],
)
def test_only_ci_fails_on_a_missing_program(tmp_path, source, ci, passes):
    result = run_pytest(tmp_path, source, CI=ci)
    assert (result.returncode == 0) == passes, result.stdout
    assert ("install it in .ci/run" in result.stdout) != passes


def test_tests_see_neither_the_real_home_nor_keys_nor_proxies(tmp_path):
    (tmp_path / "real").mkdir()
    source = """
def test_a(installer_env):
    assert pathlib.Path.home().name != "real"
    assert os.environ["COTERIE_HOME"].startswith(os.environ["HOME"])
    assert not {"GROQ_API_KEY", "https_proxy"} & set(os.environ)
    assert os.environ["OLLAMA_HOST"].startswith("http://127.0.0.1:")
    assert os.environ["PIP_RETRIES"] == "2"
    assert installer_env["https_proxy"] == "proxy"
"""
    outside = {"GROQ_API_KEY": "key", "https_proxy": "proxy", "OLLAMA_HOST": "elsewhere"}
    result = run_pytest(tmp_path, source, HOME=str(tmp_path / "real"), PIP_RETRIES="2", **outside)
    assert result.returncode == 0, result.stdout
