"""`chat` and `run` on a real terminal."""

import re

from hypothesis import example, given
from hypothesis import strategies as st

from coterie.cli.terminal.markdown import Renderer
from tests.fakes.provider import Gate, Reply, call, in_order
from tests.support.commands import Shell, shell
from tests.support.server import serving, wait_for

ASKING = {"agents": {"lead": {"permission": "ask"}, "other": {}}}


def errands(seen):
    word, _, rest = seen.last_user.partition("\n")[0].partition(" ")
    if word == "write" and not seen.results:
        return Reply(calls=[call("write_file", path=rest, content="new \x1b[2Jtext\n")])
    if word == "choose" and not seen.results:
        return Reply(calls=[call("ask", question="Which colour?", options=["red", "blue"])])
    return f"Heard: {''.join(seen.results) or word}"


def test_run_asks_on_a_terminal(either_way):
    coterie = either_way(errands, **ASKING)
    with coterie.on_terminal("run", "write a.txt") as terminal:
        terminal.shows("Allow?")
        assert r"+new \x1b[2Jtext" in terminal.text
        terminal.enter("yes but later")
        terminal.enter("n: use b.txt")
        terminal.shows("exit=0")
        assert re.search("Heard: .*use b.txt", terminal.text, re.DOTALL)
    assert not (coterie.folder / "a.txt").exists()

    with coterie.on_terminal("run", "write a.txt") as terminal:
        terminal.shows("Allow?")
        (item,) = coterie.json("inbox")
        coterie("tasks", "answer", item["id"], "approve", "--scope", "always")
        terminal.shows("exit=0")
    assert (coterie.folder / "a.txt").exists()
    (rule,) = coterie.json("rules")
    coterie("rules", "remove", rule["id"])
    assert coterie.json("rules") == []


def test_chat_takes_approvals_questions_and_commands(either_way):
    coterie = either_way(errands, **ASKING)
    with coterie.on_terminal("chat") as terminal:
        terminal.shows("lead>")
        terminal.enter("choose")
        terminal.shows("2. blue")
        terminal.enter("2")
        terminal.shows("Heard: blue")

        terminal.enter("write a.txt")
        terminal.shows("Allow?")
        terminal.enter("yes, in a moment")
        terminal.shows("Heard: Still pending")
        assert not (coterie.folder / "a.txt").exists()
        terminal.enter("y")
        wait_for((coterie.folder / "a.txt").exists)

        terminal.tmux("send-keys", "-l", "/agent o")
        terminal.shows("/agent other")
        terminal.press("Tab")
        terminal.press("Enter")
        terminal.shows("other>")
        terminal.press("C-d")
        terminal.shows("exit=0")


def test_chat_streams_shows_subagents_and_rejoins_its_session(either_way):
    streaming, digging = Gate(), Gate()

    def script(seen):
        if "delegate" not in seen.tools:
            return Reply("gold", hold=digging)
        if "gold" in seen.last_user:
            return "They found **gold**."
        if seen.results:
            return Reply(
                "# Begun\n\nFirst block.\n\nList<String> [red]kept[/red]", hold_end=streaming
            )
        return Reply(calls=[call("delegate", task="Dig here", agent="explore", background=True)])

    coterie = either_way(script)
    with coterie.on_terminal("chat", "-s", "mine") as terminal:
        terminal.shows("lead>")
        terminal.enter("go")
        terminal.shows("List<String> [red]kept[/red]")
        terminal.shows("● explore 1: Dig here")
        streaming.release()
        wait_for(lambda: "● lead" not in terminal.text and "kept" in terminal.text)
        assert terminal.text.count("First block.") == 1
        terminal.press("C-d")
        terminal.shows("To carry on: coterie chat --session mine")

    with coterie.on_terminal("chat", "-s", "mine") as terminal:
        terminal.shows("● explore 1: Dig here")
        digging.release()
        terminal.shows("They found gold.")


def test_ctrl_c_in_a_chat_stops_the_work(tmp_path):
    gate = Gate()
    with shell(tmp_path, lambda seen: Reply("late", hold=gate)) as coterie:
        with coterie.on_terminal("chat") as terminal:
            terminal.shows("lead>")
            terminal.enter("go")
            gate.wait()
            terminal.press("C-c")
            terminal.shows("Stopped 1 task.")
        assert [task["status"] for task in coterie.json("tasks")] == ["cancelled"]
        gate.release()


PIECES = ["\x1b", "\x9b", "\x07", "\r", "\n", "\n\n", "&#13;", "&#x202e;", "%1b", "<http://a/", ">"]
PIECES += ["[a](", ")", "![", "```", "`", "|", "-", "# ", "> ", "]8;;", "[2J", "text", "    "]
markdown = st.lists(st.sampled_from(PIECES), max_size=20).map("".join)


@given(markdown)
@example("<http://a/%1b[2J> &#x202e; [x](http://a/)")
def test_rendered_markdown_holds_no_control_codes_but_colours(text):
    rendered = re.sub(r"\x1b\[[\d;]*m", "", Renderer().render(text))
    assert rendered.replace("\n", "").isprintable()


@given(markdown)
def test_the_finished_part_is_a_prefix_that_ends_a_line(text):
    finished = Renderer().finished_part(text)
    assert text.startswith(finished) and finished[-1:] in ("", "\n")


def test_an_open_code_block_is_not_finished():
    assert Renderer().finished_part("One.\n\n```\na\n\nb\n") == "One.\n\n"


def test_chat_drops_the_half_reply_of_a_server_that_died(tmp_path):
    gate, again = Gate(), Gate()
    script = in_order(Reply("Half a thought", hold_end=gate), Reply("Anew", hold_end=again))
    with (
        serving(tmp_path, script) as server,
        Shell(server.workspace, server.environ).on_terminal("chat") as terminal,
    ):
        terminal.shows("lead>")
        terminal.enter("go")
        terminal.shows("Half a thought")
        server.kill()
        gate.release()
        server.start()
        wait_for(lambda: "Half a thought" not in terminal.text and "● lead" in terminal.text)
        again.release()
        terminal.shows("Anew")


def test_chat_takes_attachments_and_shows_its_history_when_rejoined(either_way):
    coterie = either_way(lambda seen: f"Read {seen.last_user.count('melon')} of them")
    (coterie.folder / "my notes.txt").write_text("melon")
    with coterie.on_terminal("chat", "--session", "fruit") as terminal:
        terminal.shows("lead>")
        for line, shown in (
            ("/attach nothing.txt", "Cannot attach nothing.txt"),
            ("/attach 'my notes.txt'", "takes my notes.txt"),
            ("/status", "Nothing is running"),
            ("First", "Read 1 of them"),
            ("Second", "Read 0 of them"),
        ):
            terminal.enter(line)
            terminal.shows(shown)
        terminal.press("C-d")
        terminal.shows("exit=0")
    with coterie.on_terminal("chat", "--session", "fruit") as terminal:
        terminal.shows("lead>")
        assert re.search(
            r"> First \[my notes.txt\]\s+Read 1.*> Second\s+Read 0", terminal.text, re.S
        )
