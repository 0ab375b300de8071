"""What people type before they have read the manual."""

import re
import subprocess

from tests.fakes.telegram import FakeTelegram
from tests.support.commands import COTERIE, shell
from tests.support.scripts import obeying, order
from tests.support.server import serving, wait_for


def test_help_is_found_and_whole(tmp_path):
    with shell(tmp_path) as coterie:
        for words in ([], ["projects"], ["database"], ["tasks", "show"]):
            text = coterie("help", *words).stdout
            assert text == coterie(*words, "--help").stdout
            assert not re.search(r"\w\.\.\.$", text, re.M)
        assert "coterie run" in coterie("fix the tests", code=2).stderr
        assert "Put `--` before" in coterie("run", "- a point\n- another", code=2).stderr
        assert coterie("run", "--", "- a point").stdout == "ok\n"


def test_a_card_from_the_shell(tmp_path):
    with shell(tmp_path) as coterie:
        card = coterie("board", "add", "Fix it").stdout.strip()
        assert card in coterie("board", "-a", "Lead", "-n", "1").stdout
        assert "what to change" in coterie("board", "edit", card, code=2).stderr
        coterie("board", "comment", card, "-", stdin="Piped in")
        coterie("board", "stop", card)
        history = [line[18:] for line in coterie("board", card).stdout.splitlines()[-2:]]
        assert history == ["comment by owner: Piped in", "cancelled: Stopped by a person."]
        assert coterie("tasks", card).stdout == coterie("tasks", "show", card).stdout


def test_an_approval_takes_its_reason_in_quotes(tmp_path):
    with serving(tmp_path, obeying, agents={"lead": {"permission": "ask"}}) as server:
        task = server.say(order("write_file", path="a.txt", content="a"))
        (item,) = wait_for(lambda: server.get("/api/inbox")["items"])
        assert server.command("tasks", "answer", item["id"], "approve-ish").returncode == 2
        assert server.command("tasks", "answer", item["id"], "Decline: not there").returncode == 0
        assert "not there" in server.settled(task)["result"]
        assert not (server.workspace / "a.txt").exists()


def test_a_folder_that_is_missing_does_not_become_a_backup_file(tmp_path):
    with shell(tmp_path) as coterie:
        assert "no folder" in coterie("backup", "saved/", code=2).stderr
        assert not (coterie.folder / "saved").exists()


def test_piped_text_is_never_sent_garbled(tmp_path):
    with FakeTelegram() as chat, shell(tmp_path, channels={"tg": chat.channel}) as coterie:
        done = subprocess.run(
            [*COTERIE, "send", "tg:42", "-"],
            input=b"caf\xe9",
            capture_output=True,
            env=coterie.environ | chat.env,
        )
        assert done.returncode == 2 and b"not UTF-8" in done.stderr
