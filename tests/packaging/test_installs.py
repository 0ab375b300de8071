"""What people install does the main job, away from the checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.fakes.provider import FakeProvider, Reply, call
from tests.support.outside import need_program
from tests.support.team import write_home

CHECKOUT = Path(__file__).parents[2]
UV = [sys.executable, "-m", "uv", "--quiet"]

pytestmark = pytest.mark.timeout(900)


def run(*argv, **options):
    done = subprocess.run(argv, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def repository(tmp_path):
    """The working tree as one commit, so that what git ignores is left out, as in a clone."""
    git = [need_program("git"), "-c", "user.name=T", "-c", "user.email=t@example.org"]
    copy = tmp_path / "repository"
    names = run(*git, "ls-files", "-z", "-co", "--exclude-standard", cwd=CHECKOUT)
    for name in names.split("\0"):
        if (CHECKOUT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, copy / name)
    for arguments in (["init"], ["add", "--all"], ["commit", "-m", "All"]):
        run(*git, *arguments, cwd=copy)
    return copy


def script(seen):
    if "delegate" in seen.tools:
        calls = [call("delegate", task=f"{n}.txt", agent="explore") for n in range(5)]
        return " ".join(seen.results) or Reply(calls=calls)
    return "".join(seen.results) or Reply(calls=[call("read_file", path=seen.last_user)])


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_install_does_the_main_job(source, repository, tmp_path, installer_env):
    def uv(*arguments):
        run(*UV, *arguments, env=installer_env, cwd=tmp_path)

    if source == "wheel":
        uv("build", repository, "--out-dir", "dist")  # By way of the sdist, which checks that too.
        (wanted,) = (tmp_path / "dist").glob("*.whl")
    else:
        wanted = f"git+{repository.as_uri()}"
    # The locked versions, but only of what the package itself asks for.
    locked = (repository / "requirements/dev.txt").read_text().splitlines()
    pins = [line.removesuffix("\\") for line in locked if "==" in line and line[0].isalnum()]
    (tmp_path / "pins.txt").write_text("\n".join(pins))
    uv("venv", "--python", sys.executable, "env")
    uv("pip", "install", "--python", "env", "--constraints", "pins.txt", wanted)

    package = repository / "src/coterie"
    (installed,) = (tmp_path / "env/lib").glob("python*/site-packages/coterie")
    files = [path.relative_to(package) for path in package.rglob("*") if path.is_file()]
    assert [path for path in files if not (installed / path).exists()] == []
    shutil.rmtree(repository)

    with FakeProvider(script) as fake:
        environ = write_home(tmp_path, fake)
        environ.pop("PYTHONPATH", None)
        for number in range(5):
            (tmp_path / f"work/{number}.txt").write_text(f"fact{number}")

        def coterie(*arguments):
            return run(tmp_path / "env/bin/coterie", *arguments, env=environ, cwd=tmp_path / "work")

        assert coterie("run", "Sum up") == "fact0 fact1 fact2 fact3 fact4\n"
    assert "5 sub-agents read 5 of them" in coterie("demo", "Sum up")
    assert "doctor" in coterie("--help")  # Which imports every command, without the extras.
    # The server imports nearly all the rest.
    routes = "import coterie.app.routers, coterie.cli.terminal.chat"
    run(tmp_path / "env/bin/python", "-c", routes, env=environ, cwd=tmp_path)
