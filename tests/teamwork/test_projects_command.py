import json
import subprocess
import sys

from click.testing import CliRunner

from coterie.cli.main import main
from tests.fakes.provider import FakeProvider
from tests.support.team import write_home


def test_a_project_from_the_command_line_with_no_server(tmp_path, monkeypatch):
    def projects(*arguments, code=0):
        result = CliRunner().invoke(main, ["projects", *arguments], env=environ)
        assert result.exit_code == code, result.output
        return result.stderr if code else result.stdout

    with FakeProvider(lambda seen: "All \x1b[2Jdone") as fake:
        environ = write_home(tmp_path, fake)
        monkeypatch.chdir(tmp_path / "work")
        (tmp_path / "docs").mkdir()
        assert "does not exist" in projects("create", "Shop", "absent", code=2)
        project = projects("create", "Shop", "--link", "../docs").strip()
        (listed,) = json.loads(projects("--json"))
        assert (listed["id"], listed["linked"]) == (project, [str(tmp_path / "docs")])
        changed = projects("set", "shop", "--unlink", "../docs", "--max-runs=2", "--mode=auto")
        assert (json.loads(changed)["linked"], json.loads(changed)["max_runs"]) == ([], 2)
        assert "ideas" in projects("channels", "shop", "--add", "ideas")
        assert "Did you mean 'ideas'?" in projects("post", "shop", "-c", "idea", "hi", code=2)
        thread = projects("post", "shop", "-c", "#ideas", "A thought").strip()
        argv = ["-m", "coterie", "projects", "post", thread, "--wait", "@lead", "go"]
        waited = subprocess.run([sys.executable, *argv], env=environ, capture_output=True)
        assert (waited.returncode, waited.stdout) == (0, b"All \x1b[2Jdone\n"), waited.stderr
        assert "A thought" in projects("threads", "shop", "ideas")
        assert "  All \\x1b[2Jdone" in projects("show", thread)
        assert json.loads(projects("context", "shop", "--json")) == []
        for place in (["shop", "ideas"], ["shop"]):
            projects("archive", *place)
            assert "archived" in projects("post", thread, "more", code=1)
            projects("restore", *place)
        assert projects("post", thread, "more").strip() == thread
