"""The demo reports what is really in the folder, and changes nothing of the owner's."""

import os

import httpx2
import pytest

from coterie.config.home import find_home, owner_token
from tests.support.commands import Shell, line_with
from tests.support.server import bearer, wait_for

PARTS = ("api", "billing", "cart", "docs", "email [old]")


@pytest.fixture
def coterie(tmp_path):
    for number, part in enumerate(PARTS):
        (tmp_path / part).mkdir()
        (tmp_path / part / "main.py").write_text(f"# Part {number}\ndef refund_{number}(): ...\n")
    (tmp_path / ".env.txt").write_text("a secret")
    return Shell(tmp_path, dict(os.environ))


def test_five_subagents_read_the_real_files(coterie):
    home = find_home(coterie.environ)
    home.root.mkdir()
    home.config.write_text("not: [even valid")
    answer = coterie("demo", "Where are refunds made?").stdout
    assert answer.startswith("*Scripted demo") and "5 sub-agents read 5 of them" in answer
    for number, part in enumerate(PARTS):
        assert f"`{part}/main.py`, 2 lines. It opens with `Part {number}`" in answer
        assert f"Defines `refund_{number}`" in answer
    assert "secret" not in answer
    assert sorted(path.name for path in home.root.iterdir()) == ["config.yaml", "demo"]

    coterie.environ["COTERIE_HOME"] = str(home.root / "demo")
    (request,) = coterie.json("tasks")
    runs = [task["runs"][0] for task in coterie.json("tasks", "show", request["id"])[1:]]
    assert len(runs) == 5
    assert max(run["started_at"] for run in runs) < min(run["ended_at"] for run in runs)


def test_a_small_or_empty_folder(coterie):
    coterie.folder /= "api"
    assert "1 sub-agent read 1 of them" in coterie("demo", "Hi").stdout
    (coterie.folder / "main.py").unlink()
    assert "no source or text files" in coterie("demo", "Hi").stdout


def test_the_served_demo_answers_about_its_folder(coterie):
    home = find_home({"COTERIE_HOME": f"{coterie.environ['COTERIE_HOME']}/demo"})
    with coterie.started("demo", "--listen", "127.0.0.1:0", "--no-browser") as server:
        url = line_with(server, r"http://[\d.]+:\d+")
        assert "next=%2Fthreads%2F" in line_with(server, r"http://\S+/login\S+")
        with httpx2.Client(base_url=url, headers=bearer(owner_token(home, {}))) as http:
            task = http.post("/api/chat", json={"conversation": "c", "text": "Hi"}).json()["task"]
            assert "refund_4" in wait_for(lambda: http.get(f"/api/tasks/{task}").json()["result"])
