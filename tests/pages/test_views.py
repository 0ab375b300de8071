"""What needs no browser."""

import re
import subprocess
import sys

import lxml.html
from hypothesis import given
from hypothesis import strategies as st

from coterie.actions.posting import Posting, start_thread
from coterie.actions.projects import create_channel, create_project
from coterie.actions.reading import index_messages, mark_read
from coterie.domain.tasks import OWNER, Request
from coterie.queries.conversations import read_until, recent_conversations
from coterie.queries.figures import compact
from coterie.queries.search import search_messages, unindexed
from coterie.queries.sidebar import COUNTED, sidebar
from coterie.tasks.opening import open_task
from coterie.threads.messages import post
from coterie.threads.threads import ensure_thread, thread_id_for
from coterie.web.pages.markup import Markdown, snippet, visible
from tests.support.server import in_process
from tests.support.team import running

PIECES = (
    *("<script>", "</pre>", "<img src=x onerror=y>", '"', "'", "&lt;", "&#106;", "\n", "\n\n", " "),
    *("```", "```html\n", "`", "[a](", "![a](", ")", "javascript:x", "data:text/html,x", "//x"),
    *("https://example.org/", "<https://example.org>", "@lead", "|a|\n|-:|\n", "# ", "> ", "\0"),
)
render = Markdown()


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_no_text_becomes_markup(text):
    for html in (render(text, frozenset({"lead"})), snippet(text, "img script")):
        for element in lxml.html.fragment_fromstring(html, create_parent="p").iter():
            assert element.tag not in ("script", "img", "style", "iframe", "form")
            assert set(element.attrib) <= {
                "class",
                "tabindex",
                "href",
                "rel",
                "target",
                "start",
                "dir",
            }
            assert re.match("https?://", element.get("href", "http://"))


def test_markdown_as_models_write_it():
    html = render(
        "See https://example.org/a_b, main.py and @lead:qa.\n\n|n|\n|-:|\n|1|", frozenset({"lead"})
    )
    assert re.findall('href="(.*?)"', html) == ["https://example.org/a_b"]
    assert '<span class="mention" dir="auto">@lead:qa</span>' in html
    assert '<td class="right" dir="auto">1</td>' in html


def test_an_approval_hides_no_character():
    assert visible("rm \u202egnp.x\r\n한\tok") == "rm \\u202egnp.x\\r\n한\tok"


def test_amounts_round_into_the_next_unit():
    assert list(map(compact, (0, 999, 12_340, 999_999, 2e7))) == ["0", "999", "12.3k", "1M", "20M"]


def say_all(pairs):
    def change(tx):
        for number, (address, text) in enumerate(pairs):
            post(tx, f"{number}/{text}", ensure_thread(tx, address).id, "lead", text)

    return change


async def test_nothing_is_indexed_until_a_search_and_then_all_is(tmp_path):
    async with running(tmp_path) as team:
        db = team.core.db
        await team.ask("Hello")
        await db.write(say_all(("web:a", f"word{n} " + "long " * n) for n in range(300)))
        assert await db.read(unindexed) == 302
        for _ in range(2):
            await index_messages(team.core)
        assert await db.read(unindexed) == 0
        for word in ("word0", "word150", "word299"):
            (hit,) = await db.read(lambda db, word=word: search_messages(db, word, 5))
            assert hit.post.text.startswith(f"{word} ")


async def test_conversations_are_listed_once_each_and_marks_only_advance(tmp_path):
    async with running(tmp_path) as team:
        db = team.core.db
        await db.write(say_all((f"web:{name}", "x") for name in "abcabdea"))
        first, following = await db.read(lambda db: recent_conversations(db, 3))
        second, _ = await db.read(lambda db: recent_conversations(db, 3, following))
        assert "".join(place.title for place, _ in first + second) == "aedbc"
        for seq in (8, 4):
            await mark_read(team.core, thread_id_for("web:a"), seq)
        assert await db.read(lambda db: read_until(db, thread_id_for("web:a"))) == 8


async def test_a_flood_of_requests_elsewhere_hides_no_mark(tmp_path, either_store):
    async with running(tmp_path) as team:
        project = await create_project(team.core, "Shop", str(team.workspace))
        channel = await create_channel(team.core, project.id, "bugs")
        thread = (await start_thread(team.core, channel.id, Posting("@lead Hi"))).thread

        def ask(tx):
            chat, flooded = (ensure_thread(tx, address).id for address in ("web:@lead", "web:x"))
            for number, where in enumerate([thread, chat, chat, *[flooded] * COUNTED]):
                question = Request(to=OWNER, brief="Now?", kind="question", thread=where)
                open_task(tx, str(number), question, "lead")
            return chat

        chat = await team.core.engine.write(ask)
        side = await team.core.db.read(lambda db: sidebar(db, [chat], None))
        assert (side.needs[channel.id], side.needs[chat], side.waiting) == (1, 2, COUNTED)


async def test_huge_messages_and_other_surfaces(tmp_path):
    async with in_process(tmp_path) as team:
        text = "word " * 200_000
        await team.core.db.write(say_all([("terminal:x", text)]))
        thread = thread_id_for("terminal:x")
        page = (await team.http.get(f"/threads/{thread}")).text
        assert len(page) < 100_000 and 'class="composer"' not in page
        assert (await team.http.get(re.search(r'"(/ui/messages/\w+)"', page)[1])).text == text
        assert (
            await team.http.post(f"/ui/threads/{thread}", data={"text": "x"})
        ).status_code == 409


def test_the_routes_load_no_renderer():
    heavy = "{'jinja2', 'markdown_it', 'pygments', 'nh3'}"
    program = f"import sys, coterie.app.routers; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
