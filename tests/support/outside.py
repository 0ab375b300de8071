"""Things that a test needs and this machine may lack."""

import shutil
from pathlib import Path

import pytest


def need_program(name):
    """The program's path. Without it the test skips, and CI fails on such a skip."""
    return shutil.which(name) or pytest.skip(f"missing program: {name}")


def public_data(*parts):
    """A path among the public test files that sit beside the checkout."""
    path = Path(__file__).parents[3].joinpath("shared", "data", *parts)
    return path if path.exists() else pytest.skip(f"public test data is absent: {'/'.join(parts)}")
