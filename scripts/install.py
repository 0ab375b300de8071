"""Install a lock file and this checkout into a virtual environment, creating it if need be.

Usage: python scripts/install.py VENV LOCK_FILE

It runs before anything is installed, so it uses the standard library alone. pip does the
installing, so a machine's own index, proxy and certificate settings apply.
"""

import subprocess
import sys
import tempfile
import venv
from pathlib import Path

# Release 26.2.1. A commit id fixes the content, as the hashes in the lock files do.
PIP_REPOSITORY = "https://github.com/pypa/pip"
PIP_COMMIT = "634a6ec1a5d9dcc2433571cdb2f4c58a4bb29caf"
INSTALL = ("install", "-qq")  # errors only


def run(*command: str | Path) -> None:
    # Standard output is left to the program that `make run` starts.
    subprocess.run(command, check=True, stdout=sys.stderr)


def works(*command: str | Path) -> bool:
    return subprocess.run(command, capture_output=True).returncode == 0


def find_pip(python: Path, scratch: str) -> list[str | Path]:
    """A command that runs pip for the environment. Debian's Python has no pip or ensurepip."""
    if works(python, "-m", "pip", "--version") or works(python, "-m", "ensurepip"):
        return [python, "-m", "pip"]
    system_pip: list[str | Path] = [sys.executable, "-m", "pip", "--python", python]
    if works(*system_pip, "--version"):
        return system_pip
    run("git", "init", "--quiet", scratch)
    run("git", "-C", scratch, "fetch", "--quiet", "--depth=1", PIP_REPOSITORY, PIP_COMMIT)
    run("git", "-C", scratch, "checkout", "--quiet", PIP_COMMIT)
    return [python, Path(scratch, "src", "pip")]


def install(environment: Path, lock: str) -> None:
    python = environment / "bin" / "python"
    is_recent = f"import sys; sys.exit(sys.version_info < {sys.version_info[:2]})"
    if not (python.exists() and works(python, "-c", is_recent)):
        # The link dangles once the Python that made it is uninstalled.
        venv.create(environment, symlinks=True, clear=python.is_symlink())
    print(f"Installing {lock} into {environment}. This takes a minute, once.", file=sys.stderr)
    with tempfile.TemporaryDirectory() as scratch:
        pip = find_pip(python, scratch)
        run(*pip, *INSTALL, "--require-hashes", "--no-deps", "--requirement", lock)
    # With no index, this fails if pyproject.toml asks for something that the lock file lacks.
    offline = ["--no-index", "--no-build-isolation"]
    run(python, "-m", "pip", *INSTALL, *offline, "--editable", ".")


if __name__ == "__main__":
    try:
        install(Path(sys.argv[1]), sys.argv[2])
    except subprocess.CalledProcessError:
        sys.exit(
            "Set-up failed, for the reason above. Check the network and run make again. "
            "If you changed the dependencies in pyproject.toml, run `make lock` first."
        )
