import os
from functools import partial
from pathlib import Path

import pytest

from coterie.actions import agents, control, projects
from coterie.actions.board import NewCard, create_card
from coterie.actions.card_edits import CardEdit, edit_card
from coterie.actions.folders import project_folder
from coterie.actions.posting import Posting, start_thread
from coterie.actions.records import set_recording_mode
from coterie.context.config import Mode
from coterie.domain.errors import Conflict, Invalid
from coterie.tasks import reopening
from tests.fakes.provider import Gate, Reply, call
from tests.support.projects import who
from tests.support.team import eventually


async def test_unsafe_and_missing_folders_are_refused(room, tmp_path):
    user = Path(os.environ["HOME"])
    (user / ".ssh").mkdir()
    (user / ".config").mkdir(exist_ok=True)
    (tmp_path / "file").touch()
    (tmp_path / "link").symlink_to(user)
    (tmp_path / "repo/.git").mkdir(parents=True)
    refusals = {
        "shop": "not a full path",
        "": "not a full path",
        "/a\0b": "not a full path",
        tmp_path / "absent": "does not exist",
        tmp_path / "file": "is not a folder",
        "~": "home folder",
        user.parent: "home folder",
        tmp_path / "link": "home folder",
        "~/.ssh": "credentials",
        "~/.config": "credentials",
        tmp_path / "home": "its own files",
        tmp_path / "home/run": "its own files",
        tmp_path / "repo/.git": "git's",
    }
    async with room() as room:
        for path, why in refusals.items():
            with pytest.raises(Invalid, match=why):
                await projects.create_project(room.core, "Other", str(path))
            with pytest.raises(Invalid, match=why):
                await projects.update_project(room.core, "Shop", linked=[str(path)])
        for path in ("/", "/etc", "/usr"):
            with pytest.raises(Invalid, match="cannot use"):
                project_folder(room.core, path)


async def test_a_new_project_gets_a_vault_and_keeps_what_was_there(room, tmp_path):
    (folder := tmp_path / "other/context").mkdir(parents=True)
    (folder / "mine.md").write_text("mine")
    async with room() as room:
        with pytest.raises(Conflict, match="already a project 'Shop'"):
            await projects.create_project(room.core, " SHOP ", str(folder.parent))
        assert not (folder.parent / ".whyve").exists()
        await projects.create_project(room.core, "Other", str(folder.parent))
        await set_recording_mode(room.core, "other", Mode.AUTO)
        await projects.create_project(room.core, "Third", str(folder.parent))
        assert '"auto"' in (folder.parent / ".whyve/config.json").read_text()
        assert (folder / "mine.md").read_text() == "mine"


ARCHIVES = {
    "project": lambda room, on: projects.archive_project(room.core, room.project.id, on),
    "channel": lambda room, on: projects.archive_channel(room.core, room.channel.id, on),
    "agent": lambda room, on: agents.archive_agent(room.core, "builder", on),
}


@pytest.mark.parametrize("what", ARCHIVES)
async def test_archiving_stops_work_refuses_more_and_deletes_nothing(room, what):
    def script(seen):
        return "ok" if len(seen.messages) > 1 else Reply(calls=[call("ask", question="Which?")])

    async with room(script) as room:
        (task,) = (await room.post("@builder go")).tasks
        await room.team.until(task, "waiting")
        await ARCHIVES[what](room, True)
        assert (await room.team.task(task)).status == "cancelled"
        assert await room.team.inbox() == []
        before = await room.messages()
        assert [message.kind for message in before] == ["message", "question", "notice"]
        writes = [control.retry(room.core, task), control.steer(room.core, task, "more")]
        if what == "agent":
            writes.append(agents.update_agent(room.core, "builder", {"soul": "x"}))
        else:
            writes += [
                room.post("@builder more"),
                room.post("/new"),
                start_thread(room.core, room.channel.id, Posting("hi")),
                projects.rename_channel(room.core, room.channel.id, "other"),
                projects.create_channel(room.core, "Shop", "General"),
            ]
        if what == "project":
            writes += [
                projects.update_project(room.core, "Shop", max_runs=2),
                projects.create_channel(room.core, "Shop", "new"),
                set_recording_mode(room.core, "Shop", Mode.AUTO),
            ]
        for write in writes:
            with pytest.raises(Conflict, match="archived"):
                await write
        assert await room.messages() == before
        await ARCHIVES[what](room, False)
        await control.retry(room.core, task)
        assert (await room.team.settled(task)).status == "done"


async def test_the_engine_itself_runs_nothing_in_an_archived_project(room):
    async with room(lambda seen: Reply("ok", hold=Gate())) as room:
        (task_id,) = (await room.post("@builder go")).tasks
        await projects.archive_project(room.core, "Shop")
        task = await room.team.task(task_id)
        await room.core.engine.write(lambda tx: reopening.retry(tx, task))
        assert "archived" in (await room.team.task(task_id)).outcome.error


async def test_archiving_a_channel_leaves_the_others_at_work(room):
    async with room(lambda seen: Reply("ok", hold=Gate())) as room:
        (task,) = (await room.post("@builder go")).tasks
        other = await projects.create_channel(room.core, "Shop", "#other")
        await projects.archive_channel(room.core, other.id)
        assert (await room.team.task(task)).status == "running"


async def test_a_late_report_gives_an_archived_agent_no_turn(room):
    gate = Gate()

    def script(seen):
        if who(seen) == "reviewer":
            return Reply("Reviewed", hold=gate)
        later = call("delegate", agent="reviewer", task="Look", background=True)
        return "Started" if seen.results else Reply(calls=[later])

    async with room(script) as room:
        await room.ask("@builder go")
        await agents.archive_agent(room.core, "builder")
        gate.release()
        (error,) = await eventually(lambda: room.messages("error"))
        assert "'builder' is archived" in error.text
        assert [who(seen) for seen in room.team.fake.requests].count("builder") == 2


async def test_retried_and_queued_tasks_follow_a_change_of_folders(room, tmp_path):
    linked, moved, gate = tmp_path / "linked", tmp_path / "moved", Gate()
    for folder in (linked, moved):
        folder.mkdir()

    def script(seen):
        if seen.results:
            return "Done"
        paths = (str(linked / who(seen)), who(seen))
        return Reply(calls=[call("write_file", path=p, content="") for p in paths[::-1]], hold=gate)

    async with room(script, max_runs=1) as room:
        await projects.update_project(room.core, "Shop", linked=[str(linked)])
        stopped, queued = (await room.post("@builder @reviewer write")).tasks
        await gate.reached()
        await projects.update_project(room.core, "Shop", linked=[], path=str(moved))
        await control.stop(room.core, stopped)
        await control.retry(room.core, stopped)
        gate.release()
        for task in (stopped, queued):
            assert (await room.team.until(task, "waiting")).waiting_on == "person"
    assert not list(linked.iterdir())
    assert (moved / "builder").exists() and (moved / "reviewer").exists()


async def test_a_card_that_waited_for_another_follows_a_change_of_folders(room, tmp_path):
    (moved := tmp_path / "moved").mkdir()
    gate = Gate()

    def script(seen):
        if "Second" not in "".join(seen.user_texts) or seen.results:
            return Reply("Done", hold=gate)
        return Reply(calls=[call("write_file", path="second", content="")])

    async with room(script) as room:
        card = partial(NewCard, assignee="builder", project=room.project.id)
        first = await create_card(room.core, card(title="First"))
        second = await create_card(room.core, card(title="Second", after=[first.id]))
        await gate.reached()
        await projects.update_project(room.core, "Shop", path=str(moved))
        gate.release()
        await room.team.settled(second.id)
    assert (moved / "second").exists() and not (room.team.workspace / "second").exists()


async def test_a_running_cards_new_check_outlasts_a_change_of_folders(room, tmp_path):
    (moved := tmp_path / "moved").mkdir()
    gate = Gate()
    async with room(lambda seen: Reply("Done", hold=gate)) as room:
        new = NewCard(title="Build", assignee="builder", project=room.project.id)
        card = await create_card(room.core, new)
        await gate.reached()
        await projects.update_project(room.core, "Shop", path=str(moved))
        await edit_card(room.core, card.id, CardEdit(check="make test"))
        spec = (await room.team.task(card.id)).spec
        assert (spec.check, spec.grant.workspace) == ("make test", str(moved))
