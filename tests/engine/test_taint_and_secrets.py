"""Outside text stays marked wherever it goes, and secrets go nowhere."""

import pytest

from coterie.actions.approvals import answer, decide
from coterie.actions.control import steer
from coterie.config.edit import Secret, edit
from coterie.domain.entries import Assistant, User
from coterie.domain.files import File
from coterie.domain.tasks import OWNER, Grant, Request, Spec
from coterie.tasks.opening import open_task
from tests.engine.scripts import (
    answer_to,
    crash,
    delegate,
    need_sandbox,
    one_item,
    play,
    shell,
    write,
)
from tests.fakes.provider import HttpError, Reply, call
from tests.support.sites import serving

FULL = {"lead": {"permission": "full"}}
SECRET = "Zq81-not-a-real-key-5Xw9"


@pytest.fixture
async def site():
    async with serving({"/next": "<p>More</p>", "/other": "<p>Other</p>"}) as site:
        site.pages["/"] = f"<p>See {site.url('/next')}</p>"
        yield site


@pytest.fixture
def browsing(start, site):
    async def browsing(**scenes):
        fetch = call("web_fetch", url=site.url())
        script = play({"Fetch": [fetch], "Write": [write("../out")], **scenes})
        return await start(script, agents=FULL, network={"allow_private": [site.address]})

    return browsing


async def needs_a_person(team, text="Write"):
    return "has read outside content" in await answer_to(team, text, can_answer=False)


async def test_taint_outlasts_a_crash_and_a_summary_until_new(browsing):
    team = await browsing()
    assert not await needs_a_person(team)
    assert (await team.ask("Fetch")).tainted
    await crash(team)
    assert await needs_a_person(team)
    await answer_to(team, "/compact")
    await team.restart()
    assert await needs_a_person(team)
    await team.say("/new")
    assert not await needs_a_person(team)


@pytest.mark.parametrize("background", [False, True])
async def test_taint_comes_up_with_a_result(browsing, background):
    team = await browsing(Go=[delegate("Fetch", background=background)])
    await team.ask("Go")
    await team.idle()
    assert await needs_a_person(team)


async def test_taint_comes_up_with_a_failed_childs_partial_output(browsing, site):
    steps = [Reply("so far", [call("web_fetch", url=site.url())]), HttpError(400)]
    team = await browsing(Go=[delegate("Fail")], Fail=steps)
    assert (await team.ask("Go")).tainted


async def test_taint_goes_down_with_a_brief(browsing):
    team = await browsing(Go=[delegate("Write")])
    await team.ask("Fetch")
    assert await needs_a_person(team, "Go")


async def test_a_tainted_task_fetches_only_urls_that_it_was_given(browsing, site):
    def fetch(path):
        return call("web_fetch", url=site.url(path))

    team = await browsing(
        Follow=[fetch("/next")],
        Invent=[fetch("/next?data=private")],
        Ask=[call("ask", question="Where?"), fetch("/other")],
    )
    await team.ask("Fetch")
    assert "More" in await answer_to(team, "Follow", can_answer=False)
    assert await needs_a_person(team, "Invent")
    task_id = await team.say("Ask")
    await answer(team.core, (await one_item(team)).id, f"Try {site.url('/other')}.")
    assert "Other" in (await team.settled(task_id)).outcome.text
    assert site.seen == ["/", "/next", "/other"]


async def test_a_saved_command_rule_does_not_answer_for_a_tainted_task(start):
    team = await start(play({"Go": [shell("echo ran", unsandboxed=True)]}))
    task_id = await team.say("Go")
    await decide(team.core, (await one_item(team)).id, True, "always")
    await team.settled(task_id)
    assert await answer_to(team, "Go") == "ran"
    await team.say("Go", tainted=True)
    assert not (await one_item(team)).savable


@pytest.mark.parametrize("tainted", [False, True])
async def test_a_tainted_tasks_check_runs_in_the_ordinary_sandbox(start, tainted):
    need_sandbox()
    team = await start(agents=FULL)
    outside = team.workspace.parent / "out"
    grant = Grant(workspace=str(team.workspace))
    spec = Spec(agent="lead", grant=grant, check=f"touch {outside}")
    request = Request(to="lead", brief="Go", kind="any", spec=spec, tainted=tainted)
    task = await team.core.engine.write(lambda tx: open_task(tx, "k", request, OWNER))
    await team.settled(task.id)
    assert outside.exists() != tainted


async def test_no_secret_reaches_storage_logs_or_prompts(start, caplog):
    need_sandbox()
    script = play(
        {
            "Read": [
                [call("read_file", path="keys"), call("read_file", path="../home/.env")],
                shell("env; cat keys ../home/.env; yes $(cat keys) | head -5000"),
                call("edit_file", path="../keys", old="key", new="KEY"),
                call("ask", question="Which?"),
                HttpError(400, f"Bad key {SECRET}"),
            ]
        }
    )
    agents = {"lead": {"approvals": "reviewer", "instructions": "Be brief."}}
    team = await start(script, agents=agents)
    await edit(team.core.settings, Secret("SHOP_KEY", SECRET))
    for path in ("keys", "../keys", "AGENTS.md"):
        (team.workspace / path).write_text(f"key {SECRET}\n")
    with caplog.at_level("DEBUG", "coterie"):
        task_id = await team.say(
            f"Read {SECRET}", instructions=SECRET, history=[User(SECRET), Assistant(SECRET)]
        )
        await answer(team.core, (await one_item(team)).id, SECRET)
        assert "Bad key [redacted]" in (await team.settled(task_id)).outcome.error
        await steer(team.core, task_id, SECRET)
        await team.settled(task_id)
        await team.ask("/compact")

    def dump(db):
        tables = ("tasks", "entries", "mail", "messages", "events")
        files = [bytes(data) for data in db.column("SELECT data FROM files")]
        return repr([files, *(list(map(tuple, db.rows(f"SELECT * FROM {t}"))) for t in tables)])

    stored = await team.core.db.read(dump)
    assert "Excerpt of" in stored and "You review one call" in str(team.fake.requests)
    assert SECRET not in stored
    await team.ask("See", files=[File("keys.txt", "text/plain", SECRET.encode())])
    assert SECRET not in caplog.text + str([seen.raw for seen in team.fake.requests])


@pytest.mark.parametrize("wire", ["openai", "anthropic"])
async def test_a_secret_that_the_model_writes_is_neither_stored_nor_used(start, wire):
    reply = Reply(f"It is {SECRET}", reasoning=SECRET, calls=[write("a", SECRET), write("b")])
    team = await start(play({"Go": [reply]}), wire=wire)
    await edit(team.core.settings, Secret("SHOP_KEY", SECRET))
    assert (await answer_to(team, "Go")).startswith("Not run")
    assert [path.name for path in team.workspace.iterdir()] == ["b"]
    for table in ("entries", "events"):
        rows = await team.core.db.read(lambda db, t=table: db.rows(f"SELECT * FROM {t}"))
        assert rows and SECRET not in repr(list(map(tuple, rows)))


async def test_rewriting_a_file_does_not_replace_its_secret_with_the_mask(start):
    def rewrite(seen):
        return write(".env", seen.results[0].split("\t")[-1] + "\nDEBUG=1\n")

    team = await start(play({"Go": [call("read_file", path=".env"), rewrite]}))
    await edit(team.core.settings, Secret("SHOP_KEY", SECRET))
    (team.workspace / ".env").write_text(f"KEY={SECRET}\n")
    text = await answer_to(team, "Go")
    assert (team.workspace / ".env").read_text() == f"KEY={SECRET}\n" and "edit_file" in text
