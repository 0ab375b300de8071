"""The official client against a real `coterie acp`, with and without a server."""

import asyncio
import base64
import contextlib
import sys

import acp
import pytest
from acp import schema

from tests.fakes.provider import FakeProvider, Gate, HttpError, Reply, call
from tests.support.scripts import obeying, order
from tests.support.server import serving
from tests.support.team import eventually, write_home

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


class Editor:
    def __init__(self, folder):
        self.folder, self.updates, self.permissions, self.forms = str(folder), [], [], []
        self.choices = asyncio.Queue()

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, tool_call, options, **_):
        self.permissions.append((tool_call, [option.option_id for option in options]))
        chosen = schema.AllowedOutcome(option_id=await self.choices.get())
        return schema.RequestPermissionResponse(outcome=chosen)

    async def create_elicitation(self, message, mode, **_):
        self.forms.append((message, mode.requested_schema.properties["option"].enum))
        return schema.AcceptElicitationResponse(content={"option": "blue"})

    def of(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    @property
    def text(self):
        return "".join(update.content.text for update in self.of("agent_message_chunk"))

    @property
    def calls(self):
        """Each title, with the statuses that it went through."""
        rows = {start.tool_call_id: (start.title, []) for start in self.of("tool_call")}
        for update in self.of("tool_call_update"):
            rows[update.tool_call_id][1].append(update.status)
        return dict(rows.values())

    def shows(self, text):
        return any(text in update.model_dump_json() for update in self.updates)

    async def new(self):
        self.session = (await self.agent.new_session(cwd=self.folder, mcp_servers=[])).session_id

    async def load(self, session):
        self.session = session
        await self.agent.load_session(cwd=self.folder, session_id=session, mcp_servers=[])

    async def prompt(self, text, *blocks):
        self.updates.clear()
        prompt = [schema.TextContentBlock(text=text), *blocks]
        return (await self.agent.prompt(session_id=self.session, prompt=prompt)).stop_reason


class Place:
    def __init__(self, folder, environ, fake, server=None):
        self.folder, self.environ, self.fake, self.server = folder, environ, fake, server

    @contextlib.asynccontextmanager
    async def editor(self, *arguments, load=None, **capabilities):
        editor, argv = Editor(self.folder), (sys.executable, "-m", "coterie", "acp", *arguments)
        log = self.folder.parent / "acp.log"
        with log.open("w") as stderr:
            async with acp.spawn_agent_process(
                editor,
                *argv,
                env=self.environ,
                use_unstable_protocol=True,
                transport_kwargs={"stderr": stderr},
            ) as (editor.agent, editor.process):
                offered = schema.ClientCapabilities(**capabilities)
                await editor.agent.initialize(protocol_version=1, client_capabilities=offered)
                await (editor.load(load) if load else editor.new())
                yield editor
        assert "Traceback" not in log.read_text(), log.read_text()


MODELS = {"m": {"images": True}}
AGENTS = {"lead": {"workspace": None}, "careful": {"workspace": None, "permission": "ask"}}


@pytest.fixture(params=["in process", "through a server"])
def place(request, tmp_path):
    (folder := tmp_path / "my project").mkdir()
    if request.param == "in process":
        with FakeProvider(obeying) as fake:
            yield Place(folder, write_home(tmp_path, fake, AGENTS, models=MODELS), fake)
    else:
        with serving(tmp_path, obeying, agents=AGENTS, models=MODELS) as server:
            yield Place(folder, server.environ, server.fake, server)


async def test_a_session_from_prompt_to_reload(place):
    (place.folder / "a.txt").write_text("apples")
    async with place.editor() as editor:
        commands = await eventually(lambda: editor.of("available_commands_update"))
        assert {"new", "agent"} < {command.name for command in commands[0].available_commands}

        edit = order("edit_file", path="a.txt", old="apples", new="pears")
        orders = order("read_file", path="gone") + order("read_file", path="a.txt") + edit
        assert await editor.prompt(orders) == "end_turn"
        assert (place.folder / "a.txt").read_text() == "pears"
        calls = editor.calls
        assert calls == {
            "read_file gone": ["failed"],
            "read_file a.txt": ["completed"],
            "edit_file a.txt": ["in_progress", "completed"],
        }
        diff = editor.of("tool_call")[-1].content[0]
        assert (diff.path, diff.new_text) == (str(place.folder / "a.txt"), "pears")

        await editor.prompt("/agents")
        assert "lead (answers here)" in editor.text

        notes = schema.TextResourceContents(uri=(place.folder / "n.md").as_uri(), text="unsaved")
        await editor.prompt(
            "Compare",
            schema.EmbeddedResourceContentBlock(resource=notes),
            schema.ResourceContentBlock(name="a", uri=(place.folder / "a.txt").as_uri()),
            schema.ImageContentBlock(data=base64.b64encode(PNG).decode(), mime_type="image/png"),
        )
        seen = place.fake.requests[-1]
        assert f"Compare {place.folder}/n.md {place.folder}/a.txt" in seen.last_user
        assert "unsaved" in seen.last_user
        assert seen.messages[-1].files == [("image/png", PNG)]

        place.fake.script = lambda seen: HttpError(400, "No such model")
        with pytest.raises(acp.RequestError, match="No such model"):
            await editor.prompt("Fail")
        with pytest.raises(acp.RequestError, match="base64"):
            await editor.prompt("x", schema.ImageContentBlock(data="?", mime_type="image/png"))
        with pytest.raises(acp.RequestError, match="full path"):
            await editor.agent.new_session(cwd="relative", mcp_servers=[])

    place.fake.script = obeying
    async with place.editor(load=editor.session) as again:
        said = [update.content.text.split()[0] for update in again.of("user_message_chunk")]
        assert said == ["DO", "/agents", "Compare", "Fail"]
        assert again.calls == calls
        assert "Heard: Compare" in again.text
        assert "No such model" in again.text
        await again.prompt("And now?")
        assert orders.strip() in place.fake.requests[-1].user_texts[0]
        with pytest.raises(acp.RequestError, match="no session"):
            await again.load("unknown")


async def test_streaming_sub_agents_and_cancel(place):
    child, start, end = Gate(), Gate(), Gate()

    def script(seen):
        if "Survey" in seen.last_user:
            looks = Reply(calls=[call("glob", pattern="*.needle")], hold=child)
            return Reply("Nothing.", hold=start) if seen.results else looks
        if seen.results:
            return Reply("It found nothing.", hold_end=end)
        return Reply(calls=[call("delegate", task="Survey it", agent="explore")])

    place.fake.script = script
    async with place.editor() as editor:
        turn = asyncio.create_task(editor.prompt("Look"))
        await eventually(lambda: editor.shows("explore: running"))
        child.release()
        await eventually(lambda: editor.shows("*.needle"))
        start.release()
        await eventually(lambda: editor.text == "It found nothing.")
        assert not turn.done()
        end.release()
        assert await turn == "end_turn"
        assert editor.text == "It found nothing."
        assert [(title, statuses[-1]) for title, statuses in editor.calls.items()] == [
            ("delegate explore: Survey it", "completed")
        ]

        place.fake.script = obeying
        turn = asyncio.create_task(editor.prompt(order("shell", command="sleep 600")))
        await eventually(lambda: editor.calls.get("shell sleep 600") == ["in_progress"])
        await editor.agent.cancel(session_id=editor.session)
        assert await turn == "cancelled"
        assert editor.calls["shell sleep 600"][-1] == "failed"
        assert await editor.prompt("Still there?") == "end_turn"


async def test_permissions_and_questions(place):
    write, log = order("shell", command="echo x >> log"), place.folder / "log"
    async with place.editor("-a", "careful") as editor:
        asked = lines = 0
        for choices, writes in [
            (["decline", "made-up"], 0),
            (["once", "once"], 2),
            (["request"], 2),
            (["always"], 2),
            ([], 2),
        ]:
            for choice in choices:
                editor.choices.put_nowait(choice)
            assert await editor.prompt(write * 2) == "end_turn"
            asked, lines = asked + len(choices), lines + writes
            assert len(editor.permissions) == asked
            assert (log.read_text() if log.exists() else "") == "x\n" * lines
        about, options = editor.permissions[0]
        assert options == ["once", "request", "always", "decline"]
        assert "echo x >> log" in about.content[0].content.text

        question = order("ask", question="Which colour?", options=["red", "blue"])
        assert await editor.prompt(question) == "end_turn"
        assert "Which colour?\n\n1. red\n2. blue" in editor.text
        assert await editor.prompt("1") == "end_turn"
        assert place.fake.requests[-1].results == ["red"]

    forms = schema.ElicitationCapabilities(form=schema.ElicitationFormCapabilities())
    async with place.editor(elicitation=forms) as editor:
        await editor.prompt(question)
        assert editor.forms == [("Which colour?", ["red", "blue"])]
        assert place.fake.requests[-1].results == ["blue"]


async def test_kill_and_reload_repeats_nothing(place):
    orders = order("shell", command="echo 1 >> log") + order("shell", command="echo 2 >> log")
    async with place.editor("-a", "careful") as editor:
        editor.choices.put_nowait("once")
        turn = asyncio.create_task(editor.prompt(orders))
        await eventually(lambda: len(editor.permissions) == 2)
        editor.process.kill()
        with pytest.raises(ConnectionError):
            await turn

    gate = Gate()
    place.fake.script = lambda seen: Reply("Both ran.", hold=gate)
    async with place.editor("-a", "careful", load=editor.session) as editor:
        assert editor.calls["shell echo 1 >> log"][-1] == "completed"
        about, _ = (await eventually(lambda: editor.permissions))[0]
        assert about.tool_call_id == editor.of("tool_call")[1].tool_call_id
        editor.choices.put_nowait("once")
        await gate.reached()
        if place.server:
            await asyncio.to_thread(lambda: (place.server.kill(), place.server.start()))
        gate.release()
        await eventually(lambda: editor.text.endswith("Both ran."))
        assert editor.calls["shell echo 2 >> log"][-1] == "completed"
    assert (place.folder / "log").read_text() == "1\n2\n"


async def test_background_work_across_a_reload(place):
    quick, slow = Gate(), Gate()

    def script(seen):
        if "[Report from" in seen.last_user:
            return f"Heard {'slow' if 'Slow' in seen.last_user else 'quick'}."
        if "delegate" not in seen.tools:
            return Reply("Done.", hold=slow if "Slow" in seen.last_user else quick)
        jobs = [call("delegate", task=task, background=True) for task in ("Quick", "Slow")]
        return "Started." if seen.results else Reply(calls=jobs)

    place.fake.script = script
    async with place.editor() as editor:
        turn = asyncio.create_task(editor.prompt("Go"))
        await eventually(lambda: "Started." in editor.text)
        quick.release()
        await eventually(lambda: "Heard quick." in editor.text)
        assert not turn.done()
    await asyncio.gather(turn, return_exceptions=True)

    async with place.editor(load=editor.session) as editor:
        await eventually(lambda: editor.calls.get("lead: Slow"))
        slow.release()
        await eventually(lambda: "Heard slow." in editor.text)
        assert [editor.text.count(said) for said in ("Started.", "Heard quick.")] == [1, 1]
        assert editor.calls["lead: Slow"][-1] == "completed"

        place.fake.script = lambda seen: "[SILENT]"
        await editor.prompt("Say nothing")
        assert editor.text == ""
        place.fake.script = lambda seen: "A summary."
        await editor.prompt("/compact")
        assert editor.text
