"""Keeps every test away from the developer's own home, keys and services."""

import os
import re
import socket
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

PERSONAL = re.compile(
    r"(ANTHROPIC|OPENAI|CLAUDE|CODEX|OLLAMA)_.*|.*_(API_KEY|AUTH_TOKEN|BOT_TOKEN|APP_TOKEN)"
    r"|COTERIE_TOKEN|DATABASE_URL|XDG_\w+_HOME|GIT_(DIR|WORK_TREE|INDEX_FILE)"
)
PROXY = re.compile(r"(http|https|all|no|ws|wss)_proxy", re.IGNORECASE)
MISSING_PROGRAM = "Skipped: missing program"

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=50,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")


def installer_settings():
    """Variables that let pip and uv find their files once HOME has moved."""
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    places = [
        ("PIP_CONFIG_FILE", Path.home() / ".pip/pip.conf"),
        ("PIP_CONFIG_FILE", config / "pip/pip.conf"),
        ("PIP_CACHE_DIR", cache / "pip"),
        ("UV_CONFIG_FILE", config / "uv/uv.toml"),
        ("UV_CACHE_DIR", cache / "uv"),
    ]
    return {name: str(path) for name, path in places if path.exists() and name not in os.environ}


def move_home(patch, home):
    patch.setenv("HOME", str(home))
    patch.setenv("COTERIE_HOME", str(home / ".coterie"))


@pytest.fixture(scope="session", autouse=True)
def removed_proxies(tmp_path_factory):
    """Cleans the environment before any other fixture, whatever its scope, reads it."""
    proxies = {name: value for name, value in os.environ.items() if PROXY.fullmatch(name)}
    with pytest.MonkeyPatch.context() as patch, socket.socket() as closed:
        for name, value in installer_settings().items():
            patch.setenv(name, value)
        for name in [*proxies, *filter(PERSONAL.fullmatch, os.environ)]:
            patch.delenv(name)
        # Bound but not listening, so no server can turn up on this port.
        closed.bind(("127.0.0.1", 0))
        patch.setenv("OLLAMA_HOST", f"http://127.0.0.1:{closed.getsockname()[1]}")
        move_home(patch, tmp_path_factory.mktemp("home"))
        yield proxies


@pytest.fixture(autouse=True)
def scratch_home(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        move_home(patch, home)
        yield home


@pytest.fixture
def installer_env(removed_proxies):
    """The environment for pip or uv, which may need a proxy to reach their registry."""
    return {**os.environ, **removed_proxies}


def fail_missing_program_in_ci(report):
    if os.environ.get("CI") and report.skipped and isinstance(report.longrepr, tuple):
        reason = report.longrepr[2]
        if reason.startswith(MISSING_PROGRAM):
            report.outcome = "failed"
            report.longrepr = f"{reason}. CI runs every test: install it in .ci/run."
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return fail_missing_program_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return fail_missing_program_in_ci((yield))
