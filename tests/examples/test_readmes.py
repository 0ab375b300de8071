"""Runs each example's README. Only the addresses of the provider and the platform are changed."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from ruamel.yaml import YAML

from tests.fakes.provider import FakeProvider, Reply, call
from tests.fakes.telegram import FakeTelegram
from tests.support.outside import need_program
from tests.support.server import wait_for

EXAMPLES = Path(__file__).parents[2] / "examples"
GIT = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "Test"), ("EMAIL", "test@example.org"))
}


@contextlib.contextmanager
def following(name, tmp_path, script, chat=None):
    """Yields what the commands printed, while any server that they started still runs."""
    folder = shutil.copytree(EXAMPLES / name, tmp_path / name)
    commands = "".join(re.findall(r"```sh\n(.*?)```", (folder / "README.md").read_text(), re.S))
    environ = os.environ | GIT | ((chat and {"TELEGRAM_TOKEN": chat.token}) or {})
    environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{environ['PATH']}"
    environ |= {"ANTHROPIC_API_KEY": "not-a-real-key", "TMPDIR": str(tmp_path)}
    with FakeProvider(script) as fake, (log := tmp_path / "output").open("a") as output:
        config = YAML().load(folder / "config.yaml")
        config["providers"] = {"anthropic": {"base_url": fake.url}}
        config["http"] = {"listen": "127.0.0.1:0"}
        if chat:
            config["channels"]["telegram"]["base_url"] = chat.origin
        YAML().dump(config, folder / "config.yaml")
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        shell = subprocess.Popen(
            ["sh", "-ec", commands], cwd=folder, env=environ, start_new_session=True, **streams
        )
        try:
            assert shell.wait(150) == 0, log.read_text()
            yield log.read_text()
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)


def results_of(seen):
    return [turn.text for turn in seen.messages if turn.role == "tool"]


def test_review(tmp_path):
    def script(seen):
        if "delegate" in seen.tools:
            reviewers = sorted(set(re.findall(r"\w+-reviewer", str(seen.body["tools"]))))
            calls = [call("delegate", task="Review it", agent=name) for name in reviewers]
            return "\n".join(seen.results) or Reply(calls=calls)
        if seen.results:
            return f"Found {seen.results[0]}"
        pattern = "SELECT" if "Follow each input" in seen.system + seen.last_user else "/ len"
        edit = call("edit_file", path="orders.py", old="Two", new="No")
        return Reply(calls=[call("grep", pattern=pattern), edit])

    with following("review", tmp_path, script) as printed:
        assert ".claude/agents/security-reviewer.md" in printed
        assert re.search(r"Found orders.py:5:.*SELECT", printed), printed
        assert re.search(r"Found orders.py:9:.*/ len", printed)
        assert "Two faults" in (tmp_path / "review/shop/orders.py").read_text()


def test_feature(tmp_path):
    need_program("bwrap")
    signature, check = "def total(prices, percent=0):", "python3 -E -m unittest cart_test"

    def lead(results):
        branches = [re.search(r"coterie/\w+", result)[0] for result in results[::2]]
        if not results:
            return Reply(calls=[call("delegate", task="Build", agent="builder", worktree=True)])
        if "It can merge" in results[-1]:
            return f"Merge {branches[-1]}"
        task, agent = ("Check", "reviewer") if len(results) % 2 else ("Mend", "builder")
        return Reply(calls=[call("delegate", task=task, agent=agent, base=branches[-1])])

    def script(seen):
        if "delegate" in seen.tools:
            return lead(results_of(seen))
        if seen.results:
            passed = "OK" in seen.results[-1] and "discounted 90" in seen.results[-1]
            return "It can merge." if passed else seen.results[-1]
        edit = {
            "Build": {"old": "def total(prices):", "new": signature},
            "Mend": {"old": "sum(prices)", "new": "sum(prices) * (100 - percent) // 100"},
        }
        if change := edit.get(seen.last_user.split()[0]):
            return Reply(
                calls=[call("edit_file", path="cart.py", **change), call("shell", command=check)]
            )
        trial = """python3 -c 'import cart; print("discounted", cart.total([100], 10))'"""
        return Reply(calls=[call("shell", command=f"{check} && {trial}")])

    with following("feature", tmp_path, script) as printed:
        (cart,) = tmp_path.glob("tmp*/shop/cart.py")
        assert cart.read_text() == f"{signature}\n    return sum(prices) * (100 - percent) // 100\n"
        assert "\nOK\n" in printed
        assert "2 insertions(+)" in printed, "a branch is listed with all that merging it brings"
        assert not list(tmp_path.glob("tmp*/worktrees/*/cart.py")), "a folder was left behind"


def test_scheduled_team(tmp_path):
    me, group = "123456789", "-1001234567890"

    def script(seen):
        if "Hello" in seen.last_user:
            return "Hello."
        if "What did you" in seen.last_user:
            return f"I remember: {any('is out' in text for text in seen.user_texts)}"
        if "Gather" in seen.last_user:
            return "A release is out."
        if seen.results:
            return f"Briefing: {seen.results[0]}"
        return Reply(calls=[call("delegate", task="Gather the news", agent="researcher")])

    def posted(chat, text):
        return any(text in post.text and post.conversation == chat for post in telegram.posts)

    with FakeTelegram() as telegram:
        telegram.say("Hello", sender=me)
        telegram.say("/status", sender=me, chat=group)
        with following("scheduled-team", tmp_path, script, telegram) as printed:
            assert "Briefing: A release is out." in printed
            wait_for(lambda: posted(me, "Briefing:") and posted(group, "Done: Gather the news"))
            wait_for(lambda: posted(group, group))
            mention = [{"type": "mention", "offset": 0, "length": 12}]
            telegram.say("@coterie_bot What did you find?", sender=me, chat=group, entities=mention)
            telegram.say("What did you send?", sender=me)
            wait_for(lambda: posted(me, "I remember: True") and posted(group, "I remember: True"))
        assert sum("Briefing:" in text for text in telegram.texts) == 1
