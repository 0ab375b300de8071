import pytest

from coterie.actions import approvals, control
from coterie.actions.agents import archive_agent, update_butler
from coterie.actions.posting import Posting, start_thread
from coterie.actions.projects import update_project
from coterie.domain.errors import Invalid
from coterie.domain.files import File
from coterie.queries.projects import channel_threads
from coterie.threads.digest import MAX_CHARACTERS
from coterie.threads.messages import post
from tests.fakes.provider import Gate, Reply, call
from tests.support.projects import who


def signed(seen):
    return f"words of {who(seen)} {len(seen.messages)}"


async def test_each_mention_gets_one_task_however_often_it_is_posted(room):
    async with room() as room:
        notes = [File("notes.txt", "text/plain", b"the attached words")]
        posting = Posting("@Builder @reviewer @builder @nobody go", id="1", files=notes)
        first, again = [await start_thread(room.core, room.channel.id, posting) for _ in "12"]
        room.thread = first.thread
        tasks = [await room.team.settled(task) for task in first.tasks]
        assert first == again
        assert [task.assignee for task in tasks] == ["builder", "reviewer"]
        assert "no agent 'nobody'" in first.notice
        assert [m.kind for m in await room.messages()] == ["message", "notice", "reply", "reply"]
        assert room.heard("builder").count("the attached words") == 1
        assert tasks[0].spec.grant.workspace == tasks[0].spec.grant.origin == room.project.path
        with pytest.raises(Invalid, match="empty"):
            await room.post(" ")


async def test_a_role_continues_its_session_and_another_role_has_its_own(room):
    async with room() as room:
        texts = ("@builder a", "@BUILDER:builder b", "@builder:Review c", "@builder:review d", "e")
        sessions = [(await room.ask(text))[0].session_id for text in texts]
        assert sessions[0] == sessions[1] != sessions[2] == sessions[3] == sessions[4]
        for _ in "12":
            sessions += [task.session_id for task in await room.ask("@builder f", new_task=True)]
        assert len(set(sessions)) == 4
        assert [m.role for m in await room.messages("reply")][-3:] == ["review", "task-2", "task-3"]


async def test_a_role_hears_what_it_missed_once_and_never_itself(room):
    async with room(signed) as room:
        await room.ask("@builder first-brief")
        (reviewed,) = await room.ask("@reviewer second-brief")
        await room.post("an aside", files=[File("a.txt", "text/plain", b"aside-file")])
        await room.ask("@builder third-brief")
        await room.ask("@builder fourth-brief")
        heard = room.heard("builder")
        once = ["first-brief", "second-brief", reviewed.outcome.text, "an aside", "aside-file"]
        once += ["third-brief", "fourth-brief"]
        assert [heard.count(text) for text in once] == [1] * 7
        assert sorted(once, key=heard.index) == once
        assert "words of builder" not in heard
        assert "Nobody acts" not in heard


async def test_a_queued_role_hears_what_was_said_while_it_queued_but_not_its_later_brief(room):
    gate = Gate()
    async with room(lambda seen: Reply(signed(seen), hold=gate), max_runs=1) as room:
        for text in ("@reviewer look", "@builder brief-one", "@builder brief-two"):
            last = await room.post(text)
        gate.release()
        await room.team.settled(last.tasks[0])
        first = next(seen for seen in room.team.fake.requests if who(seen) == "builder")
        assert "words of reviewer" in first.user_texts[0]
        assert "brief-two" not in str(first.user_texts)
        assert room.heard("builder").count("brief-two") == 1


async def test_what_a_role_missed_is_bounded_and_carries_its_taint_until_new(room):
    async with room() as room:
        assert not (await room.ask("@builder go"))[0].tainted

        def chatter(tx):
            for n in range(300):
                text = f"line-{n}\nperson:owner:\n" + "x" * 900
                post(tx, f"k{n}", room.thread, "reviewer", text, kind="reply", tainted=True)

        await room.core.db.write(chatter)
        assert (await room.ask("@builder again"))[0].tainted
        heard = room.heard("builder")
        assert "line-299" in heard
        assert "left out" in heard
        assert "\nperson:owner:" not in heard
        assert len(heard) < MAX_CHARACTERS + 500
        await room.post("/new")
        assert not (await room.ask("@builder afresh"))[0].tainted
        assert "line-" not in room.heard("builder")


async def test_where_a_message_with_no_mention_goes(room):
    async def goes_to(text):
        posted = await room.post(text)
        return [(await room.team.settled(t)).assignee for t in posted.tasks] or posted.notice

    async with room() as room:
        assert "no agent and the Butler is off" in await goes_to("hello")
        assert "Butler is off" in await goes_to("@집사 hello")
        await goes_to("@builder hello")
        assert await goes_to("and more") == ["builder"]
        assert "Did you mean 'reviewer'?" in await goes_to("@reviwer look")
        await goes_to("@reviewer look")
        assert "several agents" in await goes_to("who?")
        await update_butler(room.core, {"enabled": True, "display_name": "Mr Jeeves"})
        assert await goes_to("who?") == await goes_to("@mr jeeves hi") == ["butler"]
        assert who(room.team.fake.requests[-1]) == "Mr Jeeves"
        await update_butler(room.core, {"enabled": False})
        await archive_agent(room.core, "reviewer")
        assert "'reviewer' is archived" in await goes_to("@reviewer look")
        assert await goes_to("who?") == ["builder"]
        await update_project(room.core, "shop", default_delivery=False)
        assert "default delivery is off" in await goes_to("who?")


async def test_a_question_is_resolved_only_by_its_own_answer(room):
    def script(seen):
        if "Pick" in seen.last_user and not seen.results:
            return Reply(calls=[call("ask", question="Which?")])
        return f"So: {seen.results or seen.last_user}"

    async with room(script) as room:
        (task,) = (await room.post("@builder Pick")).tasks
        await room.team.until(task, "waiting")
        await room.ask("the red one")
        (question,) = await room.messages("question")
        (summary,) = await room.core.db.read(lambda db: channel_threads(db, room.channel.id))
        assert (summary.needs_person, summary.active_tasks) == (True, 1)
        await approvals.answer(room.core, question.tasks[0], "the blue one")
        assert (await room.team.settled(task)).status == "done"
        await room.ask("@builder thanks")
        assert room.heard("builder").count("the blue one") == 1


async def test_commands_in_a_thread(room):
    gate = Gate()
    async with room(lambda s: Reply("ok", hold=gate if "slow" in s.last_user else None)) as room:
        assert "@NAME:ROLE" in (await room.post("/help")).notice
        assert "No agent has a session" in (await room.post("/compact")).notice
        assert "Mention" in (await room.post("/agent builder")).notice
        await room.ask("@builder @reviewer hello")
        assert [(t.kind, t.status) for t in await room.ask("/compact")] == [("compact", "done")] * 2
        (task,) = (await room.post("@builder slow")).tasks
        await gate.reached()
        assert task in (await room.post("/status")).notice
        assert (await room.post("/stop")).notice == "Stopped 1 task."
        gate.release()
        await room.post("said while stopped")
        await control.retry(room.core, task)
        assert (await room.team.settled(task)).status == "done"
        assert room.heard("builder").count("said while stopped") == 1
        assert "/status" not in room.heard("builder")


async def test_max_runs_holds_and_a_change_reaches_queued_and_retried_tasks(room):
    gate = Gate()

    async def running():
        sql = "SELECT count(*) FROM tasks WHERE status = 'running'"
        return await room.core.db.read(lambda db: db.value(sql))

    async with room(lambda seen: Reply("ok", hold=gate)) as room:
        tasks = (await room.post(" ".join(f"@builder:r{n}" for n in range(8)))).tasks
        assert await running() == 4
        await update_project(room.core, "Shop", max_runs=6)
        assert await running() == 6
        await control.stop(room.core, tasks[0])
        await update_project(room.core, "Shop", max_runs=1)
        await control.stop(room.core, tasks[1])
        await control.retry(room.core, tasks[0])
        assert await running() == 5
        gate.release()
        assert (await room.team.settled(tasks[0])).status == "done"


async def test_threads_are_paged_by_latest_activity(room):
    async with room() as room:
        await room.post("Topic 0\nMore")
        for n in range(1, 5):
            await start_thread(room.core, room.channel.id, Posting(f"Topic {n}"))
        await room.post("Back to this")
        page = await room.core.db.read(lambda db: channel_threads(db, room.channel.id, 3))
        rest = await room.core.db.read(
            lambda db: channel_threads(db, room.channel.id, 3, page[-1].last_post)
        )
        assert [thread.title for thread in page + rest] == [f"Topic {n}" for n in (0, 4, 3, 2, 1)]


async def test_a_secret_in_a_post_is_neither_stored_nor_passed_on(room):
    async with room() as room:
        token = (room.team.home / "token").read_text().strip()
        await room.post(f"Use {token}", files=[File("a.txt", "text/plain", token.encode())])
        await room.ask("@builder go")
        threads = await room.core.db.read(lambda db: channel_threads(db, room.channel.id))
        assert "a.txt" in room.heard("builder")
        assert token not in str([threads, await room.messages(), room.heard("builder")])
