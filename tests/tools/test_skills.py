import os
from dataclasses import replace

import pytest

from coterie.domain.subagents import Subagent
from coterie.domain.tools import ToolError
from coterie.tools.instructions import MAX_BYTES, workspace_instructions
from coterie.tools.skills.toolset import LISTING_BYTES, SkillTools
from tests.support.seats import make_seat
from tests.support.sites import offered, use

PDF = "---\nname: pdf\ndescription: Fill in forms.\n---\n\nUse qpdf.\n"


def add(shelf, name, description="Does a thing.", body="Steps.", extra=""):
    folder = shelf / name
    folder.mkdir(parents=True)
    text = f"---\nname: {name}\ndescription: {description}\n{extra}---\n{body}\n"
    (folder / "SKILL.md").write_text(text)
    return folder


@pytest.fixture
def seat(tmp_path):
    return make_seat(tmp_path)


@pytest.fixture
def skills():
    return SkillTools()


async def test_without_skills_there_is_no_tool_and_no_text(skills, seat):
    (seat.home.skills / "empty").mkdir(parents=True)
    (seat.home.skills / "README.md").touch()
    assert (await offered(skills, seat), await skills.briefing(seat)) == ({}, "")
    add(seat.home.skills, "new")
    assert set(await offered(skills, seat)) == {"skill"}


async def test_an_edit_shows_in_the_next_listing(skills, seat):
    file = add(seat.home.skills, "pdf", "Old.") / "SKILL.md"
    assert "- pdf: Old." in await skills.briefing(seat)
    file.write_text(PDF)
    assert "- pdf: Fill in forms." in await skills.briefing(seat)


async def test_four_places_and_the_owners_skill_wins(skills, seat):
    add(seat.home.agent("lead") / "skills", "own", "Mine.")
    add(seat.home.agent("other") / "skills", "foreign")
    add(seat.home.skills, "shared", "Ours.", "The owner's steps.")
    add(seat.workspace / ".claude/skills", "shared", "Theirs.")
    add(seat.workspace / ".claude/skills", "claude", "One.")
    add(seat.workspace / ".agents/skills", "agents", "Two.")
    listed = (await skills.briefing(seat)).splitlines()[1:]
    assert listed == ["- own: Mine.", "- shared: Ours.", "- claude: One.", "- agents: Two."]
    assert (await use(skills, seat, "skill", name="Shared")).endswith("\n\nThe owner's steps.")


async def test_a_skills_files_load_but_nothing_beyond_them(skills, seat):
    folder = add(seat.home.skills, "pdf")
    (folder / "references").mkdir()
    (folder / "references/forms.md").write_text("Field names")
    seat.home.env.write_text("KEY=secret")
    (folder / "link").symlink_to(seat.home.env)
    os.mkfifo(folder / "pipe")
    assert "references/forms.md" in await use(skills, seat, "skill", name="pdf")
    assert await use(skills, seat, "skill", name="pdf", file="references/forms.md") == "Field names"
    for file in ("../../.env", str(seat.home.env), "link", "pipe", "absent", "references", "a\0"):
        with pytest.raises(ToolError):
            await use(skills, seat, "skill", name="pdf", file=file)


async def test_the_owner_may_link_a_skill_in_but_a_workspace_may_not(skills, seat, tmp_path):
    outside = add(tmp_path / "elsewhere", "linked", "Private words.")
    shelf = seat.workspace / ".claude/skills"
    (shelf / "half").mkdir(parents=True)
    (shelf / "half/SKILL.md").symlink_to(outside / "SKILL.md")
    (shelf / "linked").symlink_to(outside)
    (shelf / "inner").symlink_to(add(seat.workspace / "docs", "inner", "Inside."))
    briefing = await skills.briefing(seat)
    assert "Private words" not in briefing and "- inner: Inside." in briefing
    seat.home.skills.mkdir()
    (seat.home.skills / "linked").symlink_to(outside)
    assert "- linked: Private words." in await skills.briefing(seat)


async def test_the_listing_is_bounded_and_the_rest_can_be_found(skills, seat):
    for number in range(200):
        add(seat.home.skills, f"filler-{number}", "Words about nothing. " * 30)
    add(seat.home.skills, "zymurgy", "Brew beer at home.")
    briefing = await skills.briefing(seat)
    assert len(briefing.encode()) < LISTING_BYTES + 100
    assert "zymurgy" not in briefing and "more: search" in briefing
    assert "- zymurgy: Brew beer" in await use(skills, seat, "skill", name="brewing beer")
    with pytest.raises(ToolError, match="Did you mean 'zymurgy'"):
        await use(skills, seat, "skill", name="zymurgi")


async def test_an_agent_file_loads_its_skills_up_front(skills, seat, tmp_path):
    add(seat.home.skills, "deploy", body="Push it.", extra="disable-model-invocation: true\n")
    add(seat.home.skills, "other", body="Not up front.")
    assert "deploy" not in await skills.briefing(seat)
    with pytest.raises(ToolError, match="no skill"):
        await use(skills, seat, "skill", name="deploy")
    helper = make_seat(tmp_path, subagent=Subagent(name="x", skills=("deploy", "gone")))
    briefing = await skills.briefing(helper)
    assert "Push it." in briefing and "no skill 'gone'" in briefing
    assert "- other:" in briefing and "Not up front." not in briefing
    narrow = make_seat(tmp_path, subagent=Subagent(name="x", tools=("grep",), skills=("deploy",)))
    assert "- other:" not in await skills.briefing(narrow)


@pytest.mark.parametrize(
    ("file", "data", "description"),
    [
        ("SKILL.md", PDF.replace("\n", "\r\n").encode("utf-8-sig"), "Fill in forms."),
        ("skill.md", b"\n\n" + PDF.encode(), "Fill in forms."),
        ("SKILL.md", PDF.replace("Fill in", "Use when: filling").encode(), "Use when: filling"),
        ("SKILL.md", PDF.replace("Fill in", ">\n  Fill\n  in").encode(), "Fill in forms."),
        ("SKILL.md", b"# Forms\n\nUse qpdf.", "Forms"),
    ],
)
async def test_files_as_people_save_them(skills, seat, file, data, description):
    (seat.home.skills / "pdf").mkdir(parents=True)
    (seat.home.skills / "pdf" / file).write_bytes(data)
    assert f"\n- pdf: {description}" in await skills.briefing(seat)
    assert (await use(skills, seat, "skill", name="pdf")).endswith("\n\nUse qpdf.")


async def test_an_unreadable_skill_says_why_and_harms_no_other(skills, seat):
    (add(seat.home.skills, "bad") / "SKILL.md").write_bytes(PDF.encode("utf-16"))
    add(seat.home.skills, "good")
    briefing = await skills.briefing(seat)
    assert "save it as UTF-8" in briefing and "- good: Does a thing." in briefing


def test_agents_md_comes_before_claude_md(tmp_path):
    assert workspace_instructions(tmp_path) == ""
    (tmp_path / "CLAUDE.md").write_bytes(b"\xef\xbb\xbfUse tabs.\r\nBe brief.\r\n")
    (tmp_path / "AGENTS.md").write_text("\n")
    assert workspace_instructions(tmp_path) == "The workspace's CLAUDE.md:\n\nUse tabs.\nBe brief."
    (tmp_path / "AGENTS.md").write_text("Use spaces.")
    assert workspace_instructions(tmp_path) == "The workspace's AGENTS.md:\n\nUse spaces."


def test_instructions_are_bounded_and_stay_inside_the_workspace(seat):
    seat.home.env.write_text("KEY=secret")
    link = seat.workspace / "AGENTS.md"
    link.symlink_to(seat.home.env)
    text = workspace_instructions(seat.workspace)
    assert "KEY" not in text and "leads outside" in text
    link.unlink()
    link.symlink_to("rules.md")
    (seat.workspace / "rules.md").write_text("緑" * MAX_BYTES)
    text = workspace_instructions(seat.workspace)
    assert len(text.encode()) < MAX_BYTES + 100 and text.endswith("of 96,000 bytes.]")


async def test_a_workspace_that_holds_the_home_gets_no_secret_through_a_link(
    skills, seat, tmp_path
):
    seat = replace(seat, workspace=tmp_path)
    seat.home.env.write_text("KEY=hunter2")
    shelf = tmp_path / ".claude/skills"
    (shelf / "a").mkdir(parents=True)
    (shelf / "a/SKILL.md").symlink_to(seat.home.env)
    (shelf / "top").symlink_to(tmp_path)
    (tmp_path / "SKILL.md").write_text("Everything")
    (tmp_path / "AGENTS.md").symlink_to(seat.home.env)
    assert "hunter2" not in await skills.briefing(seat) + workspace_instructions(tmp_path)
    with pytest.raises(ToolError, match="private file"):
        await use(skills, seat, "skill", name="top", file="home/.env")


async def test_terminal_colours_are_no_part_of_a_skill(skills, seat):
    coloured = "".join(f"\x1b[1;32m{line}\x1b[0m\n" for line in PDF.splitlines())
    (add(seat.home.skills, "folder") / "SKILL.md").write_text(coloured)
    assert (await skills.briefing(seat)).endswith("\n- pdf: Fill in forms.")
