import asyncio
import os
import shutil
import sys

import pytest

from coterie.config.agent_files import AgentFiles, choose_model, folder
from coterie.domain.subagents import EXPLORE, Subagent
from tests.support.clock import FakeClock


def write(path, head="tools: Read"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"---\n{head}\n---\nRole.\n")
    return path


@pytest.fixture
def user(tmp_path):
    return tmp_path / "user"


@pytest.fixture
def repo(tmp_path):
    (tmp_path / "code/repo/.git").mkdir(parents=True)
    return tmp_path / "code/repo"


@pytest.fixture
def files(user):
    return AgentFiles(user, FakeClock())


async def test_the_nearest_file_wins_a_name(files, user, repo):
    order = [
        write(repo / "app/.codex/agents/deep/er/Helper.md"),
        write(repo / ".coterie/agents/helper.md"),
        write(repo / ".hum/agents/other.md", "name: helper"),
        write(repo / ".claude/agents/helper.md"),
        write(user / ".coterie/agents/helper.md"),
    ]
    write(repo.parent / ".claude/agents/helper.md")
    for path in order:
        assert (await files.roster(repo / "app")).get("HELPER").source == str(path)
        path.unlink()
    assert [agent.name for agent in await files.roster(repo / "app")] == ["explore", "general"]


async def test_a_configured_agents_own_files_define_nothing(files, user, repo):
    write(user / ".coterie/agents/lead/workspace/planted.md")
    write(user / ".coterie/agents/shell/sandbox/tmp/_s_1/dropped.md")
    write(user / ".coterie/agents/ops/skills/pdf/SKILL.md", "name: pdf")
    write(user / ".coterie/agents/mine/helper.md")
    assert [agent.name for agent in await files.roster(repo)][2:] == ["helper"]


async def test_unreadable_files_harm_no_other_and_widen_nothing(files, user, repo):
    agents = write(repo / ".claude/agents/good.md").parent
    write(user / ".claude/agents/open.md", "tools: *")
    (agents / "open.md").write_text("---\ntools: Read\n")
    (agents / "binary.md").write_bytes(b"\xff\xfe\x00")
    (agents / "huge.md").write_text("x" * 1_000_001)
    (agents / "bad.toml").write_text("name = ")
    (agents / "gone.md").symlink_to("nothing")
    (agents / "loop").symlink_to(agents)
    os.mkfifo(agents / "pipe.md")
    write(agents / "twin.md", "name: Good")
    roster = await files.roster(repo)
    assert [agent.name for agent in roster] == ["explore", "general", "good"]
    named = sorted(os.path.basename(problem.split(":")[0]) for problem in roster.problems)
    assert named == ["bad.toml", "binary.md", "gone.md", "huge.md", "open.md", "twin.md"]


@pytest.mark.parametrize("count", [0, 60])
async def test_a_change_is_seen_by_the_very_next_request(files, repo, tmp_path, count):
    agents = repo / ".claude/agents"
    for number in range(count):
        write(agents / f"group{number % 3}/filler{number}.md")
    path = write(agents / "team/helper.md", "tools: Bash")
    linked = write(tmp_path / "linked.md", "tools: Bash")
    (agents / "linked.md").symlink_to(linked)

    async def tools_after(change, name):
        first = await files.roster(repo)
        # Go on until the files are old enough for the cache to trust their times.
        while not files._scans[str(agents)].is_current():
            assert await files.roster(repo) is first
        change()
        agent = (await files.roster(repo)).get(name)
        return agent and agent.tools

    assert await tools_after(lambda: write(path, "tools: Grep"), "helper") == ("grep",)
    assert await tools_after(lambda: write(linked, "tools: Grep"), "linked") == ("grep",)
    assert await tools_after(lambda: write(agents / "a/b/new.md"), "new") == ("read_file",)
    assert await tools_after(lambda: shutil.rmtree(path.parent), "helper") is None
    for tool in ("Glob", "Grep") * 5:
        write(linked, f"tools: {tool}")
        assert (await files.roster(repo)).get("linked").tools == (tool.lower(),)


async def test_an_edit_that_the_kernel_does_not_announce_is_found_later(user, repo, tmp_path):
    clock = FakeClock()
    files, agents = AgentFiles(user, clock), repo / ".claude/agents"
    for number in range(30):
        write(agents / f"a{number}.md")
    # Like a write from another machine, one through a hard link raises no event in the folder.
    os.link(agents / "a0.md", tmp_path / "elsewhere.md")
    await files.roster(repo)
    while not files._scans[str(agents)].is_current():
        await files.roster(repo)
    write(tmp_path / "elsewhere.md", "tools: Grep")
    clock.advance(folder.RESCAN_SECONDS)
    while (await files.roster(repo)).get("a0").tools != ("grep",):
        await asyncio.sleep(0)


async def test_a_thousand_agents_fit_the_prompt_and_stay_findable(files, repo):
    for number in range(1000):
        about = f"Knows topic{number}x. " + "훌륭한 general expertise. " * 20
        write(repo / f".claude/agents/a{number}.md", f"description: {about}")
    roster = await files.roster(repo)
    assert len(roster.listing().encode()) < 2300
    assert roster.unlisted == 1002 - roster.listing().count("\n")
    assert roster.listing().startswith(f"- explore: {EXPLORE.description}\n")
    for number in range(0, 1000, 7):
        assert roster.search(f"expertise in Topic{number}x")[0].name == f"a{number}"
        assert roster.search(f"A{number}")[0].name == f"a{number}"
    assert roster.search("knitting") == []


async def test_a_folder_past_the_limit_is_reported(files, repo):
    write(repo.joinpath(".claude/agents", *"d" * (folder.MAX_DEPTH + 1), "deep.md"))
    assert "levels" in (await files.roster(repo)).problems[0]


async def test_the_nearest_hum_config_names_the_model(files, user, repo):
    for base, model in ((user, "far"), (repo, "near")):
        (base / ".hum").mkdir(parents=True)
        (base / ".hum/config.toml").write_text(f'[model]\nagents = "{model}"')
        assert (await files.roster(repo)).hum_model == model
    (repo / ".hum/config.toml").write_text("[model")
    roster = await files.roster(repo)
    assert roster.hum_model is None
    assert "Not valid TOML" in roster.problems[0]


@pytest.mark.parametrize(
    ("subagents", "file_model", "hum", "route", "unresolved"),
    [
        ("{}", None, None, None, 0),
        ("{}", "inherit", None, None, 0),
        ("{}", "anthropic/big", None, None, 1),
        ("{model: demo/all, models: {haiku: demo/h}}", "Haiku", "flash", "demo/h", 0),
        ("{model: demo/all}", "opus", "flash", "demo/all", 1),
        ("{models: {flash: demo/f}}", None, "flash", "demo/f", 0),
        ("{}", None, "flash", "deepseek/flash", 0),
        ("{}", None, "absent", None, 1),
    ],
)
def test_choosing_the_model(live, subagents, file_model, hum, route, unresolved):
    agents = "agents: {a: {model: anthropic/big, fallbacks: [deepseek/flash]}}"
    config = live(f"{agents}\nsubagents: {subagents}").config
    choice = choose_model(Subagent(name="x", model=file_model), config, hum)
    assert (choice.route, len(choice.unresolved)) == (route, unresolved)


async def test_many_workspaces_leave_the_user_most_of_their_inotify_instances(files, tmp_path):
    def instances():
        links = (os.path.realpath(f"/proc/self/fd/{n}") for n in os.listdir("/proc/self/fd"))
        return sum("inotify" in link for link in links)

    if sys.platform != "linux":
        pytest.skip("inotify is Linux's")
    before, workspaces = instances(), [tmp_path / f"w{n}" for n in range(24)]
    for workspace in workspaces:
        for number in range(20):
            write(workspace / f".claude/agents/a{number}.md")
    for workspace in workspaces:
        await files.roster(workspace)
        while not files._scans[f"{workspace}/.claude/agents"].is_current():
            await files.roster(workspace)
    assert 0 < instances() - before <= 8
    for workspace in workspaces:
        write(workspace / ".claude/agents/a0.md", "tools: Grep")
        assert (await files.roster(workspace)).get("a0").tools == ("grep",)
